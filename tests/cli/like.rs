//! `--like` on `find`, `explain` and `check`: how much must go for a card, and what could give that.

use crate::bench::{Bench, ROOT};
use crate::loader::built;
use serde_json::Value;

/// What a T4 has, and how much smaller a context is there than on an H200.
const T4: u64 = 14930;
const SMALLER_CONTEXT: u64 = 419;
const MARGIN: u64 = 200;

/// The fake card stays at 8 GiB, so host memory stands in for what these tests take beyond that.
fn as_an_h200(bench: Bench) -> Bench {
    bench.with("FAKE_GPU_NAMES", "NVIDIA H200")
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn find_explain_and_plan_agree_on_what_a_card_lacks() {
    let bench = as_an_h200(built("tensors"));
    let need = 526 + 16000 + MARGIN - SMALLER_CONTEXT;
    let lack = format!("To fit T4, {} MiB must go", need - T4);
    let found = bench.minvram("find --like t4 --repeats 1 --out out -- ./program keep:16000");
    let found = on_one_line(&found.expect(0, "").stdout);
    assert!(found.contains(&lack) && found.contains("measured minimum of 16526"), "{found}");
    assert!(found.contains("at most 16000 Use a smaller batch"), "{found}");
    assert!(found.contains("minvram fit --like t4 --param batch=1..N -- COMMAND {batch}"));
    assert!(bench.minvram("plan --gpus t4 out").stdout.contains(&need.to_string()));
    assert!(bench.minvram("explain --like t4 out").expect(0, "").stdout.contains(&lack));

    let explained = bench.minvram("explain --like t4 -- ./program keep:16000").expect(0, "").stdout;
    assert!(explained.contains(&format!("{lack}, by its predicted minimum")), "{explained}");
    assert!(!explained.contains("measured minimum"), "{explained}");
}

#[test]
fn a_case_that_fits_gets_no_advice_and_a_tight_estimate_no_promise() {
    let bench = as_an_h200(Bench::new());
    let line =
        "find --json --like t4 --repeats 1 --param n=100,14000 -- workload context alloc:{n}";
    let finished = bench.minvram(line).expect(0, "workload[n=100]: It fits T4 with 14523 MiB");
    assert!(finished.stderr.contains("workload[n=14000]: T4 is too close to call"));
    assert!(!finished.stderr.contains("at most"));
    assert_eq!(serde_json::from_str::<Vec<Value>>(&finished.stdout).unwrap().len(), 2);
}

#[test]
fn a_run_that_ran_out_gives_only_a_lower_bound_and_never_fits() {
    let bench = as_an_h200(Bench::new());
    let screen = |mib: u64| {
        let line =
            format!("find --like t4 --max 1GiB --host-memory 0MiB -- workload context alloc:{mib}");
        bench.minvram(&line).expect(125, "at least").stdout
    };
    assert!(screen(900).contains("It is not known whether it fits T4"));
    let lack = 526 + 20000 + MARGIN - SMALLER_CONTEXT - T4;
    assert!(screen(20000).contains(&format!("To fit T4, at least {lack} MiB must go")));
}

#[test]
fn the_changes_for_a_real_training_run_are_ranked_by_their_bounds() {
    let bench = Bench::new();
    let screen = |name, card| {
        let line = format!("explain --like {card} '{ROOT}/tests/fixtures/training/{name}'");
        bench.minvram(&line).expect(0, "").stdout
    };
    insta::assert_snapshot!(screen("own_loop", "4GiB"));
    let generation = screen("gpt2_generate", "1GiB");
    assert!(generation.contains("Quantise the weights"), "{generation}");
    assert!(!generation.contains("checkpointing") && !generation.contains("half precision"));
    assert!(screen("own_loop", "v100-16gb").contains("CUDA 13 has dropped this card"));
}

#[test]
fn a_setting_that_was_tried_has_its_measured_saving_in_place_of_its_bound() {
    let bench = built("tensors").with("CUDA_MODULE_LOADING", "EAGER");
    bench.write(
        "job",
        r#"[ "$CUDA_MODULE_LOADING" = LAZY ] && n=20 || n=300; exec ./program keep:200 library:$n"#,
    );
    let finished = bench.minvram("explain --try --like 1GiB --repeats 1 -- sh job");
    let screen =
        on_one_line(&finished.expect(0, "LOADING=LAZY, the minimum is 746 MiB (-280)").stdout);
    assert!(screen.contains("measured 280 Set CUDA_MODULE_LOADING=LAZY"), "{screen}");
}

#[test]
fn check_takes_the_card_as_a_budget_and_advises_on_a_red_verdict() {
    let bench = as_an_h200(built("tensors"));
    let budget = T4 - MARGIN + SMALLER_CONTEXT;
    let check = |arguments: &str, code| {
        let finished = bench.minvram(&format!("check --json --like t4 --repeats 1 {arguments}"));
        serde_json::from_str::<Value>(&finished.expect(code, "").stdout).unwrap()[0].clone()
    };
    let green = check("-- ./program keep:14622", 0);
    assert_eq!(green["budget_mib"], budget);
    assert!(green["advice"][0].as_str().unwrap().contains("too close to call, with 1 MiB"));

    assert_eq!(check("-- ./program keep:100", 0)["hint"], Value::Null);

    let red = check("--junit red.xml -- ./program keep:14624", 1);
    assert!(red["advice"][0].as_str().unwrap().starts_with("To fit T4, 1 MiB must go"), "{red}");
    assert!(bench.read("red.xml").contains("shorter inputs: at most 14624 MiB"));

    let over_its_own = check("--budget 1GiB -- ./program keep:600", 1);
    assert_eq!(
        (&over_its_own["budget_mib"], &over_its_own["advice"]),
        (&1024.into(), &Value::Array(Vec::new()))
    );

    // Two contexts are twice as much smaller there.
    let two = check("-- ./program worker:2 keep:14400", 0);
    assert_eq!(two["budget_mib"], budget + SMALLER_CONTEXT);
}

#[test]
fn a_wrong_card_is_refused_before_any_trial() {
    let bench = Bench::new();
    for command in ["find", "explain", "check"] {
        bench.minvram(&format!("{command} --like l5 --out out -- workload")).expect(2, "l5");
        bench.minvram(&format!("{command} --catalogue a.csv -- workload")).expect(2, "--like");
    }
    assert!(!bench.path("out").exists());
}
