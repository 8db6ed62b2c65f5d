//! `--shard`, the Slurm script, and reading the shards' folders back.

use crate::bench::{Bench, CONTEXT};
use std::collections::BTreeSet;
use std::fs;

fn shard(bench: &Bench, shard: &str, sizes: impl Iterator<Item = u32>) -> BTreeSet<String> {
    let sizes = sizes.map(|size| size.to_string()).collect::<Vec<_>>().join(",");
    let listing = bench
        .minvram(&format!("find --list --shard {shard} --param n={sizes} -- x {{n}}"))
        .expect(0, "");
    listing.stdout.lines().map(String::from).collect()
}

#[test]
fn shards_cover_each_case_once_and_an_edit_moves_no_other() {
    let bench = Bench::new();
    let shares = ["1/4", "2/4", "3/4", "4/4"].map(|share| shard(&bench, share, 0..1000));
    assert_eq!(shares.iter().map(BTreeSet::len).sum::<usize>(), 1000);
    assert_eq!(BTreeSet::from_iter(shares.iter().flatten()).len(), 1000);
    assert!(shares.iter().all(|share| (200..300).contains(&share.len())));
    assert!(shard(&bench, "2/4", (7..1000).rev().step_by(3)).is_subset(&shares[1]));
}

/// Machines with different versions must agree.
#[test]
fn the_shares_never_change() {
    assert_eq!(Vec::from_iter(shard(&Bench::new(), "1/3", 0..10)), ["x[n=1]", "x[n=3]", "x[n=6]"]);
}

#[test]
fn a_bad_shard_is_refused() {
    for share in ["0/4", "5/4", "1/0", "3", "a/b"] {
        Bench::new().refuses(&format!("--shard {share} -- workload context"), 2, "K from 1 to N");
    }
}

#[test]
fn the_slurm_scripts_shards_read_back_as_one_run() {
    let bench = Bench::new();
    bench.write("slurm.sh", include_str!("../../scenarios/slurm.sh"));
    bench.write(
        "s.toml",
        "[[workload]]\nname = '=x'\ncommand = ['workload', 'context', 'alloc:{n}']\nparams.n = \
         [100, 8, 32]",
    );
    let task = |number: u32, lowest: u32| {
        let array = format!(
            "SLURM_ARRAY_TASK_MIN={lowest} SLURM_ARRAY_TASK_MAX=4 SLURM_ARRAY_TASK_COUNT={}",
            5 - lowest
        );
        bench.shell(&format!(
            "SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID={number} {array} sh slurm.sh s.toml \
             --repeats 1"
        ))
    };
    task(1, 0).expect(2, "must be 1-N");
    // Three cases leave at least one of four shards empty.
    for number in 1..=4 {
        task(number, 1).expect(0, "");
    }
    let rows = bench.shell("minvram report --json results/slurm-7/*").expect(0, "").stdout;
    let rows: Vec<serde_json::Value> = serde_json::from_str(&rows).unwrap();
    let answers: Vec<_> = rows
        .iter()
        .map(|row| (row["case"].as_str().unwrap(), row["minimum_mib"].as_u64().unwrap() - CONTEXT))
        .collect();
    assert_eq!(answers, [("=x[n=8]", 8), ("=x[n=32]", 32), ("=x[n=100]", 100)]);
    assert_eq!(bench.shell("minvram report results/slurm-7/*").stdout.lines().count(), 4);
}

#[test]
fn a_shard_that_can_run_nothing_still_writes_its_rows() {
    let bench = Bench::new().with("CUDA_VISIBLE_DEVICES", "");
    bench
        .minvram("find --out out --shard 1/1 --param n=2,4 -- workload alloc:{n}")
        .expect(125, "no GPU");
    assert_eq!(bench.column("status"), ["error", "error"]);
}

#[test]
fn such_a_shard_writes_and_prints_its_rows_even_if_it_cannot_be_resumed() {
    let bench = Bench::new().with("CUDA_VISIBLE_DEVICES", "");
    bench.write("s.toml", "resume = false\n[[workload]]\ncommand = ['workload']\n");
    let finished = bench.minvram("find s.toml --out out --shard 1/1 --json").expect(125, "no GPU");
    assert!(finished.stdout.contains("\"error\""));
    assert_eq!(bench.column("status"), ["error"]);
}

#[test]
fn an_unfinished_shard_does_not_hide_the_others() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    bench.write("running/trials.csv", "");
    assert!(
        bench
            .minvram("report running out")
            .expect(0, "running has finished no case")
            .stdout
            .contains("526")
    );
}

#[test]
fn report_names_what_it_cannot_read() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context");
    let summary = fs::read_to_string(bench.path("out/summary.csv")).unwrap();
    bench.write("saved/summary.csv", format!("\u{feff}{}", summary.replace('\n', "\r\n")));
    assert_eq!(
        bench.minvram("report saved").expect(0, "").stdout,
        bench.minvram("report out").stdout
    );
    bench.write("newer/summary.csv", summary.replace("\n1,", "\n2,"));
    bench.minvram("report out newer").expect(2, "newer/summary.csv:2: this is format 2");
    bench.write("edited/summary.csv", summary.replace(",526,", ",lots,"));
    bench.minvram("report edited").expect(2, "edited/summary.csv:2: minimum_mib: ");
    bench.minvram("report out card").expect(2, "card has no summary.csv");
}

#[test]
fn a_shard_that_is_left_out_and_a_run_that_was_killed_are_named() {
    let bench = Bench::new();
    let job = "--repeats 1 --param n=100,200,300,400,500,600 -- workload context alloc:{n}";
    for shard in 1..=3 {
        bench.minvram(&format!("find --out s{shard} --shard {shard}/3 {job}")).expect(0, "");
    }
    let script = "workload context; test {n} = 1 || kill -9 $(cut -d\\  -f4 /proc/$PPID/stat)";
    bench.minvram(&format!("find --out killed --param n=1,2 -- sh -c '{script}'"));
    for command in ["report", "report --markdown /dev/stdout", "plan", "plan --emit ray"] {
        let output = |folders| bench.shell(&format!("minvram {command} {folders} 2>&1")).stdout;
        assert!(!output("s1 s2 s3").contains("missing"), "{command}");
        assert!(
            output("s2 s3").contains("4 of its 6 cases: it has rows only from shard 3 of 3"),
            "{command}"
        );
        assert!(output("killed").contains("missing 1 of its 2 cases: it has not"), "{command}");
    }
}
