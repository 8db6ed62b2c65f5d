//! What `minvram plan` makes of a card's processor, and whether its lines hold a scheduler to it.

use crate::bench::{Bench, ROOT};
use crate::plan::{cells, laptop, printed};

const ON_T4: &str = "gpu_name=Tesla T4|gpu_total_mib=14930|context_mib=105";
/// A script whose two processes have a context at the same time.
const TWO_PROCESSES: &str = "workload context write-pid:a$$ await:b$$ &
    workload context await:a$$ write-pid:b$$; wait";

/// The text in `printed` between `start` and the next comma or space.
fn after<'a>(printed: &'a str, start: &str) -> &'a str {
    printed.split_once(start).unwrap().1.split([',', ' ']).next().unwrap()
}

#[test]
fn a_card_that_the_measured_cuda_has_dropped_is_never_advised() {
    let advised = [(11, "Tesla K80"), (12, "Tesla T4"), (13, "Tesla T4")];
    for (cuda, card) in advised {
        let bench = laptop(&[("a", 900, 900, &format!("libraries=libcudart.so.{cuda}"))]);
        let text = printed(&bench, "r --gpus k80,v100-16gb,t4");
        assert!(text.contains(&format!("fits: {card}")), "{text}");
        let note = cells(&bench, "r --gpus v100-16gb", "verdict note").remove(0);
        assert_eq!(note == "does_not_fit CUDA 13 has dropped this card", cuda == 13, "{note}");
    }
    let bench = laptop(&[("a", 900, 900, "libraries=libcublas.so.13")]);
    assert!(printed(&bench, "r --gpus k80").contains("its compute capability, 3.7"));
    bench.minvram("plan r --gpus k80 --emit ray").expect(1, "");

    let cards = "name,cuda_total_mib,compute_capability,sms\nP40,22900,6.1,30\nK80,11000,,\n";
    bench.write("cards.csv", cards);
    let verdicts = cells(&bench, "r --catalogue cards.csv --gpus p40,k80", "verdict");
    assert_eq!(verdicts, ["does_not_fit"; 2]);
}

#[test]
fn an_old_or_unknown_card_is_in_doubt_where_nothing_shows_that_cuda_runs_on_it() {
    let bench = laptop(&[("a", 900, 900, "")]);
    assert_eq!(cells(&bench, "r --gpus k80,t4", "verdict"), ["too_close_to_call", "fits"]);
    let services = printed(&bench, &format!("'{ROOT}/results/services-h100' --gpus k80,t4"));
    assert!(services.split('.').next().unwrap().contains("T4"), "{services}");
    bench.write("cards.csv", "name,cuda_total_mib\nP100,16000\n");
    assert!(printed(&bench, "r --catalogue cards.csv").contains("no compute_capability and sms"));
}

#[test]
fn like_warns_of_a_card_that_the_programs_cuda_has_dropped() {
    let bench = Bench::new();
    bench.write("cards.csv", "name,cuda_total_mib,compute_capability,sms\nOld,4000,6.1,30\n");
    bench.shell("cc -shared -o libcudart.so.13 -x c /dev/null").expect(0, "");
    bench.write("job", "LD_PRELOAD=$LD_PRELOAD:./libcudart.so.13 exec workload context launch");
    for command in ["run", "run --copies 2", "run --together", "fit --param n=1..2"] {
        let job = if command.starts_with("fit") { "sh job {n}" } else { "sh job" };
        let line = format!("{command} --like old --catalogue cards.csv -- {job}");
        let finished = bench.minvram(&line).expect(0, "");
        assert!((finished.stdout + &finished.stderr).contains("uses CUDA 13"), "{command}");
    }
}

#[test]
fn fit_and_a_run_together_are_carried_over_with_the_context_of_each_process() {
    let bench = Bench::new().with("FAKE_GPU_NAMES", "Tesla T4");
    bench.write("cards.csv", "name,cuda_total_mib,compute_capability,sms\nBig,4000,9.0,132\n");
    bench.write("job", TWO_PROCESSES);
    bench.minvram("fit --out fitted --cap 3500MiB --param n=1..2 -- sh job {n}").expect(0, "");
    bench.minvram("run --together --out together --cap 3500MiB -- sh job").expect(0, "");
    let big = "--catalogue cards.csv --gpus big";
    assert!(printed(&bench, &format!("fitted {big}")).contains("--cap 3162MiB"));
    assert_eq!(cells(&bench, &format!("together {big}"), "context_change_mib"), ["838"]);
}

#[test]
fn the_answer_of_fit_bounds_no_dropped_card() {
    let bench = Bench::new();
    let fit = "fit --repeats 1 --out out --cap 1GiB --param n=1..2 -- workload context alloc:{n}";
    bench.minvram(fit).expect(0, "");
    bench
        .write("out/fit.csv", bench.read("out/fit.csv").replace("libcuda.so.1", "libcudart.so.13"));
    assert_eq!(
        cells(&bench, "out --gpus k80,t4", "verdict largest_at_least"),
        ["does_not_fit ", "fits 2"]
    );
}

#[test]
fn each_process_is_charged_the_context_of_the_card_that_is_planned_for() {
    let columns = "need_mib context_change_mib basis";
    let from_h100 = laptop(&[("one", 2000, 2000, ""), ("three", 2000, 2000, "context_mib=1578")]);
    assert_eq!(
        cells(&from_h100, "r --gpus t4", columns),
        ["1781 -419 carried_over", "943 -1257 carried_over"]
    );
    assert!(printed(&from_h100, "r --gpus t4").contains("the different size of a CUDA context"));
    let from_t4 = laptop(&[("a", 2000, 2000, ON_T4)]);
    assert_eq!(
        cells(&from_t4, "r --gpus h100,t4", columns),
        ["2619 419 carried_over", "2200 0 measured"]
    );
}

#[test]
fn a_search_counts_the_processes_and_nothing_is_taken_off_for_an_unknown_card() {
    let search = |card: &str| {
        let bench = Bench::new().with("FAKE_GPU_NAMES", card);
        bench.write("job", TWO_PROCESSES);
        assert_eq!(bench.find("--repeats 1 -- sh job").text("processes"), "2");
        cells(&bench, "out --gpus t4,b200", "context_change_mib")
    };
    assert_eq!(search("NVIDIA L4"), ["-176", "782"]);
    assert_eq!(search("Unheard Of"), ["0", "116"]);
}

#[test]
fn like_runs_with_this_cards_context_and_says_what_the_others_would_change() {
    let bench = Bench::new().with("FAKE_GPU_NAMES", "NVIDIA H100 80GB HBM3");
    (bench.minvram("run --like rtx4060 -- workload context"))
        .expect(0, "a context is an estimated 427 MiB smaller")
        .expect(0, "peak 526 MiB");
}

#[test]
fn a_nominal_size_does_not_enlarge_a_known_card() {
    let bench = laptop(&[("a", 900, 900, "")]);
    let sizes =
        [("24576,", "22518"), ("24000,", "22518"), (",24576", "22518"), (",22600", "22600")];
    for (row, usable) in sizes {
        bench.write("cards.csv", format!("name,smi_total_mib,cuda_total_mib,price\nL4,{row},2\n"));
        let planned = cells(&bench, "r --gpus l4 --catalogue cards.csv", "usable_mib cost");
        assert_eq!(planned, [format!("{usable} 2.0")], "{row}");
    }
}

#[test]
fn hami_and_ray_admit_as_many_replicas_as_the_plan_and_no_more() {
    const NVML_TOTAL: u64 = 81_559;
    // The first three are just too large for one more, and Ray cuts 0.3334 down to a third.
    for need in [27_027, 20_300, 40_600, 9000, 20_000] {
        let bench = laptop(&[("a", need - 200, need - 200, "")]);
        let planned: u64 = cells(&bench, "r --gpus h100", "replicas_per_gpu")[0].parse().unwrap();
        let hami = printed(&bench, "r --gpus h100 --emit hami");
        let asked: u64 = after(&hami, "gpumem: ").parse().unwrap();
        assert!(asked >= need && NVML_TOTAL / asked == planned, "{hami}");
        let ray = printed(&bench, "r --gpus h100 --emit ray");
        let fraction: f64 = after(&ray, "num_gpus=").parse().unwrap();
        assert_eq!(10_000 / (fraction * 10_000.0) as u64, planned, "{ray}");
    }
}
