//! What grew: the owners in a baseline, in a red `check`, and in `compare`.

use crate::bench::{Bench, ROOT};
use crate::explain::cells;
use crate::python::with_python_programs;

const BEFORE: &str = "import gpu
def load():
    gpu.tensors('keep:400')
    gpu.tensors('keep:200')
load()
gpu.tensors('temporary:300')
";
/// Python starts sooner with `-S`, and these tests start it some hundred times.
const CHECK: &str = "--baseline base.toml --repeats 1 -- python3 -S job.py";

/// `BEFORE` with its lines moved down by two, and `from` replaced.
fn edited(from: &str, to: &str) -> String {
    format!("\n\n{}", BEFORE.replacen(from, to, 1))
}

/// A new tensor between the two of `load`, on line 6.
fn planted() -> String {
    edited(
        "    gpu.tensors('keep:200')",
        "    gpu.tensors('keep:128')\n    gpu.tensors('keep:200')",
    )
}

fn with_a_baseline(options: &str) -> Bench {
    let bench = with_python_programs();
    bench.write("job.py", BEFORE);
    bench.check(&format!("--update {options} {CHECK}"), 0);
    bench
}

/// What a red check of `program` says has grown.
fn grown(bench: &Bench, program: &str, options: &str) -> Vec<String> {
    bench.write("job.py", program);
    let verdict = bench.check(&format!("{options} {CHECK}"), 1);
    cells(verdict["grown"].as_array().unwrap(), "growth_mib file line function")
}

#[test]
fn moving_lines_changes_no_baseline_and_a_green_check_records_nothing() {
    let bench = with_a_baseline("");
    let baseline = bench.read("base.toml");
    assert!(
        baseline
            .contains(r#"{ file = "job.py", function = "load", mib = 600, lines = [400, 200] },"#),
        "{baseline}"
    );
    bench.write("job.py", edited("", ""));
    assert_eq!(bench.check(&format!("--out out {CHECK}"), 0)["trials"], 1);
    assert!(!bench.path("out/logs/trial-001.events.gz").exists());
    bench.check(&format!("--update {CHECK}"), 0);
    assert_eq!(bench.read("base.toml"), baseline);
}

#[test]
fn a_red_check_names_the_line_that_is_new_or_has_grown() {
    for metric in ["--metric minimum", "--metric peak"] {
        let bench = with_a_baseline(metric);
        assert_eq!(grown(&bench, &planted(), metric), ["128 job.py 6 load"]);
        assert_eq!(grown(&bench, &edited("keep:200", "keep:500"), metric), ["300 job.py 6 load"]);
        let new_function =
            edited("load()\ngpu", "def more(): gpu.tensors('keep:64')\nload(), more()\ngpu");
        assert_eq!(grown(&bench, &new_function, metric), ["64 job.py 7 more"]);
    }
}

#[test]
fn lines_are_told_apart_by_their_sizes_and_order_or_else_not_named() {
    let program = |sizes: &[u32]| {
        let lines: String = sizes.iter().map(|mib| format!("gpu.allocate({mib})\n")).collect();
        format!("import gpu\ngpu.use_context()\n{lines}")
    };
    let many = [110, 120, 130, 140, 150, 160, 170, 180, 190];
    let changes: [(&[u32], &[u32], &[&str]); 5] = [
        (&[100, 200], &[200, 200], &["100 job.py 3 <module>"]),
        (&[100, 200], &[164, 264], &["64 job.py 3 <module>", "64 job.py 4 <module>"]),
        (&[100, 200], &[200, 64, 100], &["64 job.py 4 <module>"]),
        (&many, &[&many[..], &[64]].concat(), &["64 job.py 12 <module>"]),
        (&[100], &[80, 90], &["70 job.py <module>"]),
    ];
    for (before, after, expected) in changes {
        let bench = with_python_programs();
        bench.write("job.py", program(before));
        bench.check(&format!("--update {CHECK}"), 0);
        assert_eq!(grown(&bench, &program(after), ""), expected);
    }
}

#[test]
fn a_renamed_function_shows_as_grown_and_shrunk() {
    let bench = with_a_baseline("");
    bench.write("job.py", planted().replace("load", "read"));
    let stdout = bench.minvram(&format!("check {CHECK}")).expect(1, "").stdout;
    assert!(
        stdout.contains("+128 MiB at job.py:6 in read\nShrank: -600 MiB at load in job.py"),
        "{stdout}"
    );
}

#[test]
fn what_grew_is_in_every_output() {
    let bench = with_a_baseline("");
    bench.write("job.py", planted());
    let line = format!("check --junit junit.xml --markdown page.md {CHECK}");
    let mut command = bench.minvram_command(&line);
    let output =
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", bench.path("")).output();
    let stdout = String::from_utf8(output.unwrap().stdout).unwrap();
    for text in [&stdout, &bench.read("junit.xml"), &bench.read("page.md")] {
        assert!(text.contains("Grew: +128 MiB at job.py:6 in load"), "{text}");
    }
    assert!(stdout.contains("::error file=job.py,line=6,title="), "{stdout}");
}

#[test]
fn an_owner_that_was_too_small_to_keep_is_not_taken_for_new() {
    let bench = with_python_programs();
    let program = |last: u32| {
        let function =
            |(number, mib)| format!("def f{number}(): gpu.allocate({mib})\nf{number}()\n");
        let functions: String =
            [40; 19].into_iter().chain([last]).enumerate().map(function).collect();
        format!("import gpu\ngpu.use_context()\n{functions}")
    };
    bench.write("job.py", program(30));
    bench.check(&format!("--update {CHECK}"), 0);
    assert_eq!(grown(&bench, &program(140), "--budget 1GiB"), ["100 job.py 41 f19"]);
    assert!(bench.minvram(&format!("check {CHECK}")).stdout.contains("+100 MiB or more at"));
}

#[test]
fn a_released_baseline_with_owners_is_read_whole() {
    let bench = with_python_programs();
    let stored =
        std::fs::read_to_string(format!("{ROOT}/tests/fixtures/baseline-with-owners.toml"));
    bench.write(
        "base.toml",
        stored
            .unwrap()
            .replace("NVIDIA H200", "Fake GPU")
            .replace("launches = 1125", "launches = 0"),
    );
    bench.write("infer.py", "import gpu\ngpu.tensors('keep:98')\ngpu.tensors('keep:400')\n");
    let verdict = bench.check("--baseline base.toml --repeats 1 -- python3 infer.py", 1);
    assert_eq!(cells(verdict["grown"].as_array().unwrap(), "growth_mib mib line"), ["312 498 3"]);
}

#[test]
fn compare_names_what_grew_and_shrank_between_searches_or_explanations() {
    for command in ["find --repeats 1", "explain"] {
        let bench = with_python_programs();
        for (folder, program) in [("a", BEFORE.into()), ("b", planted().replace(":300", ":250"))] {
            bench.write("job.py", program);
            bench.minvram(&format!("{command} --out {folder} -- python3 job.py")).expect(0, "");
        }
        let stdout = bench.minvram("compare a b").expect(0, "").stdout;
        let expected = "job:\n- grew: +128 MiB at job.py:6 in load\n- shrank: -50 MiB at job.py:6 in <module>\n";
        assert!(stdout.contains(expected), "{stdout}");
    }
}
