use crate::bench::Bench;

#[test]
fn a_healthy_machine_passes_every_check() {
    let report = Bench::new().minvram("doctor").expect(0, "").stdout;
    assert!(report.lines().all(|line| line.starts_with("ok ")), "{report}");
    for finding in
        ["Fake GPU, 8192 MiB", "passed at 590 and failed at 588", "takes 8.0 MiB", "ballast"]
    {
        assert!(report.contains(finding), "{report}");
    }
}

#[test]
fn ballast_is_skipped_on_a_shared_card() {
    let bench = Bench::new();
    let _neighbour = bench.neighbour("context");
    assert!(bench.minvram("doctor").expect(0, "").stdout.contains("skipped"));
}

#[test]
fn a_machine_that_cannot_measure_fails() {
    let finished =
        Bench::new().with("FAKE_GPU_NO_FIGURES", "3").minvram("doctor").expect(125, "intercept");
    assert!(finished.stdout.contains("FAILED") && finished.stdout.contains("no memory figure"));
    Bench::new().with("FAKE_GPU_COUNT", "0").minvram("doctor").expect(125, "no GPU");
}
