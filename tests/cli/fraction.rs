//! A framework's own limit.

use crate::bench::{Bench, CONTEXT};

/// Each turns one framework's variable into the fake workload's own limit.
const FRAMEWORKS: [&str; 3] = [
    r#"echo "$PYTORCH_CUDA_ALLOC_CONF" | awk -F'per_process_memory_fraction:' '{ print ($2 ? int($2 * 8192) : 8192) }'"#,
    r#"awk "BEGIN { print int(${XLA_PYTHON_CLIENT_MEM_FRACTION:-0.75} * 8192) }""#,
    "echo $((${CUPY_GPU_MEMORY_LIMIT:-8589934592} >> 20))",
];

#[test]
fn each_frameworks_lowest_fraction_is_found_with_what_the_process_held() {
    for limit in FRAMEWORKS {
        let bench = Bench::new();
        bench.write(
            "app.sh",
            format!("FAKE_LIMIT_MIB=$({limit}) exec workload context launch:100 limited:206"),
        );
        let answer = bench
            .minvram("find --out out --repeats 1 --method fraction -- sh app.sh")
            .expect(0, "")
            .stdout;
        let summary = bench.summary();
        assert_eq!(
            ["framework", "minimum", "recommended"].map(|name| summary.mib(name)),
            [206, CONTEXT + 306, CONTEXT + 506]
        );
        assert_eq!(
            ["framework_fraction", "method", "warnings"].map(|name| summary.text(name)),
            ["0.025147", "fraction", ""]
        );
        assert!(answer.contains("Limit        206 MiB  the fraction 0.025147"), "{answer}");
        bench.minvram("run --method fraction --cap 204MiB -- sh app.sh").expect(1, "does not fit");
    }
}

#[test]
fn the_users_other_allocator_settings_are_kept() {
    let show = "run --method fraction --cap 2GiB -- sh -c 'workload context; env | grep -e \
                ALLOC_CONF -e MEM_FRACTION | sort'";
    let bench = Bench::new()
        .with(
            "PYTORCH_ALLOC_CONF",
            "roundup_power2_divisions:[256:1,>:4], per_process_memory_fraction:0.9,backend:native",
        )
        .with("XLA_CLIENT_MEM_FRACTION", "0.9");
    assert_eq!(
        bench.minvram(show).expect(0, "").stdout,
        "PYTORCH_ALLOC_CONF=roundup_power2_divisions:[256:1,>:4],backend:native,\
         per_process_memory_fraction:0.25\nXLA_CLIENT_MEM_FRACTION=0.25\n"
    );
}

#[test]
fn placeholders_carry_the_limit_to_anything_else() {
    let bench = Bench::new();
    let line = "run --method fraction --cap 2GiB -- sh -c 'workload context; echo {fraction} \
                {cap_mib} {cap_bytes} $CUPY_GPU_MEMORY_LIMIT'";
    assert_eq!(bench.minvram(line).expect(0, "").stdout, "0.25 2048 2147483648\n");
    bench.write(
        "s.toml",
        "[[workload]]\ncommand = ['workload', 'context', 'limited:300']\nenv = { FAKE_LIMIT_MIB = \
         '{cap_mib}' }",
    );
    bench.minvram("find s.toml").expect(2, "filled only by the fraction method");
    assert_eq!(bench.find("--method fraction --repeats 1 s.toml").mib("framework"), 300);
    assert_eq!(
        bench.minvram("run --cap 1GiB -- workload context say:{fraction}").stdout,
        "{fraction}\n"
    );
}

#[test]
fn a_limit_with_no_effect_is_an_error() {
    let bench = Bench::new();
    bench.refuses(
        "--method fraction -- workload context alloc:100",
        125,
        "the limit has no effect",
    );
    assert_eq!((bench.summary().text("status"), bench.trials().len()), ("cap_not_applied", 2));
    Bench::new().refuses(
        "--method fraction -- workload context 'in-turn:sync|exit:1|sync'",
        125,
        "no effect",
    );
    bench
        .minvram("run --method fraction --cap 2MiB -- workload context alloc:3000")
        .expect(125, "no effect");
}

#[test]
fn a_program_that_takes_its_whole_limit_is_measured_on_any_card() {
    for (max, neighbours) in [("", "sync"), ("--max 4GiB", "sync"), ("", "alloc:3000")] {
        let bench = Bench::new();
        let _neighbour = bench.neighbour(&format!("context {neighbours}"));
        let command = "sh -c 'workload context alloc:{cap_mib} sizes && test {cap_mib} -ge 300'";
        let summary =
            bench.find(&format!("--method fraction --repeats 1 --step 100MiB {max} -- {command}"));
        assert_eq!([summary.mib("framework"), summary.mib("minimum")], [300, CONTEXT + 300]);
        // A fraction is of the real card, even under --max.
        assert!(
            std::fs::read_to_string(bench.path("out/logs/trial-001.log"))
                .unwrap()
                .contains("total 8192")
        );
    }
}

#[test]
fn a_full_card_does_not_pass_for_the_limits_effect() {
    let bench = Bench::new();
    // A stranger fills the card during each try with the lowest limit.
    bench.write(
        "app.sh",
        "echo >> runs; case $(wc -l < runs) in 2|3|4) touch card/stranger;; esac
         workload context alloc:2000; code=$?; rm -f card/stranger; exit $code",
    );
    bench.refuses(
        "--method fraction --jobs 1 --repeats 1 -- sh app.sh",
        125,
        "the driver itself refused",
    );
}
