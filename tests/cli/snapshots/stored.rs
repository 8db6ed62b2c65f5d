//! `plan`, `report` and `compare`, on the stored results.

use super::Transcript;

const CAPACITY: &str = "results/capacity-h100";
const FLEET: &str = "--gpus t4,l4,h100,h100:1g.10gb,rtx4060,2GiB --replicas 12 --price l4=0.80";

#[test]
fn plans() {
    let mut transcript = Transcript::of_stored_results();
    transcript
        .run(&format!("plan {CAPACITY} --case growing_buffers"))
        .run(&format!("plan {CAPACITY} --case late_library --gpus h100"))
        .run(&format!("plan {CAPACITY} {FLEET} --csv plan.csv"))
        .file("plan.csv")
        .run("plan old --gpus l4,1GiB --enforced")
        .run("plan results/real-weights-cpu");
    for kind in ["hami", "mig", "ray", "slurm"] {
        transcript.run(&format!("plan {CAPACITY} --case late_library --emit {kind}"));
    }
    transcript.assert("plan");
}

#[test]
fn tables() {
    Transcript::of_stored_results()
        .run(&format!("report {CAPACITY} results/real-weights-cpu old"))
        .run("report results/puzzles/two-cards-h100 results/puzzles/two-cards-h200")
        .run("report old --json")
        .run("report old --case server --gpus l4")
        .assert("report");
}

#[test]
fn pages() {
    let reports = [
        ("one_case", format!("{CAPACITY} --case late_library --emit ray")),
        ("fleet", format!("{CAPACITY} {FLEET}")),
        ("format_1", "old".into()),
        ("host_memory", "results/real-weights-cpu".into()),
    ];
    for (name, line) in reports {
        Transcript::of_stored_results()
            .run(&format!("report {line} --markdown page.md --html page.html"))
            .file("page.md")
            .file("page.html")
            .assert(&format!("report_{name}"));
    }
}

#[test]
fn comparisons() {
    let cards =
        "results/puzzles/segmentation-fraction-h100 results/puzzles/segmentation-fraction-h200";
    Transcript::of_stored_results()
        .run(&format!("compare {cards}"))
        .run(&format!("compare --json {cards}"))
        .run("compare old old")
        .run(&format!("compare {CAPACITY} results/workloads-h100"))
        .run("compare old results/gguf-h100")
        .assert("compare");
}
