//! Runs that are killed, or run out of disk, and go on.

use crate::bench::{Background, Bench, CONTEXT, eventually, is_alive};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::process::Stdio;
use std::time::Duration;

/// Each run leaves its process id and its scratch folder.
const COMMAND: &str = "sh -c 'echo $$ $MINVRAM_DIR >> started; exec workload context \
                       ?alloc:{cache} alloc:1000 sleep:10'";

fn started(bench: &Bench) -> Vec<String> {
    fs::read_to_string(bench.path("started"))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

fn trials_text(bench: &Bench) -> String {
    fs::read_to_string(bench.path("out/trials.csv")).unwrap_or_default()
}

#[test]
fn killed_at_any_moment_it_leaves_nothing_and_goes_on_to_the_same_answer() {
    for seed in 0..6 {
        let (bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(seed));
        let method = ["--jobs 3", "--jobs 1", "--verify"][seed as usize % 3];
        let line = format!("find --out out --resume {method} --param cache=1500,2000 -- {COMMAND}");
        for signal in [Signal::KILL, Signal::INT, Signal::KILL, Signal::TERM] {
            let (before, kept) = (started(&bench).len(), trials_text(&bench));
            let mut minvram = Background(
                bench
                    .minvram_command(&line)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            let runs = random.usize(0..8);
            eventually(|| {
                started(&bench).len() >= before + runs || minvram.0.try_wait().unwrap().is_some()
            });
            std::thread::sleep(Duration::from_micros(random.u64(0..30_000)));
            if minvram.0.try_wait().unwrap().is_none() {
                kill_process(Pid::from_child(&minvram.0), signal).unwrap();
            }
            minvram.0.wait().unwrap();
            let is_left = |run: &String| {
                let (pid, folder) = run.split_once(' ').unwrap();
                is_alive(pid.parse().unwrap())
                    || (signal != Signal::KILL
                        && started(&bench)[before..].contains(run)
                        && fs::exists(folder).unwrap())
            };
            eventually(|| !started(&bench).iter().any(is_left));
            assert!(
                trials_text(&bench).starts_with(&kept) || kept.lines().count() == 1,
                "seed {seed}"
            );
        }
        eventually(|| bench.minvram("doctor").stdout.contains(" 0 MiB in use"));
        bench.minvram(&line).expect(0, "");
        let columns = ["minimum_mib", "safe_mib", "warnings"].map(|name| bench.column(name));
        assert_eq!(
            columns,
            [["1526", "1526"], ["3026", "3526"], ["failing_window"; 2]],
            "seed {seed}"
        );
        let trials = bench.trials();
        assert!(trials.iter().map(|trial| trial.text("trial")).all_unique(), "seed {seed}");
        let controls = trials
            .iter()
            .filter(|trial| [trial.text("cap_mib"), trial.text("outcome")] == ["", "pass"]);
        assert_eq!(controls.count(), 6, "seed {seed}: a finished trial was run again");
    }
}

#[test]
fn after_sigkill_the_scratch_folder_goes_too() {
    let bench = Bench::new();
    let line = "find --out out -- sh -c 'echo {dir} > draft; mv draft folder; exec workload \
                write-pid:pid sleep:600000'";
    let minvram = Background(bench.minvram_command(line).spawn().unwrap());
    bench.pid_in("pid");
    let folder = fs::read_to_string(bench.path("folder")).unwrap();
    assert!(fs::exists(folder.trim()).unwrap());
    drop(minvram);
    eventually(|| !fs::exists(folder.trim()).unwrap());
}

#[test]
fn a_finished_run_is_not_run_again_and_can_be_made_more_thorough() {
    let lines = [
        format!("--param cache=1500 -- {COMMAND}"),
        "--step 64MiB -- workload context need-free:300".into(),
        "--ready-url http://127.0.0.1:{port}/ --settle 0s --load 'workload get:{port}/alloc:64' \
         -- workload context serve:{port}"
            .into(),
        "--method fraction --step 64MiB -- env FAKE_LIMIT_MIB={cap_mib} workload context \
         limited:300"
            .into(),
        "-- workload context context:1 alloc:100".into(),
    ];
    for line in lines {
        let bench = Bench::new().with("FAKE_GPU_COUNT", "2");
        let answers = || {
            ["minimum_mib", "safe_mib", "startup_mib", "trials", "warnings"]
                .map(|name| bench.column(name))
        };
        bench.find(&format!("--repeats 1 {line}"));
        let (trials, first_answers) = (trials_text(&bench), answers());
        bench.find(&format!("--resume --repeats 1 {line}"));
        assert_eq!((trials_text(&bench), answers()), (trials.clone(), first_answers), "{line}");
        assert_eq!(bench.find(&format!("--resume --repeats 3 {line}")).text("repeats"), "3");
        assert!(trials_text(&bench).len() > trials.len(), "{line}");
    }
}

#[test]
fn another_command_gpu_or_setting_is_refused_and_nothing_changes() {
    let bench = Bench::new();
    bench.find("--name app --repeats 1 -- workload context");
    let files = || {
        ["trials.csv", "summary.csv", "resume.jsonl"]
            .map(|name| fs::read(bench.path("out").join(name)).unwrap())
    };
    let before = files();
    let resume = "minvram find --out out --resume --name app";
    let cases = [
        (format!("{resume} -- workload context alloc:2"), "had another command"),
        (format!("{resume} --step 4MiB -- workload context"), "had another --step"),
        (
            format!("PYTORCH_ALLOC_CONF=backend:native {resume} -- workload context"),
            "PYTORCH_ALLOC_CONF changed",
        ),
        (format!("PATH=/venv/bin:$PATH {resume} -- workload context"), "PATH changed"),
        (format!("FAKE_GPU_COUNT=2 {resume} --gpu 1 -- workload context"), "on another GPU"),
        ("minvram find --out out -- workload context".into(), "or add --resume"),
        ("minvram find --resume -- workload context".into(), "needs --out"),
    ];
    for (script, cause) in cases {
        bench.shell(&script).expect(2, cause);
        assert!(files() == before, "{script}");
    }

    // Another version's trials may mean something else.
    bench.write(
        "out/resume.jsonl",
        bench.read("out/resume.jsonl").replace(concat!("\"", env!("CARGO_PKG_VERSION")), "\"0.1.0"),
    );
    let before = files();
    bench.shell(&format!("{resume} -- workload context")).expect(2, "a run by minvram 0.1.0");
    assert!(files() == before);
}

#[test]
fn lines_that_a_crash_cut_short_are_mended_and_other_damage_is_refused() {
    let (bench, line) = (Bench::new(), "find --out out --resume --jobs 1 -- workload context");
    bench.minvram(line).expect(0, "");
    let trials = trials_text(&bench);
    bench
        .shell("truncate -s -30 out/trials.csv; printf '{\"case' >> out/resume.jsonl")
        .expect(0, "");
    bench.minvram(line).expect(0, "going on from 9 earlier trials");
    assert_eq!(trials_text(&bench), trials);

    bench.write("out/trials.csv", trials.replace(',', ";"));
    bench.minvram(line).expect(2, "trials.csv has been changed");
    bench.shell("rm out/trials.csv; sed -i '3s/trial/trail/' out/resume.jsonl").expect(0, "");
    bench.minvram(line).expect(2, "line 3 is damaged");
    assert!(bench.path("out/resume.jsonl").exists());
}

#[test]
fn two_runs_cannot_write_one_folder() {
    let (bench, line) =
        (Bench::new(), "find --out out --resume -- workload write-pid:pid sleep:600000");
    let _first = Background(bench.minvram_command(line).spawn().unwrap());
    bench.pid_in("pid");
    bench.minvram(line).expect(2, "another minvram is writing to out");
    bench.minvram("find --out out -- workload context").expect(2, "already holds results");
}

#[test]
fn a_full_disk_is_named_and_leaves_no_half_written_summary() {
    for name in ["logs/trial-002.log", "logs/trial-002.memory.csv", ".summary.csv.draft"] {
        let (bench, line) =
            (Bench::new(), "find --out out --resume --jobs 1 --repeats 1 -- sh job");
        let fill_the_disk = format!("mkdir once && ln -s /dev/full out/{name}");
        bench.write("job", format!("{fill_the_disk}; exec workload say:hello context"));
        bench.minvram(line).expect(125, "No space left on device");
        assert!(!bench.path("out/summary.csv").exists(), "{name}");
        bench.shell(&format!("rm -f out/{name}")).expect(0, "");
        bench.minvram(line).expect(0, "going on from");
        assert_eq!(bench.column("minimum_mib"), ["526"]);
    }
}

#[test]
fn a_workload_that_exits_0_on_the_jobs_signal_has_not_passed() {
    let bench = Bench::new();
    // The second run signals minvram, its keeper's parent, and leaves with its work undone.
    bench.write(
        "job.sh",
        "workload context; echo >> runs
         if [ $(wc -l < runs) = 2 ]; then kill $(cut -d' ' -f4 /proc/$PPID/stat); exit 0; fi
         exec workload context alloc:1000",
    );
    let line = "find --out out --resume --jobs 1 --repeats 1 -- sh job.sh";
    bench.minvram(line).expect(143, "--resume");
    bench.minvram(line).expect(0, "");
    assert_eq!(
        (bench.summary().mib("minimum"), bench.outcomes_at(1524)),
        (1526, vec!["stopped".into(), "too_small".into()])
    );
}

#[test]
fn a_resumed_run_that_is_stopped_keeps_the_rows_that_it_has_not_reached() {
    let bench = Bench::new();
    let command = "--param n=2,4 -- sh -c '[ -e hang{n} ] && workload write-pid:pid sleep:600000; \
                   workload context alloc:{n}'";
    bench.find(&format!("--repeats 1 {command}"));
    bench.write("hang4", "");
    let minvram = Background(
        bench
            .minvram_command(&format!("find --out out --resume --jobs 1 {command}"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    bench.pid_in("pid");
    drop(minvram);
    assert_eq!(
        [bench.column("minimum_mib"), bench.column("repeats")],
        [["528", "530"], ["3", "1"]]
    );
}

#[test]
fn a_folder_with_no_trials_can_be_resumed_anywhere() {
    let (bench, find) = (
        Bench::new(),
        "minvram find --out out --resume --shard 1/1 --repeats 1 -- workload context",
    );
    bench.shell(&format!("FAKE_GPU_COUNT=0 {find}")).expect(125, "no GPU");
    bench.shell(find).expect(0, "");
    assert_eq!(bench.summary().mib("minimum"), 526);
}

#[test]
#[cfg_attr(not(feature = "models"), ignore = "needs the built-in models")]
fn only_a_command_that_can_resume_suggests_it() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    bench.write("s.toml", "resume = false\n[[workload]]\ncommand = ['workload', 'context']");
    bench.minvram("find s.toml --out out").expect(2, "or add --resume");
    for line in ["demo --out out", "check --out out --budget 1GiB -- workload context"] {
        assert!(
            !bench.minvram(line).expect(2, "already holds results").stderr.contains("--resume"),
            "{line}"
        );
    }
}

#[test]
fn a_refusal_to_resume_names_what_differs_and_no_value_is_stored() {
    let bench = Bench::new().with("SECRET", "hunter2");
    bench.write("job.sh", "workload context alloc:300; date +%N >\"$2\"");
    bench.write("sizes.txt", "300");
    bench.write("result.txt", "from an earlier run");
    bench.write("elsewhere/job.sh", "");
    let find = "minvram find --repeats 1 --resume --out \"$TMPDIR/out\"";
    let job = "-- sh -c 'sh job.sh --sizes=sizes.txt result.txt'";
    bench.shell(&format!("{find} {job}")).expect(0, "");
    assert!(!bench.read("out/resume.jsonl").contains("hunter2"));
    bench.shell(&format!("touch job.sh; SSH_TTY=1 SLURM_JOB_ID=2 {find} {job}")).expect(0, "");
    let changes = [
        ("cd elsewhere;", "", "had another working folder"),
        ("", "--step 4MiB", "had another --step"),
        ("SECRET=other BATCH=8", "", "variables: BATCH, SECRET changed"),
        ("echo 400 >sizes.txt;", "", "before sizes.txt changed"),
        ("echo >>job.sh;", "", "before job.sh, sizes.txt changed"),
    ];
    for (change, flags, cause) in changes {
        bench.shell(&format!("{change} {find} {flags} {job}")).expect(2, cause);
    }
}

#[test]
fn a_verification_that_finds_the_card_busy_keeps_the_answer() {
    for cases in ["--param n=300", "--param n=300,400"] {
        let (bench, job) =
            (Bench::new(), format!("--repeats 1 {cases} -- workload context alloc:{{n}}"));
        bench.find(&job);
        let before = bench.read("out/summary.csv");
        let _neighbour = bench.neighbour("context");
        let line = format!("find --out out --resume --verify {job}");
        bench.minvram(&line).expect(125, "keeps the earlier answer");
        assert_eq!(bench.read("out/summary.csv"), before);
    }
}

#[test]
fn a_verification_that_finds_the_card_busy_keeps_the_answer_of_fit() {
    let (bench, job) = (Bench::new(), "--cap 2GiB --param n=1..4000 -- workload context alloc:{n}");
    bench.minvram(&format!("fit --out out {job}")).expect(0, "");
    let before = bench.read("out/fit.csv");
    let _neighbour = bench.neighbour("context");
    let line = format!("fit --out out --resume --verify {job}");
    bench.minvram(&line).expect(125, "keeps the earlier answer");
    assert_eq!(bench.read("out/fit.csv"), before);
}

#[test]
fn a_run_that_was_killed_just_after_its_first_recording_goes_on() {
    let (bench, job) = (Bench::new(), "--repeats 1 -- workload context");
    bench.find(job);
    for name in ["resume.jsonl", "trials.csv"] {
        let first_line = bench.read(&format!("out/{name}")).lines().next().unwrap().to_owned();
        bench.write(&format!("cut/{name}"), first_line + "\n");
    }
    bench.shell("mkdir cut/logs && cp out/logs/trial-001.events.gz cut/logs").expect(0, "");
    bench.minvram(&format!("find --resume --out cut {job}")).expect(0, "");
    assert_eq!(bench.rows("cut/summary.csv")[0].mib("minimum"), CONTEXT);
}
