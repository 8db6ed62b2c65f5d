//! What earlier releases wrote, and what programs were written against. Never edit these fixtures:
//! add new ones.

use crate::bench::{Bench, ROOT};
use serde_json::Value;

fn with_format_1() -> Bench {
    let bench = Bench::new();
    bench.shell(&format!("cp -r '{ROOT}/tests/fixtures/results-format-1' old")).expect(0, "");
    bench
}

/// Asserts that `report --json` gives every cell of the `count` rows of a fixture's `file`.
fn assert_every_cell_is_read(folder: &str, file: &str, count: usize) {
    let bench = Bench::new();
    bench.shell(&format!("cp -r '{ROOT}/tests/fixtures/{folder}' old")).expect(0, "");
    let read: Vec<Value> =
        serde_json::from_str(&bench.minvram("report old --json").expect(0, "").stdout).unwrap();
    let stored = bench.rows(&format!("old/{file}"));
    assert_eq!((read.len(), stored.len()), (count, count));
    for row in stored {
        let case = row.text("case").trim_start_matches('\'');
        let fields = read.iter().find(|fields| fields["case"] == case).expect(case);
        for column in row.columns().filter(|column| *column != "case") {
            match fields.get(column).expect(column) {
                Value::Null => assert_eq!(row.text(column), "", "{column}"),
                Value::String(text) => assert_eq!(row.text(column), text, "{column}"),
                number => assert_eq!(Some(row.number(column)), number.as_f64(), "{column}"),
            }
        }
    }
}

#[test]
fn every_cell_of_format_1_is_read() {
    assert_every_cell_is_read("results-format-1", "summary.csv", 6);
    assert_every_cell_is_read("results-with-samples", "summary.csv", 1);
    assert_every_cell_is_read("fit-format-1", "fit.csv", 1);
    assert_every_cell_is_read("together-format-1", "together.csv", 3);
}

#[test]
fn the_first_results_of_fit_and_of_a_run_together_still_make_a_plan() {
    let plan = |folder| {
        let line = format!("plan '{ROOT}/tests/fixtures/{folder}-format-1' --gpus l4");
        Bench::new().minvram(&line).expect(0, "").stdout
    };
    assert!(plan("fit").starts_with("The largest batch of resnet50 is 307"));
    assert!(plan("together").starts_with("All together, they take 1 × NVIDIA L4. That is proved"));
}

#[test]
fn results_of_format_1_still_make_a_plan_and_charts() {
    let bench = with_format_1();
    let plan = bench.plan("old --gpus l4 --case server");
    assert_eq!(
        plan[0].cells("need_mib replicas_per_gpu basis verdict"),
        "2262 9 carried_over fits"
    );
    bench.minvram("report old --html page.html").expect(0, "");
    for words in
        ["fails from 1036 to 1134 MiB", "624 MiB: too small, 2 trials", "under 626 MiB, peak 626"]
    {
        assert!(bench.read("page.html").contains(words), "{words}");
    }
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn a_scenario_of_format_1_gives_the_same_columns_and_answers() {
    let bench = with_format_1();
    bench.write("s.toml", include_str!("../fixtures/scenario-format-1.toml"));
    bench.minvram("find s.toml").expect(125, "1 of 6 cases");
    for file in ["summary.csv", "trials.csv", "logs/trial-001.memory.csv"] {
        let [old, new] =
            ["old", "out"].map(|folder| bench.rows(&format!("{folder}/{file}")).remove(0));
        for column in old.columns() {
            assert!(new.columns().any(|name| name == column), "{file} has lost {column}");
        }
    }
    let answers = |folder| {
        let columns =
            "case status method minimum_mib safe_mib recommended_mib framework_mib startup_mib";
        bench
            .rows(&format!("{folder}/summary.csv"))
            .iter()
            .map(|row| row.cells(columns))
            .collect::<Vec<_>>()
    };
    assert_eq!(answers("out"), answers("old"));
    let changes: Value =
        serde_json::from_str(&bench.minvram("compare old out --json").stdout).unwrap();
    assert_eq!(
        (&changes[0]["case"], &changes[0]["verdict"]),
        (&"=window[n=100]".into(), &"same".into())
    );
}

#[test]
fn every_released_command_keeps_its_options() {
    for line in include_str!("../fixtures/options-0.1.txt").lines() {
        let mut words = line.split(' ');
        let help =
            Bench::new().minvram(&format!("{} --help", words.next().unwrap())).expect(0, "").stdout;
        for option in words {
            assert!(
                help.lines().any(|line| line.split_whitespace().next() == Some(option)),
                "{line}: {option}"
            );
        }
    }
}
