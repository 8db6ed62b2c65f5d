//! The docs' figures are those of the committed results.

use crate::bench::{Bench, ROOT, Row};
use crate::docs::pages;
use std::fs;

fn beside_the_results() -> Bench {
    let bench = Bench::new();
    std::os::unix::fs::symlink(format!("{ROOT}/results"), bench.path("results")).unwrap();
    bench
}

/// The cells of each row under the header that starts with `lead`.
fn table<'a>(page: &'a str, lead: &str) -> Vec<Vec<&'a str>> {
    let lines =
        page[page.find(lead).expect(lead)..].lines().take_while(|line| line.starts_with('|'));
    lines
        .map(|line| {
            line.trim_matches('|').split('|').map(|cell| cell.trim().trim_matches('`')).collect()
        })
        .collect()
}

fn signed(error: i64) -> String {
    if error == 0 { "0".into() } else { format!("{error:+}").replace('-', "−") }
}

/// The lowest and the highest of `values`, such as "9 to 16".
fn range(values: impl Iterator<Item = f64>) -> String {
    let values = Vec::from_iter(values);
    let [low, high] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap());
    format!("{low} to {high}")
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

#[test]
fn the_headline_figures_are_those_of_their_csv() {
    let (bench, readme) = (beside_the_results(), include_str!("../../README.md"));
    let (rows, shown) = (bench.rows("results/headline.csv"), table(readme, "| answer |"));
    for (position, name) in ["minvram", "polled", "reserved", "fraction"].into_iter().enumerate() {
        let mib = |row: &Row| row.text(&format!("{name}_mib")).parse::<i64>().ok();
        let mut errors =
            Vec::from_iter(rows.iter().filter_map(|row| Some(mib(row)? - row.mib("true") as i64)));
        errors.sort();
        let range = format!("{} to {}", signed(errors[0]), signed(errors[errors.len() - 1]));
        let close = errors.iter().filter(|error| error.abs() <= 8).count();
        assert_eq!(shown[2 + position][1..], [range, format!("{close} of {}", errors.len())]);
    }

    let sum = |rows: &[Row], column| rows.iter().map(|row| row.number(column)).sum::<f64>();
    let (varying, predicted) =
        (bench.rows("results/varying.csv"), bench.rows("results/prediction.csv"));
    let serving = bench.rows("results/serving.csv");
    let searches = serving.iter().filter(|row| row.text("command") == "find");
    let figures = [
        format!(
            "{} of {} runs",
            sum(&rows, "recommended_failures"),
            sum(&rows, "recommended_runs")
        ),
        format!("a median of {} runs", median(predicted.iter().map(|row| row.number("trials")))),
        format!("{} of {} runs", sum(&varying, "failures"), 100 * varying.len()),
        format!("took {} runs", range(searches.map(|row| row.number("trials")))),
    ];
    let shown = table(readme, "| measured with |");
    for (row, figure) in [2, 4, 6, 8].into_iter().zip(figures) {
        assert!(shown[row][1].contains(&figure), "{figure}");
    }
}

#[test]
fn the_puzzles_are_those_of_their_csv() {
    let (bench, page) = (beside_the_results(), include_str!("../../docs/method/figures.md"));
    let folders = fs::read_dir(bench.path("results/puzzles")).unwrap();
    let files = folders.map(|it| it.unwrap().path().join("summary.csv"));
    let rows = Vec::from_iter(files.flat_map(|file| bench.rows(file.to_str().unwrap())));
    let shown = table(page, "| case |");
    assert!(shown.len() > 2);
    for cells in &shown[2..] {
        let is_it = |row: &Row| row.cells("case minimum_mib peak_mib") == cells[..3].join(" ");
        assert!(rows.iter().any(is_it), "{cells:?}");
    }
}

#[test]
fn the_counts_of_trials_and_the_times_are_those_of_their_csv() {
    let (bench, page) = (beside_the_results(), include_str!("../../docs/method/speed.md"));
    let (counts, times) = (bench.rows("results/trial-counts.csv"), bench.rows("results/speed.csv"));
    let trials = |group| {
        range(counts.iter().filter(|row| row.text("group") == group).map(|it| it.number("trials")))
    };
    let shown = table(page, "| search |");
    assert_eq!([shown[3][1], shown[4][1]], [trials("near miss"), trials("free size")]);

    let plain_runs = |measure| {
        let rows = times.iter().filter(|row| row.text("measure") == measure);
        range(rows.map(|row| row.number("value"))) + " plain runs"
    };
    let shown = table(page, "| what |");
    assert!(shown[2][1].contains(&plain_runs("find in plain runs")));
    assert!(shown[3][1].contains(&plain_runs("explain in plain runs")));
}

#[test]
fn the_figures_for_varying_needs_and_vllm_are_those_of_their_csv() {
    let tables = [
        (
            table(include_str!("../../docs/method/varying.md"), "| workload |"),
            "results/varying.csv",
            "workload trials need_median_mib worst_mib recommended_mib failures",
        ),
        (
            table(include_str!("../../docs/method/accuracy.md"), "| command | model | users |"),
            "results/serving.csv",
            "command model users sequence_length minimum_mib cap_mib trials",
        ),
    ];
    for (shown, file, columns) in tables {
        let rows = beside_the_results().rows(file);
        assert_eq!(
            Vec::from_iter(shown[2..].iter().map(|cells| cells.join(" "))),
            Vec::from_iter(rows.iter().map(|row| row.cells(columns)))
        );
    }
}

#[test]
fn the_largest_values_for_varying_needs_are_those_of_their_csv() {
    let shown = table(include_str!("../../docs/method/varying.md"), "| workload | largest |");
    for (row, name) in [(2, "cudnn"), (3, "pool")] {
        let found =
            &beside_the_results().rows(&format!("results/varying-fit-{name}-h200/fit.csv"))[0];
        assert_eq!(shown[row][1..3].join(" "), found.cells("largest trials"));
    }
}

#[test]
fn the_minimums_beyond_the_card_are_those_of_their_csv() {
    let (bench, page) = (beside_the_results(), include_str!("../../docs/method/beyond.md"));
    let rows = bench.rows("results/beyond.csv");
    let limited = Vec::from_iter(rows.iter().filter(|row| row.text("way") == "max"));
    assert!(limited.len() == 8 && page.contains("eight programs"));
    for program in limited {
        for way in ["whole", "ballast"] {
            let name = format!("{} {way}", program.text("name"));
            let other = rows.iter().find(|row| row.cells("name way") == name).expect(&name);
            assert_eq!(other.cells("minimum_mib printed"), program.cells("minimum_mib printed"));
        }
    }
    let on_an_h200 = rows.iter().find(|row| row.text("name") == "large_llama").unwrap();
    let on_an_h100 = &bench.rows("results/beyond-h100/summary.csv")[0];
    assert_eq!([on_an_h100.mib("minimum"), on_an_h200.mib("minimum")], [94564; 2]);
    assert!(page.contains("94564 MiB"));
}

#[test]
fn output_that_is_shown_for_committed_results_is_real() {
    let (bench, mut checked) = (beside_the_results(), 0);
    for (path, text) in pages() {
        for block in text.split("```console\n$ minvram ").skip(1) {
            let (line, shown) = block.split("```").next().unwrap().split_once('\n').unwrap();
            if line.contains(" results/") {
                let printed = bench.minvram(line).expect(0, "").stdout;
                assert!(printed.contains(shown), "{path:?}: {line}\n{printed}");
                checked += 1;
            }
        }
    }
    assert!(checked >= 1);
}

#[test]
fn every_committed_folder_opens() {
    let folders = ["results", "results/puzzles"]
        .map(|folder| fs::read_dir(format!("{ROOT}/{folder}")).unwrap());
    let is_committed =
        |name: &str| ["-h100", "-h200", "-cpu"].iter().any(|end| name.ends_with(end));
    let folders = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| is_committed(path.to_str().unwrap())).collect();
    assert!(folders.len() >= 14);
    for folder in folders {
        Bench::new()
            .minvram(&format!("report --html page.html '{}'", folder.display()))
            .expect(0, "wrote");
    }
}

#[test]
fn the_errors_of_estimates_are_those_of_their_csv() {
    let page = include_str!("../../docs/method/estimate.md");
    let rows = beside_the_results().rows("results/estimate.csv");
    let in_group = |group| rows.iter().filter(move |row| row.text("group") == group);

    let groups = table(page, "| group |");
    assert_eq!(groups.len(), 5);
    for cells in &groups[2..] {
        let whole =
            Vec::from_iter(in_group(cells[0]).filter(|it| !it.text("recommended_mib").is_empty()));
        let shares = whole.iter().map(|it| it.mib("estimate") as f64 / it.mib("minimum") as f64);
        let errors = shares.map(|share| 100.0 * (share - 1.0).abs());
        let (count, enough) =
            (whole.len(), whole.iter().filter(|it| it.mib("recommended") >= it.mib("minimum")));
        let (median, worst) = (median(errors.clone()), errors.fold(0.0, f64::max));
        assert_eq!(
            cells[1..].join(" "),
            format!("{count} {median:.2}% {worst:.1}% {}", enough.count())
        );
    }
}
