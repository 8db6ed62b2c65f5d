//! What `minvram check` writes for other programs, read back by parsers that are not its own.

use crate::bench::{Bench, Finished};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

const NAME: &str = "::error::<b>&]]> | `x` *y* @me 100%, ##[group]\u{ffff}";
const OUTPUT: &str = "``` </error> ##[error]x";

/// One case fits, one is over, one is broken and one has no limit.
fn four_cases(bench: &Bench, flags: &str) -> Finished {
    let workload = |name: &str, script: &str, keys: &str| {
        format!("[[workload]]\nname = '{name}'\ncommand = ['sh', '-c', '{script}']\n{keys}\n")
    };
    bench.write("output", format!("::warning::x\n\u{1b}[31m\0{OUTPUT}\n"));
    let cases = [
        workload("small", "workload context launch", "budget = '540MiB'"),
        workload(NAME, "workload context alloc:100 launch", "budget = '600MiB'"),
        workload("broken", "cat ../output; exit 1", "budget = '1GiB'"),
        workload("free", "true", ""),
    ];
    bench.write("ci/s.toml", cases.concat());
    bench.minvram(&format!("check ci/s.toml --repeats 1 {flags}")).expect(1, "")
}

#[test]
fn junit_tells_a_failure_from_an_error_and_has_the_cause_where_gitlab_looks() {
    let bench = Bench::new();
    four_cases(&bench, "--junit reports/j.xml");
    let text = bench.read("reports/j.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let read: Vec<_> = cases
        .map(|case| (case.attribute("name").unwrap(), case.first_element_child().unwrap()))
        .collect();
    let expected = [
        ("small", "system-out", "peak of 526 MiB"),
        (&NAME.replace('\u{ffff}', "\u{fffd}"), "failure", "minimum is 626 MiB"),
        ("broken", "error", OUTPUT),
        ("free", "error", "no limit"),
    ];
    assert_eq!(read.len(), expected.len());
    for ((name, element), (expected_name, tag, words)) in read.into_iter().zip(expected) {
        assert_eq!((name, element.tag_name().name()), (expected_name, tag));
        assert!(element.text().unwrap().contains(words), "{text}");
    }
}

#[test]
fn markdown_keeps_names_and_output_as_code() {
    let bench = Bench::new().with("GITHUB_STEP_SUMMARY", "summary.md");
    bench.write("summary.md", "An earlier step");
    four_cases(&bench, "--markdown m.md");
    let text = bench.read("m.md");
    assert_eq!(bench.read("summary.md"), format!("An earlier step\n\n{text}"));
    let events: Vec<_> = Parser::new_ext(&text, Options::ENABLE_TABLES).collect();
    let count = |wanted: Event| events.iter().filter(|&event| *event == wanted).count();
    assert_eq!(
        [count(Event::Code(NAME.into())), count(Event::Start(Tag::TableRow))],
        [2, 4],
        "{text}"
    );
    let is_markup = |event: &Event| {
        matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Emphasis))
    };
    assert!(!events.iter().any(is_markup) && text.contains(OUTPUT), "{text}");
}

#[test]
fn the_steps_summary_is_appended_to_even_when_it_is_named() {
    let bench = Bench::new().with("GITHUB_STEP_SUMMARY", "summary.md");
    bench.write("summary.md", "An earlier step");
    bench.check("--budget 1GiB --markdown ./summary.md -- workload context launch", 0);
    let text = bench.read("summary.md");
    assert!(text.starts_with("An earlier step") && text.matches("###").count() == 1, "{text}");
}

#[test]
fn a_steps_summary_stays_within_a_mebibyte_and_keeps_the_worst() {
    let bench = Bench::new().with("GITHUB_STEP_SUMMARY", "summary.md");
    bench.write("summary.md", "x".repeat((1 << 20) - 800));
    four_cases(&bench, "");
    let text = bench.read("summary.md");
    assert!(text.len() <= 1 << 20 && text.contains("**OVER**") && text.contains("last 3 cases"));
    let unwritable = bench.with("GITHUB_STEP_SUMMARY", "card");
    unwritable.minvram("check --budget 1GiB -- workload context launch").expect(0, "cannot append");
}

#[test]
fn githubs_runner_finds_only_minvrams_own_commands() {
    let bench = Bench::new().with("GITHUB_ACTIONS", "true").with("GITHUB_WORKSPACE", "ci");
    for flags in ["", "--json"] {
        let Finished { stdout, stderr, .. } = four_cases(&bench, flags);
        let lines = stdout.lines().chain(stderr.lines());
        let commands: Vec<_> = lines
            .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
            .collect();
        let starts = [
            "::error file=s.toml,line=6,title=minvram%3A %3A%3Aerror%3A%3A<b>&]]> | `x` *y* @me \
             100%25%2C ##[",
            "::error file=s.toml,line=10,title=minvram%3A broken::broken: the workload fails",
            "::error file=s.toml,line=14,title=minvram%3A free::free: it has no limit",
        ];
        assert!(
            commands.len() == 3
                && commands.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
            "{commands:#?}"
        );
        assert!(commands[1].contains("%0A  | ::warning::x%0A"));
        if flags == "--json" {
            assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap()[1]["case"], NAME);
        }
    }
    assert!(!four_cases(&Bench::new(), "").stdout.contains("title="));
}

#[test]
fn benchmark_files_have_a_minimum_only_from_a_search_and_nothing_for_an_unmeasured_case() {
    let bench = Bench::new();
    four_cases(&bench, "--bencher b.json --github-benchmark g.json");
    let read = |name| serde_json::from_str::<Value>(&bench.read(name)).unwrap();
    let value = |mib| json!({ "value": mib });
    let over = json!({ "capped-peak-mib": value(626), "minimum-mib": value(626) });
    assert_eq!(read("b.json"), json!({ "small": { "capped-peak-mib": value(526) }, NAME: over }));
    let entry = |case, figure, mib| {
        let (name, extra) = (format!("{case}: {figure}"), "Fake GPU, driver 580.0.fake");
        json!({ "name": name, "unit": "MiB", "value": mib, "extra": extra })
    };
    let entries = [
        entry("small", "capped-peak", 526),
        entry(NAME, "capped-peak", 626),
        entry(NAME, "minimum", 626),
    ];
    assert_eq!(read("g.json"), json!(entries));
}

#[test]
fn a_machine_with_no_gpu_replaces_an_earlier_green_report() {
    let bench = Bench::new();
    let line =
        "check --budget 1GiB --junit j.xml --param n=2,4 -- workload context alloc:{n} launch";
    bench.minvram(line).expect(0, "");
    let bench = bench.with("FAKE_GPU_COUNT", "0");
    assert_eq!(bench.minvram(line).expect(125, "no GPU").stdout.matches("no GPU").count(), 1);
    let text = bench.read("j.xml");
    assert!(text.contains("errors=\"2\"") && !text.contains("passed"), "{text}");
}

#[test]
fn a_bad_output_is_refused_before_any_trial() {
    let bench = Bench::new();
    bench.write("kept", "text");
    for (flags, cause) in [
        ("--junit kept --markdown card", "cannot write card"),
        ("--junit kept --bencher ./kept", "two outputs"),
    ] {
        bench.minvram(&format!("check --budget 1GiB {flags} -- touch ran")).expect(2, cause);
    }
    assert!(bench.read("kept") == "text" && !bench.path("ran").exists());
    bench.minvram("check --budget 1GiB --markdown kept -- sh ./kept").expect(2, "inputs");
    bench.minvram("check --junit a.toml --budget 1GiB -- true").expect(2, "no output");
    bench.minvram("check --junit kept --baseline none.toml -- true").expect(2, "no baseline");
    assert_eq!(bench.read("kept"), "");
    bench
        .minvram("check --budget 1GiB --junit /dev/full -- workload context launch")
        .expect(125, "/dev/full");
}
