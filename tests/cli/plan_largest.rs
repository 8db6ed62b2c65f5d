//! What `minvram plan` says of a largest value, from a sweep and from `fit`.

use crate::bench::Bench;
use crate::plan::{cells, laptop, printed};

const PROGRAM: &str = "sh -c 'workload context alloc:$((100 + 37 * {n})) launch'";

fn fit(bench: &Bench, flags: &str, code: i32) {
    bench.minvram(&format!("fit --repeats 1 {flags} -- {PROGRAM}")).expect(code, "");
}

#[test]
fn the_answer_of_fit_bounds_other_cards_and_is_never_extrapolated() {
    let bench = Bench::new();
    fit(&bench, "--out small --cap 2GiB --param n=1..512", 0);
    fit(&bench, "--out large --like a100-40gb:1g.5gb --param n=1..512", 0);
    let columns = "gpu basis verdict parameter largest_at_least largest_under";
    assert_eq!(
        cells(&bench, "small large --gpus 1GiB,2GiB,3GiB,a100-40gb:1g.5gb,l4", columns),
        [
            "1GiB measured not_measured n  34",
            "2GiB measured fits n 33 34",
            "3GiB measured fits n 33 103",
            "a100-40gb:1g.5gb carried_over fits n 102 103",
            "l4 carried_over fits n 102 "
        ]
    );
    let text = printed(&bench, "small large --gpus 3GiB,l4");
    assert!(
        text.starts_with("The largest n of sh is 33, within 2048 MiB (measured under"),
        "{text}"
    );
    for words in
        ["3GiB 3072 33 to 102", "L4 22518 102 or more", "fit --cap 3072MiB --param n=33..103"]
    {
        assert!(text.contains(words), "{text}");
    }
    assert!(printed(&bench, "large").contains("A100 40GB:1g.5gb ≈4608 102 estimated"));
}

#[test]
fn a_lowest_value_that_failed_rules_out_smaller_cards() {
    let bench = Bench::new();
    fit(&bench, "--out out --cap 2GiB --param n=40..512", 1);
    let verdicts = cells(&bench, "out --gpus 1GiB,3GiB", "verdict");
    assert_eq!(verdicts, ["does_not_fit", "not_measured"]);
    bench.minvram("plan out --emit hami").expect(2, "measure the value with find");
    bench.minvram("plan out --csv out/fit.csv").expect(2, "inputs");
    bench.minvram("compare out out").expect(2, "no minimum to compare");
    bench.write("out/fit.csv", bench.read("out/fit.csv").replace(",40,512,", ",40,5,"));
    bench.minvram("plan out").expect(2, "fit.csv:2: its figures cannot be");
}

#[test]
fn the_command_that_a_plan_prints_settles_its_estimate() {
    let bench = Bench::new();
    bench.write(
        "my sweep.toml",
        "repeats = 1\n[[workload]]\nparams = { n = [1, 2, 4], base = [100] }\n\
         command = ['sh', '-c', 'workload context alloc:$(({base} + 37 * {n})) launch']",
    );
    bench.minvram("find --out out 'my sweep.toml'").expect(0, "");
    let plan = bench.minvram("plan out --gpus 4GiB").expect(0, "").stdout;
    assert!(plan.starts_with("The largest n of sh[base=100] on a cap of 4096 MiB is 4 or more"));
    let command =
        plan.lines().find_map(|line| line.strip_prefix("To settle it for 4GiB: ")).unwrap();
    assert!(bench.shell(command).expect(0, "").stdout.starts_with("Largest n    88"), "{command}");
    bench.minvram("fit --out fitted --cap 4GiB --param n=1..512 'my sweep.toml'").expect(0, "");
    let plan = printed(&bench, "out fitted --gpus 4GiB");
    assert!(plan.contains("is 88, within") && !plan.contains("4 or more"), "{plan}");
}

#[test]
fn a_limit_that_is_not_memory_holds_only_up_to_the_card_that_showed_it() {
    let bench = Bench::new();
    let program = "sh -c 'workload context alloc:{n} && [ {n} -le 200 ]'";
    bench.minvram(&format!("fit --out out --cap 2GiB --param n=1..512 -- {program}")).expect(0, "");
    let bounds = cells(&bench, "out --gpus 4GiB,l4", "largest_at_least largest_under");
    assert_eq!(bounds, ["200 201", "200 "]);
}

#[test]
fn answers_on_other_terms_stay_apart_and_name_them() {
    let bench = Bench::new();
    fit(&bench, "--out usual --cap 2GiB --param n=1..512", 0);
    fit(&bench, "--out wide --cap 2GiB --margin 570MiB --max-slowdown 900 --param n=1..512", 0);
    let text = printed(&bench, "usual wide --gpus 2GiB,3GiB");
    for words in [
        "is 33, within 2048 MiB (measured",
        "is 23, within 2048 MiB, with a slowdown of at most 900 and a margin of 570 MiB (measured",
        "To settle it for 3GiB, add the same options to: minvram fit --cap 3072MiB --param n=23..",
    ] {
        assert!(text.contains(words), "{text}");
    }
    bench.minvram("report usual --gpus 3GiB --markdown page.md").expect(0, "");
    let command = "`minvram fit --cap 3072MiB --param n=33..512 -- COMMAND`";
    assert!(bench.read("page.md").contains(command), "{}", bench.read("page.md"));
}

#[test]
fn the_points_of_a_sweep_are_no_mix_unless_they_are_named() {
    let sweep = [("m[batch=1]", 900, 900, ""), ("m[batch=8]", 1600, 1600, "")];
    assert!(!printed(&laptop(&sweep), "r").contains("together"));
    let bench = laptop(&[sweep[0], sweep[1], ("other", 700, 700, "")]);
    let layout = |flags| {
        let plan = bench.minvram(&format!("plan r --gpus l4 {flags}")).expect(0, "").stdout;
        plan.lines().find_map(|line| line.strip_prefix("On 1 card of L4: ")).unwrap().to_owned()
    };
    assert_eq!(layout(""), "1 × m[batch=8], 1 × other");
    assert_eq!(layout("--replicas m[batch=1]=2"), "2 × m[batch=1], 1 × other");
    assert_eq!(layout("--case m[batch=1] --case m[batch=8]"), "1 × m[batch=1], 1 × m[batch=8]");
    assert!(printed(&bench, "r").contains("alternatives, so this counts only m[batch=8]."));
}

#[test]
fn a_plan_leads_with_its_answer() {
    let bench = laptop(&[("a", 900, 900, ""), ("b", 900, 900, "")]);
    assert!(printed(&bench, "r").starts_with("All together, they take 1 × Tesla T4."));
    let one = printed(&bench, "r --case a");
    assert!(one.starts_with("The smallest card that fits: Tesla T4"));
    assert_eq!(one.matches("The smallest card").count(), 1);
}

#[test]
fn a_plain_size_says_that_real_cards_have_less() {
    let bench = laptop(&[("a", 900, 900, "")]);
    let notes = ["24GiB", "24GB", "24576MiB", "5GiB", "24000MiB"].map(|size| {
        let text = printed(&bench, &format!("r --gpus {size}"));
        text.split("Usable MiB").next().unwrap().contains("of that name have less: L4 22518,")
    });
    assert_eq!(notes, [true, true, true, false, false]);
}

#[test]
fn the_line_that_settles_it_runs_whatever_another_parameter_holds() {
    let bench = Bench::new();
    bench.write(
        "s.toml",
        "[[workload]]\ncommand = ['workload', 'say:{options}', 'context', 'alloc:{n}']\n\
         params = { n = '1..3000', options = ['top_k=5,top_p=1'] }",
    );
    bench.minvram("fit s.toml --cap 2GiB --out out").expect(0, "");
    let stdout = bench.minvram("plan out --gpus 4GiB").expect(0, "").stdout;
    let line = &stdout[stdout.find("minvram fit").unwrap()..].lines().next().unwrap();
    assert!(bench.shell(line).expect(0, "").stdout.contains("3000"), "{line}");
}
