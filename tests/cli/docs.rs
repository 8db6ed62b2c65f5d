//! The docs name every column and option.

use crate::bench::Bench;

#[test]
fn every_column_is_documented() {
    let bench = Bench::new();
    let summary = bench.find("--repeats 1 -- workload context");
    let trial = bench.trials().remove(0);
    let sample = bench.rows(&format!("out/{}", trial.text("timeline"))).remove(0);
    for column in summary.columns().chain(trial.columns()).chain(sample.columns()) {
        assert!(include_str!("../../docs/results.md").contains(&format!("`{column}`")), "{column}");
    }
}

#[test]
fn every_field_of_a_verdict_is_documented() {
    let verdict = Bench::new().check("--budget 1GiB -- workload context launch", 0);
    for field in verdict.as_object().unwrap().keys() {
        assert!(include_str!("../../docs/ci.md").contains(&format!("`{field}`")), "{field}");
    }
}

#[test]
fn every_column_of_a_plan_and_field_of_a_comparison_is_documented() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    let changes: serde_json::Value =
        serde_json::from_str(&bench.minvram("compare out out --json").stdout).unwrap();
    for name in bench.plan("out")[0].columns().chain(changes[0].as_object().unwrap().keys()) {
        assert!(include_str!("../../docs/planning.md").contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn every_option_is_documented() {
    let help = ["demo", "find", "run", "check", "report", "compare", "plan", "doctor"]
        .map(|command| Bench::new().minvram(&format!("{command} --help")).stdout)
        .concat();
    let options: Vec<_> = help
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .filter(|word| word.starts_with("--"))
        .collect();
    assert!(options.contains(&"--cap"));
    for option in options {
        assert!(include_str!("../../docs/commands.md").contains(&format!("`{option}")), "{option}");
    }
}

#[test]
fn every_scenario_key_and_model_parameter_is_documented() {
    let bench = Bench::new();
    bench.write("s.toml", "unknown = 1");
    let lists = [
        ("s.toml", "allowed here are ", include_str!("../../docs/scenarios.md")),
        ("--model resnet18 --param unknown=1", "model takes ", include_str!("../../docs/models.md")),
    ];
    for (line, lead, page) in lists {
        let stderr = bench.refuses(line, 2, lead).stderr;
        for word in stderr.split(lead).nth(1).unwrap().trim().split(", ") {
            assert!(page.contains(&format!("`{word}`")), "{word}");
        }
    }
}
