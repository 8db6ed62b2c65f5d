//! One planted token, through every command and every output.

use crate::bench::{Bench, Finished};
use std::fs;
use std::io::Read;
use std::path::Path;

/// It has no shape that would give it away, so only its place can.
const TOKEN: &str = "plantedxyzzy";

/// The flags and words with which each workload is given. `JOB` runs on the GPU, with `n` for a size.
const WORKLOADS: [&str; 9] = [
    "-- sh -c 'DATA=XXX sh in/job.sh {n} in/infer.py'",
    "-- env HF_TOKEN=XXX/x.py JOB",
    "-- JOB --api-key XXX",
    "-- JOB https://me:XXX@example.org/x",
    "--param password=XXX -- JOB {password}",
    "--param k=XXX -- JOB --secret={k}",
    "--prepare 'true --password XXX' -- JOB",
    "--ready-url http://me:XXX@127.0.0.1:{port}/ --settle 0s \
     --load 'workload get:{port}/launch; true -H \"Authorization: Bearer XXX\"' \
     -- workload context alloc:{n} serve:{port}",
    "in/s.toml",
];

/// A bench whose inputs are all in `in/`, with GitHub's outputs turned on.
fn planted() -> Bench {
    let bench = Bench::new().with("GITHUB_ACTIONS", "true").with("GITHUB_STEP_SUMMARY", "step.md");
    bench.write("in/job.sh", "exec workload context alloc:$1 launch");
    let scenario = "[[workload]]\ncommand = ['sh', 'job.sh', '{n}', 'XXX']\n\
                    env = { ANY = 'XXX', EACH = '{dir}/XXX' }\nprepare = 'true XXX'\n";
    bench.write("in/s.toml", filled(scenario));
    bench
}

/// `text`, with the token in place of each `XXX`.
fn filled(text: &str) -> String {
    text.replace("JOB", "sh in/job.sh {n}").replace("XXX", TOKEN)
}

/// Runs `line`, which must end with `code` and not print the token.
#[track_caller]
fn run(bench: &Bench, line: &str, code: i32) -> Finished {
    let finished = bench.minvram(&filled(line)).expect(code, "");
    let printed = format!("{}{}", finished.stdout, finished.stderr);
    assert!(!printed.contains(TOKEN), "{line}\n{printed}");
    finished
}

/// Fails if the token is in the name or the contents of anything in `folder`, except the inputs.
/// Returns how many files were read.
fn search(folder: &Path) -> usize {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| {
        assert!(!path.to_string_lossy().contains(TOKEN), "{path:?}");
        if path.is_dir() {
            return search(path);
        }
        let mut bytes = fs::read(path).unwrap();
        if path.extension().is_some_and(|extension| extension == "gz") {
            let packed = std::mem::take(&mut bytes);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
        }
        assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN), "{path:?}");
        1
    };
    paths.filter(|path| !path.ends_with("in")).map(|path| read(&path)).sum()
}

#[test]
fn no_command_prints_or_stores_it() {
    let reports = "--junit j.xml --markdown m.md --bencher b.json --github-benchmark g.json";
    for workload in WORKLOADS {
        let bench = planted();
        let measuring = [
            ("find --list --param n=100", 0),
            ("find --repeats 1 --out found --param n=100", 0),
            ("find --repeats 1 --out found --resume --json --param n=100", 0),
            ("fit --repeats 1 --out fitted --cap 900MiB --param n=100..200:100", 0),
            ("explain --folded e.folded --param n=100", 0),
            ("run --cap 1GiB --param n=100", 0),
            ("run --cap 2GiB --together --copies 2 --out together --param n=100", 0),
            ("check --repeats 1 --baseline b.toml --update --param n=100", 0),
            (&format!("check --repeats 1 --budget 600MiB {reports} --param n=100"), 1),
        ];
        for (command, code) in measuring {
            run(&bench, &format!("{command} {workload}"), code);
        }
        for line in [
            "report found fitted together --html r.html --markdown r.md --csv r.csv",
            "plan found fitted together",
            "plan found --emit hami",
            "compare found found",
            "explain found --json",
        ] {
            run(&bench, line, 0);
        }
        assert!(search(&bench.path("")) > 30, "{workload}");
    }
}

#[test]
fn no_error_quotes_it() {
    let bench = planted();
    bench.write("in/env.toml", filled("[[workload]]\ncommand = ['true']\nenv = { 'A=XXX' = '' }"));
    bench.write(
        "in/url.toml",
        filled("[[workload]]\ncommand = ['true']\nready_url = 'ftp://me:XXX@host'"),
    );
    bench.write("in/text.toml", filled("[[workload]]\ncommand = 'run --token XXX'"));
    bench.write("in/torn.toml", filled("[[workload]]\nenv = { HF_TOKEN = 'XXX }"));
    let mistakes = [
        ("check --budget 1GiB --junit j.xml --markdown m.md -- ANY=XXX workload context", 125),
        ("find -- 'workload context XXX'", 125),
        ("find HF_TOKEN=XXX workload context", 2),
        ("HF_TOKEN=XXX find -- workload context", 2),
        ("find --ready-url me:XXX@host -- workload context", 2),
        ("find --api-key=XXX -- workload context", 2),
        ("find --ready-url ftp://me:XXX@host -- workload context", 2),
        ("find --param token=XXX,XXX -- workload {token}", 2),
        ("find --param 'token=XXX;' -- sh -c 'workload {token}'", 2),
        ("find --model https://me:XXX@host/model", 2),
        ("find in/env.toml", 2),
        ("find in/url.toml", 2),
        ("find in/text.toml", 2),
        ("find in/torn.toml", 2),
    ];
    for (line, code) in mistakes {
        run(&bench, line, code);
    }
    search(&bench.path(""));
}

#[test]
fn a_key_of_minvrams_own_environment_is_known_anywhere() {
    let bench = planted().with("MY_API_KEY", TOKEN);
    let answer = run(&bench, "find --json --repeats 1 --param n=100 --param x=XXX -- JOB {x}", 0);
    assert!(answer.stdout.contains("job[n=100,x=…"), "{}", answer.stdout);
    search(&bench.path(""));
}

#[test]
fn the_line_to_try_names_the_scenario_and_runs() {
    let bench = planted();
    let answer = run(&bench, "find --repeats 1 --param n=100 in/s.toml", 0).stdout;
    let line = answer.lines().find_map(|line| line.strip_prefix("Try it:  ")).unwrap();
    assert_eq!(line, "minvram run --cap 826MiB --param n=100 in/s.toml");
    bench.shell(line).expect(0, "peak 626 MiB");
}

#[test]
fn a_baseline_that_has_it_in_a_name_still_applies_and_an_update_takes_it_out() {
    let bench = planted();
    bench.write("job", "exec workload context alloc:${MIB:-100} launch");
    let job = "--repeats 1 --baseline b.toml -- sh -c 'HF_TOKEN=XXX sh job infer.py'";
    run(&bench, &format!("check --update {job}"), 0);
    // Up to version 0.6, the name was the stem of the whole script.
    let (new, old_name) = (bench.read("b.toml"), filled("case.'HF_TOKEN=XXX sh job infer'"));
    bench.write("b.toml", new.replace("case.infer", &old_name));
    assert!(bench.read("b.toml").contains(TOKEN));

    run(&bench, &format!("check {job}"), 0);
    // Whoever has committed a key will replace it.
    let job = job.replace("XXX", "another");
    let bench = bench.with("MIB", "300");
    run(&bench, &format!("check {job}"), 1);
    let bench = bench.with("MIB", "100");
    run(&bench, &format!("check --update {job}"), 0);
    assert_eq!(bench.read("b.toml"), new);
}

#[test]
fn two_old_entries_never_become_one() {
    let bench = Bench::new();
    bench.write("job.sh", "exec workload context alloc:$MIB launch");
    let job = |mib| format!("--repeats 1 --baseline b.toml -- sh -c 'MIB={mib} sh job.sh'");
    for mib in [100, 3000] {
        bench.check(&format!("--update --name 'MIB={mib} sh job' {}", job(mib)), 0);
    }
    bench.check(&format!("--update {}", job(100)), 0);
    assert_eq!(bench.check(&job(3000), 0)["baseline_mib"], 3526);
    let before = bench.read("b.toml");
    bench.minvram(&format!("check --update {}", job(3000))).expect(2, "Give it a --name");
    assert_eq!(bench.read("b.toml"), before);
}

#[test]
fn cases_that_differ_only_in_what_is_hidden_keep_their_names_in_any_order() {
    let bench = Bench::new();
    let names = |first: &str, second: &str| {
        let workload =
            |value| format!("[[workload]]\ncommand = ['sh', '-c', 'A={value} sh infer.sh']\n");
        let last = format!(
            "[[workload]]\ncommand = ['true', '{{password}}']\nparams.password = ['{first}', '{second}']"
        );
        bench.write("s.toml", workload(first) + &workload(second) + &last);
        let listed = bench.minvram("find s.toml --list").expect(0, "").stdout;
        Vec::from_iter(listed.lines().map(String::from))
    };
    let [a, b, c, d] = &names("one", "two")[..] else { panic!("there are four cases") };
    assert!(a.starts_with("infer-") && c.starts_with("true[password=…"), "{a} {c}");
    assert_eq!(Vec::from_iter(&names("two", "one")), [b, a, d, c]);
}

#[cfg(feature = "models")]
#[test]
fn a_models_entry_still_applies_once_its_name_is_taken_for_a_key() {
    let bench = Bench::new();
    bench.write_config(TOKEN, &crate::checkpoints::decoder("llama"));
    let job = "--repeats 1 --device cpu --baseline b.toml --param sequence_length=2 --param \
               new_tokens=1 --model XXX";
    bench.check(&filled(&format!("--update {job}")), 0);
    bench.with("MY_API_KEY", TOKEN).check(&filled(job), 0);
}

#[test]
fn a_key_in_a_quoted_error_stays_out_of_json() {
    let (bench, key) = (Bench::new(), format!("hf_{}", "a1B2".repeat(9)));
    bench.write(
        "job",
        format!("[ $1 = 1 ] && exec workload context; echo Error: {key} was refused; exit 1"),
    );
    let line = "fit --json --repeats 1 --cap 1GiB --param n=1..2 -- sh job {n}";
    let json = bench.minvram(line).expect(0, "").stdout;
    assert!(json.contains("Error: … was refused") && !json.contains(&key), "{json}");
}
