//! `minvram plan`.

use crate::bench::Bench;
use crate::rows::{ON_L4, REAL, failed, results};

const MAIN: &str = "gpu usable_mib need_mib replicas_per_gpu gpus_needed basis verdict";
/// How much smaller an L4's context is than an H100's.
const LESS_ON_L4: u64 = 331;

/// Plans on a machine with no GPU.
pub fn laptop(rows: &[(&str, u64, u64, &str)]) -> Bench {
    let bench = Bench::new().with("LD_LIBRARY_PATH", "");
    results(&bench, "r", rows);
    bench
}

#[track_caller]
pub fn cells(bench: &Bench, line: &str, columns: &str) -> Vec<String> {
    bench.plan(line).iter().map(|row| row.cells(columns)).collect()
}

#[track_caller]
pub fn printed(bench: &Bench, line: &str) -> String {
    bench
        .minvram(&format!("plan {line}"))
        .expect(0, "")
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn replicas_are_counted_in_usable_memory() {
    let line = format!(
        "'{REAL}' --case resnet50[batch=1] --gpus l4,H100,5GiB --replicas 41 --price l4=0.80"
    );
    assert_eq!(
        cells(&Bench::new(), &line, &format!("{MAIN} cost")),
        [
            "l4 22518 769 29 2 carried_over fits 1.6",
            "h100 81079 1100 73 1 measured fits ",
            "5GiB 5120 1100 4 11 measured fits "
        ]
    );
}

#[test]
fn a_cache_counts_unless_the_replica_is_alone_or_held_to_its_cap() {
    let (bench, line) =
        (Bench::new(), format!("'{REAL}' --case growing_buffers --gpus l4,t4,4GiB --replicas 12"));
    let columns =
        "need_mib replicas_per_gpu gpus_needed shared_replicas_per_gpu enforced_replicas_per_gpu";
    assert_eq!(cells(&bench, &line, columns), ["9191 2 6 2 14", "1423 1 12 1 10", "1842 1 12 1 2"]);
    assert_eq!(
        cells(&bench, &format!("{line} --enforced"), columns),
        ["1511 14 1 2 14", "1423 10 2 1 10", "1842 2 6 1 2"]
    );
}

#[test]
fn an_estimate_with_under_a_gibibyte_to_spare_is_too_close_to_call() {
    let sizes = [21_294, 21_295, 22_318, 22_319].map(|mib| mib + LESS_ON_L4);
    let bench =
        laptop(&[0, 1, 2, 3].map(|at| (["a", "b", "c", "d"][at], sizes[at], sizes[at], "")));
    let verdicts =
        ["fits 1 1", "too_close_to_call 1 1", "too_close_to_call 1 1", "does_not_fit 0 "];
    assert_eq!(cells(&bench, "r --gpus l4", "verdict replicas_per_gpu gpus_needed"), verdicts);
    assert!(printed(&bench, "r --case b").contains("The smallest card that fits: NVIDIA A10G"));
    results(&bench, "l4", &[("c", 22_318, 22_318, ON_L4)]);
    assert_eq!(cells(&bench, "r l4 --gpus l4 --case c", "basis verdict"), ["measured fits"]);
}

#[test]
fn a_tight_count_is_marked_and_has_a_cautious_one() {
    let bench = laptop(&[("a", 900, 900, "")]);
    assert_eq!(
        cells(&bench, "r --gpus l4,h100", "spare_mib cautious_replicas_per_gpu"),
        ["217 12", "779 "]
    );
    assert!(printed(&bench, "r --gpus l4").contains("L4 22518 769 29 (tight) 1 estimated"));
}

#[test]
fn the_target_cards_own_measurement_is_preferred_and_else_the_highest() {
    let bench = laptop(&[("a", 2000, 2000, ""), ("b", 9000, 9000, "")]);
    results(
        &bench,
        "l4",
        &[
            ("a", 1500, 1500, ON_L4),
            ("b", 1000, 1000, &format!("{}|{ON_L4}", failed("does_not_fit"))),
        ],
    );
    results(
        &bench,
        "a100",
        &[("a", 2400, 2400, "gpu_name=NVIDIA A100-SXM4-80GB|gpu_total_mib=81038")],
    );
    assert_eq!(
        cells(&bench, "r l4 a100 --gpus l4,t4,a100-80gb --case a", "usable_mib need_mib basis"),
        ["22518 1700 measured", "14930 2271 carried_over", "81038 2600 measured"]
    );
    assert_eq!(
        cells(&bench, "r l4 --gpus l4 --case b", "basis verdict"),
        ["measured does_not_fit"]
    );
}

#[test]
fn running_out_of_memory_rules_out_every_card_with_no_more() {
    let bench = laptop(&[("a", 2000, 2000, "")]);
    results(&bench, "failed", &[("a", 900, 900, &format!("{}|{ON_L4}", failed("does_not_fit")))]);
    let verdicts = ["carried_over does_not_fit", "measured does_not_fit", "carried_over fits"];
    assert_eq!(cells(&bench, "r failed --gpus t4,l4,l40s", "basis verdict"), verdicts);
    results(&bench, "passed", &[("a", 2000, 2000, ON_L4)]);
    assert_eq!(
        cells(&bench, "passed failed --gpus l4", "verdict note"),
        ["too_close_to_call another run did not fit this card"]
    );

    let held_down = Bench::new();
    held_down
        .minvram(
            "find --out out --repeats 1 --host-memory 0MiB --max 1GiB --param n=100,800 -- workload context \
             alloc:{n} launch",
        )
        .expect(125, "");
    assert_eq!(
        cells(&held_down, "out --gpus fake-gpu,1000MiB", "verdict")[2..],
        ["not_measured", "does_not_fit"]
    );
}

#[test]
fn a_size_is_measured_only_within_the_card_and_a_smaller_namesake_is_a_card_of_its_own() {
    let bench = laptop(&[("a", 5000, 5000, "gpu_name=NVIDIA GeForce RTX 3060|gpu_total_mib=7900")]);
    assert_eq!(cells(&bench, "r --gpus 7GiB,80GiB", "basis"), ["measured", "carried_over"]);
    assert_eq!(cells(&bench, "r", "gpu replicas_per_gpu basis")[0], "rtx3060-7900mib 1 measured");
    bench.minvram("plan r --gpus 7GiB --emit ray").expect(2, "whole card");
}

#[test]
fn what_ballast_found_on_top_is_added_to_both_needs() {
    let bench = laptop(&[("a", 1000, 4000, "warnings=ballast_disagrees|ballast_minimum_mib=1500")]);
    assert_eq!(cells(&bench, "r --gpus h100", "enforced_need_mib shared_need_mib"), ["1700 4700"]);
}

#[test]
fn a_slice_holds_one_replica_and_its_size_is_a_labelled_allowance() {
    let bench = laptop(&[("a", 900, 900, ""), ("b", 9800, 9800, "")]);
    let line = "r --gpus h100:1g.10gb --replicas 8 --price h100=2";
    assert_eq!(
        cells(&bench, line, &format!("{MAIN} usable_from cost")),
        [
            "h100:1g.10gb 9728 1100 7 2 carried_over fits allowance 4.0",
            "h100:1g.10gb 9728 10000 0  carried_over does_not_fit allowance "
        ]
    );
    assert!(printed(&bench, line).contains("less an allowance"));
    assert_eq!(
        [bench.plan("r --case a --gpus h100-mig").len(), bench.plan("r --case a --gpus all").len()],
        [6, 74]
    );
}

#[test]
fn a_peak_that_says_too_little_is_not_packed_by() {
    let bench = laptop(&[
        ("capped", 900, 2000, "warnings=peak_capped"),
        ("jax", 1728, 61_436, "warnings=adapted"),
    ]);
    assert_eq!(
        cells(&bench, "r --gpus h200", "replicas_per_gpu enforced_replicas_per_gpu"),
        ["1 130", "1 74"]
    );
    assert!(printed(&bench, "r").contains("Warning for jax: the workload sizes"));
}

#[test]
fn a_replica_on_two_gpus_takes_two_cards() {
    let bench = laptop(&[("a", 900, 900, ""), ("a", 9000, 9000, "gpu_index=1")]);
    let counts = cells(
        &bench,
        "r --gpus l4,h100:1g.20gb --replicas 3",
        "need_mib replicas_per_gpu gpus_needed verdict",
    );
    assert_eq!(counts, ["8869 2 4 fits", "9200 0  does_not_fit"]);
    assert!(printed(&bench, "r --emit ray").contains("num_gpus=2"));
}

#[test]
fn what_was_not_measured_on_a_gpu_is_never_planned() {
    let on_cpu = "device=cpu|method=heap|gpu_name=|gpu_total_mib=";
    let bench = laptop(&[("host", 700, 700, on_cpu)]);
    bench.minvram("plan r").expect(2, "CPU results are host memory");
    bench.minvram("report r --html r.html --gpus l4").expect(2, "CPU results");
    results(
        &bench,
        "gpu",
        &[("a", 900, 900, ""), ("broken", 900, 900, &failed("workload_failed"))],
    );
    bench.minvram("plan r gpu").expect(0, "left out");
    assert_eq!(
        cells(&bench, "r gpu --gpus l4", "case need_mib replicas_per_gpu verdict"),
        ["a 769 29 fits", "broken   not_measured"]
    );
    bench.minvram("plan gpu --emit hami").expect(125, "no lines");

    let checked = Bench::new();
    checked.check("--out out --budget 1GiB -- workload context launch", 0);
    checked.minvram("plan out").expect(2, "measure it with find");
}

#[test]
fn a_mix_gets_the_fewest_cards_beside_its_lower_bound() {
    // Largest first would take three.
    let bench =
        laptop(&[("large", 3800, 3800, ""), ("small", 2800, 2800, ""), ("tall", 800, 20_000, "")]);
    let text = printed(
        &bench,
        "r --gpus 10000MiB --case large --case small --replicas 4 --replicas large=2",
    );
    assert!(
        text.contains("Fewest possible Least spare MiB Basis Verdict 10000MiB 2 2 0 measured fits"),
        "{text}"
    );
    assert!(text.contains("On 2 cards of 10000MiB: 1 × large, 2 × small"), "{text}");
    assert!(printed(&bench, "r --gpus 10000MiB").contains("10000MiB 2 2 3000 measured"));
    assert!(printed(&bench, "r --gpus 10000MiB --enforced").contains("10000MiB 1 1 2000 measured"));
    assert!(printed(&bench, "r --gpus 3GiB").contains("large does not fit"));
}

#[test]
fn a_sweep_gives_each_cards_largest_value_and_marks_what_was_not_measured() {
    let bench = laptop(&[
        ("m[batch=1]", 900, 900, ""),
        ("m[batch=8]", 1600, 1600, ""),
        ("m[batch=64]", 7200, 7200, ""),
    ]);
    let text = printed(&bench, "r --gpus l4,h100,9000MiB,4000MiB,1GiB");
    let lines = [
        "1000 + 100.0 × batch MiB, with an error of up to 0 MiB over 3 values from 1 to 64",
        "L4 64 or more estimated from H100 too far outside the measured range to say",
        "H100 64 or more estimated on this card too far outside",
        "9000MiB about 80 estimated on this card outside the measured range",
        "To settle it for L4: minvram fit --like l4 --param batch=1..4096 -- COMMAND",
        "4000MiB about 30 estimated on this card within the measured range",
        "1GiB measured the smallest measured does not fit",
    ];
    assert!(lines.iter().all(|line| text.contains(line)), "{text}");
    results(
        &bench,
        "l4",
        &[("m[batch=64]", 900, 900, &format!("{}|{ON_L4}", failed("does_not_fit")))],
    );
    let text = printed(&bench, "r l4 --gpus l4,t4");
    assert!(
        text.contains("L4 about 8 estimated from H100 within")
            && text.contains("T4 about 8 estimated from H100 within"),
        "{text}"
    );
    // With equal contexts that is twice the H100's need, so 21,825 MiB go as far as 10,912 do here.
    results(&bench, "l4", &[("m[batch=64]", 14_600 - LESS_ON_L4, 14_600 - LESS_ON_L4, ON_L4)]);
    assert!(printed(&bench, "r l4 --gpus l4").contains("L4 about 99 estimated from H100 outside"));
}

#[test]
fn the_lines_to_paste_allow_a_cache_only_where_nothing_enforces_the_cap() {
    let bench = laptop(&[("a", 1642, 9322, "")]);
    let endings = [
        (
            "hami --gpus l4",
            "    nvidia.com/use-gputype: \"NVIDIA L4\"\n    \
             nvidia.com/nouse-gputype: \"NVIDIA L40,NVIDIA L40S\"\n# In its container.\n\
             resources:\n  limits:\n    nvidia.com/gpu: 1\n    nvidia.com/gpumem: 1511\n",
        ),
        ("mig --gpus h100", "resources:\n  limits:\n    nvidia.com/mig-1g.10gb: 1\n"),
        ("ray --gpus l4", "\n@ray.remote(num_gpus=0.4082, accelerator_type=\"L4\")\n"),
        ("ray --gpus t4", "\n@ray.remote(num_gpus=1, accelerator_type=\"T4\")\n"),
        ("slurm --gpus l4 --shards-per-gpu 8", "\n#SBATCH --gres=shard:l4:4\n"),
        ("slurm --gpus l4", "--gres=shard:l4:41.\n#SBATCH --gres=gpu:l4:1\n"),
    ];
    for (flags, ending) in endings {
        let stdout = bench.minvram(&format!("plan r --emit {flags}")).expect(0, "").stdout;
        assert!(stdout.ends_with(ending), "{stdout}");
    }
    bench.minvram("plan r --emit mig --gpus l4").expect(2, "MIG profiles");
    bench.minvram("plan r --emit hami --gpus 1GiB").expect(1, "fits none");
}

#[test]
fn a_name_stays_a_comment_in_yaml_and_text_in_a_spreadsheet() {
    let bench = laptop(&[("=a\nb: c\u{2028}d: e\u{85}\rf", 900, 900, "")]);
    let stdout = bench.minvram("plan r --emit hami --gpus 2GiB").expect(0, "").stdout;
    assert_eq!(
        stdout.split(['\n', '\r', '\u{85}', '\u{2028}']).nth(1),
        Some("resources:"),
        "{stdout}"
    );
    assert!(bench.plan("r")[0].text("case").starts_with("'=a"));
}

#[test]
fn users_add_cards_and_correct_the_catalogues() {
    let bench = laptop(&[("a", 900, 900, "")]);
    bench.write(
        "cards.csv",
        "Our cards\n\nName;cuda_total_mib;smi_total_mib;price\nRTX A2000;;6138;0,25\nNVIDIA \
         L4;24000;;\n",
    );
    let planned = cells(
        &bench,
        "r --catalogue cards.csv --gpus 'rtx a2000,l4'",
        "gpu usable_mib usable_from cost",
    );
    assert_eq!(planned, ["rtx-a2000 5596 allowance 0.25", "l4 24000 catalogue "]);
    assert_eq!(bench.plan("r --catalogue cards.csv")[0].text("gpu"), "rtx-a2000");
    bench.write("cards.csv", "name;usable_mib;price\nMine;24000;1,250\n");
    bench.minvram("plan r --catalogue cards.csv").expect(2, "could be 1.25 or 1250");
    for (rows, cause) in [
        ("x,24", "2: that leaves 24 MiB"),
        ("x,", "2: a card needs"),
        ("x,900\n\"y,900\nz,900\nw,900", "3: a quote is not closed"),
        ("x,900\n\nX,999", "4: \"X\" is in it twice"),
    ] {
        bench.write("cards.csv", format!("name,usable_mib\n{rows}\n"));
        bench.minvram("plan r --catalogue cards.csv").expect(2, &format!("cards.csv:{cause}"));
    }
}

#[test]
fn a_bad_option_names_its_cause_and_no_input_is_overwritten() {
    let bench = laptop(&[("a", 900, 900, "")]);
    let causes = [
        ("--gpus l5", "which has k80"),
        ("--gpus h100:1g.5gb", "which has h100:1g.10gb"),
        ("--price l5=1", "not in the catalogue"),
        ("--price l4=0,80", "decimal point"),
        ("--price l4=nan", "GPU=PRICE"),
        ("--replicas 0", "from 1"),
        ("--replicas b=2", "no case or workload \"b\""),
        ("--case b", "no case or workload \"b\""),
        ("--csv r/summary.csv", "inputs"),
    ];
    for (flags, cause) in causes {
        bench.minvram(&format!("plan r {flags}")).expect(2, cause);
    }
    assert_eq!(bench.rows("r/summary.csv")[0].mib("minimum"), 900);
}

#[test]
fn runs_of_one_case_that_differ_are_named() {
    let bench = Bench::new();
    results(&bench, "older", &[("a", 1000, 1000, "")]);
    results(&bench, "newer", &[("a", 800, 800, "")]);
    results(&bench, "other", &[("a", 700, 700, ON_L4)]);
    let plan = |folders| bench.minvram(&format!("plan {folders}")).expect(0, "").stdout;
    assert!(plan("older newer other").contains("The runs of a ask for 1000 to 1200 MiB"));
    assert!(!plan("older older other").contains("The runs of"));
    let table = bench.minvram("report older newer other --html page.html").stdout;
    assert!(
        table.contains("a (older)") && table.contains("a (newer)") && !table.contains("other"),
        "{table}"
    );
    assert!(bench.read("page.html").contains("GPU 0) in newer"));
    assert!(!bench.minvram("report older newer --json").stdout.contains("newer"));
}

#[test]
fn the_advice_says_why_a_large_card_holds_one_small_replica() {
    let advice = |flag| {
        let line = format!("plan '{REAL}' --case growing_buffers --gpus t4 {flag}");
        Bench::new().minvram(&line).stdout.replace('\n', " ")
    };
    assert!(
        advice("").contains("each may take its peak; with the cap enforced, one holds at best 10.")
    );
    assert!(!advice("--enforced").contains("Sharing a card"));
}

#[test]
fn a_plan_ends_with_only_the_notes_that_apply() {
    let bench = laptop(&[("large", 50_000, 50_000, ""), ("cache", 2000, 9000, "")]);
    let notes = ["If capped", "With no cap", "An estimate may", "Tight, or", "share its speed"];
    let shown = |line| notes.map(|note| printed(&bench, line).contains(note));
    assert_eq!(shown("r --case large --gpus h100"), [false; 5]);
    assert_eq!(shown("r --case large --gpus a100-80gb"), [false, false, true, false, false]);
    assert_eq!(shown("r --case cache --gpus h100"), [true, true, false, false, true]);
    assert_eq!(shown("r --case cache --gpus l4"), [true; 5]);
}

#[test]
fn an_estimate_names_the_cards_that_it_comes_from() {
    let bench = laptop(&[("a", 2000, 2000, "")]);
    results(&bench, "l4", &[("a", 2000, 2000, ON_L4)]);
    assert!(printed(&bench, "r --gpus t4").contains("Tesla T4 (estimated from H100)"));
    assert!(printed(&bench, "r l4 --gpus t4").contains("(estimated from H100 and L4)"));
}

#[test]
fn a_mix_is_no_surer_than_its_least_sure_case() {
    let bench = laptop(&[("a", 2000, 2000, ON_L4), ("b", 2000, 2000, ON_L4)]);
    results(&bench, "failed", &[("a", 900, 900, &format!("{}|{ON_L4}", failed("does_not_fit")))]);
    assert!(
        printed(&bench, "r --gpus l4")
            .contains("That is estimated: from separate runs on this card.")
    );
    assert!(printed(&bench, "r failed --gpus l4").contains("estimated, and too close to call:"));
}

#[test]
fn a_run_that_ran_out_of_memory_is_not_dropped_in_silence_beside_a_smaller_answer() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context alloc:100");
    bench
        .minvram("find --out grown --host-memory 0MiB -- workload context alloc:9000")
        .expect(125, "does not fit");
    let warning = "another run of workload ran out of memory with 8192 MiB";
    assert!(printed(&bench, "out grown --gpus t4").contains(warning));
    assert!(!printed(&bench, "out --gpus t4").contains("ran out of memory"));
}

#[test]
fn a_size_that_fit_was_given_is_not_advised_as_a_card() {
    let bench = Bench::new();
    bench.find("--repeats 1 -- workload context alloc:100");
    let fit = "fit --out f --cap 1GiB --param n=1..2 -- workload context alloc:{n}";
    bench.minvram(fit).expect(0, "");
    let plan = printed(&bench, "out f");
    assert!(plan.contains("card that fits: ") && !plan.contains("fits: a cap of"), "{plan}");
}
