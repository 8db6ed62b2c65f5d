//! The roles that `explain` gives to the memory of real recordings, and the lines that it names.
//!
//! Each folder in `tests/fixtures/training/` has its program, as `program.txt`. Most print the true
//! sizes of their weights, gradients and optimizer, which their logs have.

use crate::bench::{Bench, ROOT};
use crate::explain::{cells, rows};
use serde_json::Value;

fn rows_of(name: &str) -> Vec<Value> {
    rows(&Bench::new(), &format!("'{ROOT}/tests/fixtures/training/{name}'"))
}

fn mib_of(rows: &[Value], role: &str) -> u64 {
    rows.iter().filter(|row| row["role"] == role).map(|row| row["mib"].as_u64().unwrap()).sum()
}

#[test]
fn weights_gradients_and_the_optimizer_have_their_true_sizes() {
    let table = [
        ("own_loop", [775, 775, 775]),
        ("gan", [160, 160, 320]),
        ("checkpointed", [174, 174, 174]),
        // Its gradients are dropped before anything else is asked for.
        ("plain_sgd", [512, 512, 0]),
        // Its tightest moment comes before any weight has a gradient.
        ("compiled", [256, 0, 512]),
    ];
    for (name, expected) in table {
        let rows = rows_of(name);
        let found = ["weights", "gradients", "optimizer"].map(|role| mib_of(&rows, role));
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_loss_has_three_buffers_of_the_logits_size_and_two_are_on_the_backward_line() {
    let mut rows = rows_of("own_loop");
    assert!(!cells(&rows, "library").contains(&"libtorch_cpu.so".into()));
    rows.retain(|row| row["role"] == "logits");
    let expected = [
        "196 own_loop.py 9 functional.py:3504 in cross_entropy",
        "195 own_loop.py 9 LogSoftmaxBackward0",
        "195 own_loop.py 9 NllLossBackward0",
    ];
    assert_eq!(cells(&rows, "mib file line via"), expected);
}

#[test]
fn each_backward_pass_belongs_to_its_own_call() {
    let lines = cells(&rows_of("gan"), "mib role line via");
    for line in ["96 gradients 11 AddmmBackward0", "64 gradients 8 AddmmBackward0"] {
        assert!(lines.contains(&line.into()), "{lines:#?}");
    }
    // A checkpoint runs its layers again on the backward pass's thread.
    let recomputed = "192 activations 10 activations.py:89 in forward".into();
    assert!(cells(&rows_of("checkpointed"), "mib role line via").contains(&recomputed));
}

#[test]
fn a_key_value_cache_is_told_from_the_activations_around_it() {
    let rows = rows_of("gpt2_generate");
    // At that moment, 11 of its 12 layers have their 24 MiB.
    assert_eq!(["weights", "cache", "gradients"].map(|role| mib_of(&rows, role)), [237, 264, 0]);
}

#[test]
fn a_helper_is_split_by_its_callers_and_what_it_holds_has_no_known_role() {
    let mut rows = rows_of("helper_fn");
    rows.retain(|row| row["function"] == "make");
    let expected = [
        "300 other helper_fn.py:5 in load_table",
        "100 other helper_fn.py:7 in load_index",
        "50 other helper_fn.py:9 in <module>",
    ];
    assert_eq!(cells(&rows, "mib role caller"), expected);
}

#[test]
fn the_page_and_the_spreadsheet_have_the_roles() {
    let bench = Bench::new();
    bench.minvram(&format!("explain --out out '{ROOT}/tests/fixtures/training/gan'")).expect(0, "");
    let page = bench.read("out/explain.html");
    assert!(page.find("CUDA itself").unwrap() < page.find("Who holds it").unwrap());
    assert_eq!(bench.rows("out/explain.csv")[0].text("role"), "activations");
}
