//! `estimate` with a shell script in place of Python. `tests/estimate/` has it on the real PyTorch.

use crate::bench::Bench;

const BEGIN: &str = r#"{"begin":{"pytorch":"2.11.0","allocator":""}}"#;
const END: &str = r#"{"end":null}"#;

/// The command line of an estimate whose one process takes these `steps`.
fn with_steps(bench: &Bench, steps: &[String]) -> &'static str {
    std::fs::write(bench.path("steps"), steps.join("\n")).unwrap();
    r#"estimate --allow-writes --out out -- sh -c 'cp steps "$MINVRAM_DIR/.minvram/steps/1"'"#
}

fn make(kind: &str, number: u64, mib: u64) -> String {
    format!(r#"{{"{kind}":[{number},{},0,0,0]}}"#, mib << 20)
}

#[test]
fn the_minimum_leaves_out_a_cache_and_a_workspace_that_is_optional() {
    let bench = Bench::new();
    let free = |number| format!(r#"{{"free":{number}}}"#);
    let steps = [
        BEGIN.into(),
        make("make", 1, 100),
        free(1),
        make("make", 2, 400),
        make("make_if_there_is_room", 3, 1000),
        free(3),
        END.into(),
    ];
    bench.minvram(with_steps(&bench, &steps)).expect(0, "");
    let row = bench.rows("out/summary.csv").remove(0);
    // An H100's context is 524 MiB. The cap to ask for adds the margin, and 15% of the tensor.
    assert_eq!(row.cells("method minimum_mib peak_mib recommended_mib"), "estimate 924 2024 1184");
}

#[test]
fn steps_that_are_cut_short_or_damaged_give_no_number() {
    let cases = [
        (vec![BEGIN.into(), make("make", 1, 100)], "did not run to its end"),
        (vec![BEGIN.into(), r#"{"make":[1,"#.into()], "a step is damaged"),
        (vec![BEGIN.into(), r#"{"free":7}"#.into(), END.into()], "out of order"),
        (vec![BEGIN.into(), make("make", 1, 1 << 40), END.into()], "more than 16 TiB"),
        (vec![END.into()], "put a tensor of PyTorch's on the GPU"),
    ];
    for (steps, cause) in cases {
        let bench = Bench::new();
        bench.minvram(with_steps(&bench, &steps)).expect(125, cause);
        assert_eq!(bench.rows("out/summary.csv")[0].text("minimum_mib"), "");
    }
}

#[test]
fn what_only_a_real_run_can_show_is_refused_before_anything_runs() {
    let bench = Bench::new();
    for (options, cause) in [
        ("--ready-url http://127.0.0.1:1/", "a server cannot be estimated"),
        ("--verify", "--verify needs a GPU"),
        ("--max-slowdown 2", "nothing of speed"),
    ] {
        bench
            .minvram(&format!("check --estimate --budget 1GiB {options} -- true"))
            .expect(2, cause);
    }
    bench.minvram("estimate --resume --out out -- true").expect(2, "never resumes");
    bench.minvram("find --method estimate -- true").expect(2, "invalid value");
    bench.minvram("explain --estimate --try -- true").expect(2, "cannot be used with");
    bench.minvram("estimate --allow-writes --timeout 1s -- sleep 100").expect(125, "timed out");
}
