//! Scenario files and `--param`.

use crate::bench::{Background, Bench, CONTEXT, ROOT};
use std::fs;
use std::process::Stdio;

fn listed(bench: &Bench, line: &str) -> Vec<String> {
    bench
        .minvram(&format!("find --list {line}"))
        .expect(0, "")
        .stdout
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn each_combination_is_a_case_with_its_own_answer() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        r#"
        repeats = 1
        margin = "10MiB"
        params = { size = [100, 200] }

        [[workload]]
        name = "both"
        command = ["workload", "context", "alloc:{size}", "launch:{extra}"]
        params = { extra = [2, 40] }
        budget = "1MiB"

        [[workload]]
        name = "plain"
        command = ["workload", "context"]
        repeats = 2
        "#,
    );
    let table = bench.minvram("find s.toml --out out").expect(0, "case 5 of 5: plain").stdout;
    let cases = [
        "both[extra=2,size=100]",
        "both[extra=2,size=200]",
        "both[extra=40,size=100]",
        "both[extra=40,size=200]",
        "plain",
    ];
    assert_eq!(bench.column("case"), cases);
    let rows = bench.rows("out/summary.csv");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row.mib("minimum") - CONTEXT)),
        [102, 202, 140, 240, 0]
    );
    assert_eq!(bench.column("repeats"), ["1", "1", "1", "1", "2"]);
    let trials = bench.trials();
    for row in &rows {
        let own = trials.iter().filter(|trial| trial.text("case") == row.text("case"));
        assert_eq!(own.count() as f64, row.number("trials"));
    }
    // A log and a timeline for each trial, and a recording for each case.
    assert_eq!(
        fs::read_dir(bench.path("out/logs")).unwrap().count(),
        2 * trials.len() + rows.len()
    );
    let last: Vec<_> = table.lines().nth(5).unwrap().split_whitespace().collect();
    assert_eq!(last, ["plain", "536", "526", "526", "Fake", "GPU"]);
}

#[test]
fn flags_outrank_the_file() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "out = 'unused'\n[[workload]]\ncommand = ['workload', 'context', \
         'alloc:{size}']\nparams.size = [2, 4]\nrepeats = 5",
    );
    let summary = bench.find("s.toml --repeats 1 --param size=64");
    assert_eq!([summary.text("case"), summary.text("repeats")], ["workload[size=64]", "1"]);
    assert_eq!(summary.mib("minimum"), CONTEXT + 64);
}

#[test]
fn a_command_runs_in_its_files_folder_with_its_environment_and_can_be_tried_again() {
    let bench = Bench::new();
    bench.write("modèles de test/run.sh", "exec workload context \"alloc:$SIZE\"");
    bench.write(
        "modèles de test/s.toml",
        "out = 'ici'\nrepeats = 1\nenv.SIZE = '1{size}'\n[[workload]]\nname = 'café \
         crème'\ncommand = ['sh', 'run.sh']\nparams.size = 28",
    );
    let answer = bench.minvram("find 'modèles de test/s.toml'").expect(0, "").stdout;
    let summary = bench.rows("modèles de test/ici/summary.csv").remove(0);
    assert_eq!(
        (summary.text("case"), summary.mib("minimum")),
        ("café crème[size=28]", CONTEXT + 128)
    );
    bench.shell(answer.split("Try it:").nth(1).unwrap()).expect(0, "peak 654 MiB");
}

#[test]
fn a_broken_case_loses_no_other() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "repeats = 1\nworkload = [{ command = ['missing'] }, { command = ['false'] }, { command = \
         ['workload', 'context'] },
         { name = 'huge', command = ['workload', 'context', 'alloc:900000'] }]",
    );
    let finished = bench
        .minvram("find s.toml --out out --json")
        .expect(125, "3 of 4 cases")
        .expect(125, "no such command");
    assert_eq!(
        bench.column("status"),
        ["workload_failed", "workload_failed", "ok", "does_not_fit"]
    );
    assert_eq!(bench.column("minimum_mib"), ["", "", "526", ""]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&finished.stdout).unwrap()[2]["minimum_mib"],
        526
    );
}

#[test]
fn a_killed_run_keeps_its_finished_cases() {
    let bench = Bench::new();
    let line = "find --out out --repeats 1 --param wait=0,600000 -- workload context \
                write-pid:pid{wait} sleep:{wait}";
    let running = Background(bench.minvram_command(line).stderr(Stdio::null()).spawn().unwrap());
    bench.pid_in("pid600000");
    drop(running);
    assert_eq!(bench.column("minimum_mib"), ["526"]);
}

#[test]
fn files_as_people_save_them_read_as_clean_ones_do() {
    let clean = "max = \"4GiB\"\n[[workload]]\nname = \"é\"\ncommand = [\"x\", \"{n}\"]\nparams = \
                 { n = [1, 0.10] }\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace("4GiB", "4 gib").replace("\"é\"", "\"é \"").trim_end().into(),
        utf16,
    ];
    let bench = Bench::new();
    for bytes in saved {
        bench.write("s.toml", bytes);
        assert_eq!(listed(&bench, "s.toml"), ["é[n=1]", "é[n=0.10]"]);
    }
    bench.write("s.toml", b"[[workload]]\nname = 'caf\xe9'");
    bench.refuses("s.toml", 2, "s.toml:2: this is not UTF-8");
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn a_mistake_gets_its_file_its_line_and_what_is_allowed_before_any_trial() {
    let mistakes = [
        (
            "command = ['x']\nrepeets = 3",
            7,
            "unknown key \"repeets\". The keys allowed here are name, command",
        ),
        ("command = ['x']\nout = 'x'", 7, "unknown key \"out\""),
        (
            "params.batch = 1\ncommand = [\n'x',\n'{bacth}']",
            9,
            "{bacth} is no parameter; this workload has {batch}",
        ),
        ("command = ['x']\nenv.A = '{b}'", 7, "{b} is no parameter"),
        ("command = ['x']\nparams.batch = [1, 2]", 7, "nothing uses the parameter batch"),
        ("command = ['x', '{a}']\nparams.a = [1, '1']", 7, "the value \"1\" twice"),
        ("command = ['x', '{a}']\nparams.a = []", 7, "no values"),
        ("command = ['x']\nname = 'first'", 7, "duplicate name \"first\", first used at s.toml:2"),
        ("command = 'python3 infer.py'", 6, "a list of words"),
        ("command = []", 5, "the command is empty"),
        ("command = ['docker', 'run']", 5, "outside minvram's process tree"),
        ("command = ['x']\nmodel = 'resnet18'", 7, "not both"),
        ("repeats = 2", 5, "needs a command or a model"),
        ("command = ['x']\nbudget = 4096", 7, "no unit"),
        ("command = ['x']\nmethod = 'guess'", 7, "one of intercept, ballast"),
        ("command = ['x']\ngpu = 4", 5, "none of the visible GPUs"),
        ("command = [x]", 6, "not valid TOML"),
        ("model = 'gpt'", 6, "The presets are"),
        (
            "model = 'gpt2'\nruntime = 'candle'",
            6,
            "\"gpt2\" is not supported. candle's families are",
        ),
    ];
    let bench = Bench::new();
    bench.write("gpt2/config.json", r#"{"model_type": "gpt2"}"#);
    for (text, line, cause) in mistakes {
        let start =
            "[[workload]]\nname = 'first'\ncommand = ['workload', 'write-pid:ran']\n\n[[workload]]";
        bench.write("s.toml", format!("{start}\n{text}").replace('\n', "\r\n"));
        bench.refuses("s.toml", 2, cause).expect(2, &format!("s.toml:{line}: "));
    }
    bench.write("s.toml", "[workload]\ncommand = ['x']");
    bench.refuses("s.toml", 2, "double brackets");
    bench.write("s.toml", "");
    bench.refuses("s.toml", 2, "no [[workload]]");
    bench.refuses("missing.toml", 2, "cannot read missing.toml");
    assert!(!bench.path("ran").exists() && !bench.path("out").exists());
}

#[test]
fn the_size_limits_hold_exactly() {
    let bench = Bench::new();
    let workload = "[[workload]]\ncommand = ['x']\n#";
    bench.write("s.toml", format!("{workload}{}", "-".repeat((1 << 20) - workload.len())));
    assert_eq!(listed(&bench, "s.toml"), ["x"]);
    bench.write("s.toml", format!("{workload}{}", "-".repeat((1 << 20) - workload.len() + 1)));
    bench.refuses("s.toml", 2, "over the limit of 1 MiB");

    let matrix = |count: usize| {
        let names = (0..count).map(|index| format!("p{index}"));
        let params: String = names
            .clone()
            .map(|name| format!("params.{name} = {:?}\n", Vec::from_iter(0..10)))
            .collect();
        format!(
            "[[workload]]\ncommand = ['y', '{}']\n{params}",
            String::from_iter(names.map(|name| format!("{{{name}}}")))
        )
    };
    bench.write("s.toml", matrix(4));
    assert_eq!(listed(&bench, "s.toml").len(), 10_000);
    bench.write("s.toml", matrix(4) + workload);
    bench.refuses("s.toml", 2, "10001 cases or more, and the limit is 10000");
    bench.write("s.toml", matrix(30));
    bench.refuses("s.toml", 2, "the limit is 10000");
}

#[test]
fn a_value_is_never_read_by_a_shell() {
    let bench = Bench::new();
    let value = "a b; $(touch hacked) `touch hacked` {text}";
    let scenario = |command| {
        format!("repeats = 1\n[[workload]]\ncommand = {command}\nparams.text = '{value}'")
    };
    bench.write("s.toml", scenario("['sh', '-c', 'echo {text}; workload context']"));
    bench.refuses("s.toml", 2, "s.toml:3: a shell would read");
    bench
        .write("s.toml", scenario("['sh', '-c', 'echo \"$1\"; workload context', 'sh', '{text}']"));
    bench.find("s.toml");
    assert_eq!(fs::read_to_string(bench.path("out/logs/trial-001.log")).unwrap().trim_end(), value);
    assert!(!bench.path("hacked").exists());
    assert_eq!(listed(&bench, "--param n=1.5 -- sh -c 'echo {n}'"), ["sh[n=1.5]"]);
}

#[test]
fn without_param_a_commands_braces_are_its_own() {
    let bench = Bench::new();
    assert_eq!(
        bench.minvram("run --cap 1GiB -- workload context say:{x}{{y}}").expect(0, "").stdout,
        "{x}{{y}}\n"
    );
    assert_eq!(
        bench.minvram("run --cap 1GiB --param x=1 -- workload context say:{x}{{y}}").stdout,
        "1{y}\n"
    );
    bench.minvram("run --cap 1GiB --param x=1,2 -- workload say:{x}").expect(2, "one value");
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn the_shipped_scenarios_are_valid() {
    let folders = ["scenarios", "scenarios/puzzles"].map(|folder| format!("{ROOT}/{folder}"));
    let files = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|file| file.unwrap().path());
    let files: Vec<_> = files
        .filter(|file| file.extension().is_some_and(|extension| extension == "toml"))
        .collect();
    assert!(files.len() >= 12);
    for file in files {
        assert!(
            !listed(&Bench::new(), &shlex::try_quote(file.to_str().unwrap()).unwrap()).is_empty()
        );
    }
}
