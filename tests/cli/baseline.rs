//! The baseline file: what is written, and what is refused.

use crate::bench::Bench;

const FORMAT_1: &str = include_str!("../fixtures/baseline-format-1.toml");
const CHECK: &str =
    "--baseline b.toml --name w --repeats 2 -- workload context alloc:100 launch:10";

#[test]
fn a_baseline_of_format_1_is_read_as_people_save_it() {
    let utf16: Vec<_> =
        format!("\u{feff}{FORMAT_1}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        [FORMAT_1.into(), format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")).into_bytes(), utf16]
    {
        let bench = Bench::new();
        bench.write("b.toml", &saved);
        assert_eq!(bench.check(CHECK, 0)["limit_mib"], 636 + 16);
        assert_eq!(std::fs::read(bench.path("b.toml")).unwrap(), saved);
    }
}

#[test]
fn an_update_changes_only_the_lines_that_moved() {
    for line_end in ["\n", "\r\n"] {
        let bench = Bench::new();
        // Any run's time is within a factor of two of some entry; this one's must not matter.
        let figures = |text: &str| {
            text.split("seconds = ")
                .map(|it| it.trim_start_matches(char::is_numeric))
                .collect::<String>()
        };
        let old = FORMAT_1.replace('\n', line_end);
        bench.write("b.toml", &old);
        bench.check(&format!("--update {CHECK}"), 0);
        let before = bench.read("b.toml");
        let owners = "peak_owners = [\n  { file = \"workload\", function = \"\", mib = 100 },\n]\n";
        let added = [", uploaded = [0, 0], downloaded = [0, 0]", &owners.replace('\n', line_end)];
        let without = |text: String, part| <[_; 2]>::from(text.split_once(part).unwrap()).concat();
        assert_eq!(figures(&added.into_iter().fold(before.clone(), without)), figures(&old));
        bench.check(&format!("--update {CHECK} alloc:20"), 0);
        let after = before
            .replace("mib = 636", "mib = 656")
            .replace("mib = 100 }", "mib = 120 }")
            .replace("allocations = 100,", "allocations = 120,");
        assert_eq!(figures(&bench.read("b.toml")), figures(&after));
    }
}

#[test]
fn entries_are_sorted_and_any_name_comes_back() {
    let bench = Bench::new();
    let names = ["b[n=32]", "format", "b[n=8]", "a \"b\".'c' # \\ é"];
    let line = |name| {
        format!(
            "--baseline new/b.toml --repeats 1 --name {} -- workload context",
            shlex::try_quote(name).unwrap()
        )
    };
    for name in names {
        bench.check(&format!("--update {}", line(name)), 0);
    }
    let text = bench.read("new/b.toml");
    assert!(
        ["é", "n=8", "n=32", "case.format"].map(|name| text.find(name).unwrap()).is_sorted(),
        "{text}"
    );
    for name in names {
        assert_eq!(bench.check(&line(name), 0)["baseline_mib"], 526);
    }
}

#[test]
fn a_bad_baseline_gets_its_line_and_cause_and_is_never_overwritten() {
    let changed = |old: &str, new: &str| {
        (
            FORMAT_1.replacen(old, new, 1),
            FORMAT_1[..FORMAT_1.find(old).unwrap()].matches('\n').count() + 1,
        )
    };
    let bad = [
        (changed("format = 1", "format = 2\nshape = 'new'"), "this is format 2"),
        (changed("format = 1", "format = 'one'"), "format must be 1"),
        (changed("peak =", "<<<<<<< HEAD\npeak ="), "merge conflict"),
        (changed("mib = 636", "mib = -636"), "-636"),
        (changed("mib = 636", "mib = 0"), "from 1 MiB"),
        (changed("mib = 636", "mib = 9223372036854775807"), "to 16 TiB"),
        (changed("mib = 636,", "mib = 636"), "damaged"),
        (changed("stddev = 0.0", "stddev = nan"), "stddev"),
        (changed("stddev", "stdev"), "unknown field `stdev`"),
        (changed(".intercept]", ".guess]"), "guess"),
        (changed("\"NVIDIA L4\".fraction", "\"Fake GPU\".intercept"), "duplicate"),
        (("case,minimum\nw,636\n".into(), 1), "damaged"),
        (("[[workload]]\nname = 'w'\n".into(), 1), "no baseline"),
    ];
    let bench = Bench::new();
    for ((text, line), cause) in bad {
        bench.write("b.toml", &text);
        for flag in ["", "--update"] {
            let stderr = bench.minvram(&format!("check {flag} {CHECK}")).expect(2, cause).stderr;
            assert!(stderr.starts_with(&format!("minvram: b.toml:{line}: ")), "{line} {stderr}");
        }
        assert_eq!(bench.read("b.toml"), text);
    }
    bench.write("b.toml", &FORMAT_1[..FORMAT_1.rfind("control").unwrap()]);
    bench.minvram(&format!("check {CHECK}")).expect(2, "missing field `control`");
}

#[test]
fn a_failed_update_changes_nothing() {
    let bench = Bench::new();
    bench.write("b.toml", FORMAT_1);
    let one_is_broken = "--param code=0,1 --repeats 1 -- workload context launch exit:{code}";
    bench
        .minvram(&format!("check --baseline b.toml --update {one_is_broken}"))
        .expect(125, "was not changed");
    bench
        .minvram(&format!("check --update --budget 640MiB {CHECK} alloc:20"))
        .expect(1, "was not changed");
    bench.minvram(&format!("check --junit ./b.toml {CHECK}")).expect(2, "one of this run's inputs");
    assert_eq!(bench.read("b.toml"), FORMAT_1);
    bench.minvram(&format!("check --baseline new.toml --update {one_is_broken}")).expect(125, "");
    assert!(!bench.path("new.toml").exists());
    bench
        .minvram("check --baseline b.toml/b.toml --update -- workload context")
        .expect(2, "b.toml/b.toml");
}

#[test]
fn updates_at_the_same_time_all_arrive_behind_a_link() {
    let script = "touch real.toml; chmod 640 real.toml; ln -s real.toml b.toml
        for name in a b c; do minvram check --baseline b.toml --update --repeats 1 --name $name -- \
                  workload context >&2 & done
        wait; grep -c '^.case' real.toml; stat -c %a real.toml; readlink b.toml";
    let bench = Bench::new();
    bench.shell("mkdir real; ln -s real/b.toml b.toml");
    bench.check(&format!("--update {CHECK}"), 0);
    assert!(bench.path("real/b.toml").is_file());
    assert_eq!(Bench::new().shell(script).expect(0, "").stdout, "3\n640\nreal.toml\n");
}
