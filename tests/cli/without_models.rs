//! A build with `--no-default-features`.

use crate::bench::Bench;

#[test]
fn whatever_needs_a_built_in_model_says_that_this_build_has_none() {
    let bench = Bench::new();
    bench.write("s.toml", "[[workload]]\nmodel = \"resnet18\"\n");
    let lines = [
        "find --model resnet18",
        "find --model resnet18 --device cpu",
        "find s.toml --list",
        "run --cap 1GiB --model resnet18",
        "check --budget 1GiB s.toml",
        "models",
        "demo",
    ];
    for line in lines {
        assert_eq!(bench.minvram(line).expect(2, "this build has no built-in models").stdout, "");
    }
    assert!(!bench.path("results").exists());
}
