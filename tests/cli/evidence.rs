//! The docs' figures are those of the committed results.

use crate::bench::{Bench, ROOT};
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

#[test]
fn the_headline_figures_are_those_of_their_csv() {
    let (readme, page) =
        (include_str!("../../README.md"), include_str!("../../docs/method/accuracy.md"));
    let rows = beside_the_results().rows("results/headline.csv");
    let (shown, summary) = (table(page, "| workload | true |"), table(readme, "| answer |"));
    assert_eq!(shown.len(), rows.len() + 3);
    for (position, name) in ["minvram", "polled", "reserved", "fraction"].into_iter().enumerate() {
        let mut errors = Vec::new();
        for (row, cells) in rows.iter().zip(&shown[2..]) {
            let mib = row.text(&format!("{name}_mib"));
            let error = mib.parse::<i64>().ok().map(|mib| mib - row.mib("true") as i64);
            let cell = error.map(|error| format!("{mib} ({})", signed(error))).unwrap_or_default();
            assert_eq!(
                [cells[0], cells[1], cells[2 + position]],
                [row.text("workload"), row.text("true_mib"), &cell]
            );
            errors.extend(error);
        }
        errors.sort();
        let range = format!("{} to {}", signed(errors[0]), signed(errors[errors.len() - 1]));
        let close = format!(
            "{} of {}",
            errors.iter().filter(|error| error.abs() <= 8).count(),
            errors.len()
        );
        assert_eq!(shown[shown.len() - 1][2 + position], range);
        assert_eq!(summary[2 + position][1..], [range, close]);
    }
}

/// A table's header names columns of `summary.csv`, and the text above it links to the folders.
#[test]
fn the_puzzles_tables_are_those_of_their_csv() {
    let (bench, mut checked) = (beside_the_results(), 0);
    for section in include_str!("../../docs/method/figures.md").split("\n## ") {
        let files = section.split("](../../").filter_map(|link| link.split(')').next());
        let rows: Vec<_> = files
            .filter(|file| file.ends_with("summary.csv"))
            .flat_map(|file| bench.rows(file))
            .collect();
        for (start, _) in section.match_indices("| case |") {
            let shown = table(&section[start..], "| case |");
            let columns = shown[0].join(" ");
            for cells in &shown[2..] {
                assert!(rows.iter().any(|row| row.cells(&columns) == cells.join(" ")), "{cells:?}");
                checked += 1;
            }
        }
    }
    assert!(checked >= 17, "only {checked} rows were found");
}

#[test]
fn the_answers_and_counts_of_fit_are_those_of_their_csv() {
    let (bench, shown) =
        (beside_the_results(), table(include_str!("../../docs/method/speed.md"), "| name |"));
    assert_eq!(shown.len(), 2 + 6);
    for cells in &shown[2..] {
        let card = if cells[0] == "frontier" { "h200" } else { "h100" };
        let rows = bench.rows(&format!("results/fit-{}-{card}/fit.csv", cells[0]));
        let row = rows.iter().find(|row| row.text("largest") == cells[4]).expect(cells[4]);
        let values = ((row.number("high") - row.number("low")) / row.number("step")).floor() + 1.0;
        let trials = row.number("trials") - if row.text("ballast") == "agrees" { 2.0 } else { 0.0 };
        assert_eq!(
            [row.text("like"), &values.to_string(), &trials.to_string()],
            [cells[2], cells[3], cells[5]]
        );
    }
}

#[test]
fn the_figures_for_models_on_transformers_are_those_of_their_csv() {
    let (bench, page) = (beside_the_results(), include_str!("../../docs/method/accuracy.md"));
    let rows = bench.rows("results/transformers-h200/summary.csv");
    let (shown, estimates) =
        (table(page, "| model and input |"), bench.rows("results/estimate.csv"));
    assert_eq!(shown.len() - 2, rows.len());
    for ((cells, row), estimate) in shown[2..].iter().zip(&rows).zip(&estimates) {
        assert_eq!(
            [cells[0], cells[2], cells[4], cells[5], cells[6]].join(" "),
            row.cells("case weights_mib minimum_mib safe_mib trials")
        );
        assert_eq!([cells[0], cells[3]].join(" "), estimate.cells("case accelerate_mib"));
    }

    let (shown, rows) =
        (table(page, "| checkpoint |"), bench.rows("results/quantised-h200/summary.csv"));
    assert_eq!(shown.len() - 2, rows.len());
    for (cells, row) in shown[2..].iter().zip(&rows) {
        assert_eq!(
            [cells[0], cells[2], cells[3]].join(" "),
            row.cells("model weights_mib minimum_mib")
        );
    }

    let shown = table(page, "| `experts_implementation`");
    let minimums = bench.rows("results/experts-h200/summary.csv");
    let minimums: Vec<_> = minimums.iter().map(|row| row.text("minimum_mib")).collect();
    assert_eq!(minimums, [shown[2][2], shown[2][4], shown[3][2], shown[3][4]]);
}

#[test]
fn the_figures_for_random_and_real_weights_are_those_of_their_csv() {
    let (bench, mut rows) = (beside_the_results(), Vec::new());
    let shown = table(include_str!("../../docs/method/accuracy.md"), "| model | runtime |");
    assert!(shown.len() >= 2 + 6);
    for cells in &shown[2..] {
        if let Some((_, link)) = cells[2].split_once("](../../") {
            rows = bench.rows(link.trim_end_matches(')'));
        }
        let model = cells[0].split(',').next().unwrap();
        for (weights, mib) in [("weights=random", cells[3]), ("weights=real", cells[4])] {
            let is_it = |case: &str| case.starts_with(model) && case.contains(weights);
            let row = rows.iter().find(|row| is_it(row.text("case"))).expect(model);
            assert!(row.text("runtime").starts_with(cells[1]));
            assert_eq!(row.text("minimum_mib"), mib);
        }
    }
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
    assert!(checked >= 2);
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
fn the_speed_of_a_search_and_the_slowdowns_are_those_of_their_csv() {
    let page = include_str!("../../docs/method/speed.md");
    let rows = beside_the_results().rows("results/speed.csv");
    let values = |measure: &str| -> Vec<f64> {
        let wanted = (rows.iter().filter(|row| row.text("measure") == measure))
            .filter(|row| !["median", "worst"].contains(&row.text("workload")));
        // The page has no table for slowdowns without a target.
        let shown = wanted.filter(|row| measure != "% slower" || !row.text("target").is_empty());
        shown.map(|row| row.number("value")).collect()
    };
    for (lead, column, measure) in [
        ("| workload | plain run | default", 3, "find in plain runs"),
        ("| workload | plain run | default", 5, "a control and a round without minvram"),
        ("| a control that records |", 2, "% slower as a control that records"),
        ("| program | plain |", 2, "% slower"),
    ] {
        let number = |cells: &Vec<&str>| cells[column].replace('−', "-").replace('%', "").parse();
        let shown: Vec<f64> = table(page, lead).iter().flat_map(number).collect();
        assert!(shown.len() >= 2, "{measure}");
        assert_eq!(shown, values(measure), "{measure}");
    }
    let cells = || page.lines().filter(|it| it.starts_with('|')).flat_map(|line| line.split('|'));
    for verdict in ["missed", "unsettled"] {
        let stored = rows.iter().filter(|row| row.text("verdict").to_lowercase() == verdict);
        assert_eq!(cells().filter(|cell| cell.contains(verdict)).count(), stored.count());
    }
}

#[test]
fn the_figures_for_varying_needs_wrong_predictions_and_vllm_are_those_of_their_csv() {
    let tables = [
        (
            table(include_str!("../../docs/method/varying.md"), "| workload |"),
            "results/varying.csv",
            "workload trials need_median_mib worst_mib recommended_mib failures",
        ),
        (
            table(include_str!("../../docs/method/replay.md"), "| group |"),
            "results/trial-counts.csv",
            "group workload predicted_mib minimum_mib safe_mib trials",
        ),
        (
            table(include_str!("../../docs/method/accuracy.md"), "| command | model | users |"),
            "results/serving.csv",
            "command model users sequence_length minimum_mib predicted_mib cap_mib trials",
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
fn the_minimums_beyond_the_card_are_those_of_their_csv() {
    let bench = beside_the_results();
    let rows = bench.rows("results/beyond.csv");
    let shown = table(include_str!("../../docs/method/beyond.md"), "| program |");
    assert_eq!(shown.len(), 2 + 8);
    for cells in &shown[2..] {
        let ways = ["whole", "max", "ballast"].map(|way| {
            let name = format!("{} {way}", cells[0]);
            rows.iter().find(|row| row.cells("name way") == name).expect(&name)
        });
        assert_eq!(cells[1], ways[1].text("room_mib"));
        assert_eq!(cells[2..5], ways.map(|row| row.text("minimum_mib")));
        assert_eq!(cells[5], ways.map(|row| row.text("trials")).join(", "));
        assert!(ways.iter().all(|row| row.text("printed") == ways[0].text("printed")));
    }
    let on_an_h200 = rows.iter().find(|row| row.text("name") == "large_llama").unwrap();
    let on_an_h100 = &bench.rows("results/beyond-h100/summary.csv")[0];
    assert_eq!([on_an_h100.mib("minimum"), on_an_h200.mib("minimum")], [94564; 2]);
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
        let mut errors = Vec::from_iter(shares.map(|share| 100.0 * (share - 1.0).abs()));
        errors.sort_by(f64::total_cmp);
        let (count, enough) =
            (errors.len(), whole.iter().filter(|it| it.mib("recommended") >= it.mib("minimum")));
        let (median, worst) =
            (f64::midpoint(errors[(count - 1) / 2], errors[count / 2]), errors[count - 1]);
        assert_eq!(
            cells[1..].join(" "),
            format!("{count} {median:.2}% {worst:.1}% {}", enough.count())
        );
    }

    let expected = in_group("models").map(|row| {
        let error = |name| {
            row.text(&format!("{name}_mib"))
                .parse::<i64>()
                .map(|mib| signed(mib - row.mib("minimum") as i64))
        };
        let errors =
            ["estimate", "accelerate", "vramcalc"].map(|name| error(name).unwrap_or_default());
        format!("{} {}", row.cells("case minimum_mib"), errors.join(" "))
    });
    let shown = table(page, "| model | true minimum |");
    assert_eq!(Vec::from_iter(shown[2..].iter().map(|it| it.join(" "))), Vec::from_iter(expected));
}
