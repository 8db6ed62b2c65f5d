//! Each rule, with the evidence that it is for.

use super::Change::{self, *};
use super::{options, probe, run_with, whole};
use crate::io::exit::Status;
use crate::judge::controls::may_skip_finished_work;
use crate::judge::{CapTrials, NextRun, Question, Shortages, Standard, Standing};
use crate::trial::Evidence;
use crate::trial::samples::{crashes, finds_the_card_full};

/// The flaw of a run with these `changes` in words, or "pass".
fn verdict(standard: &Standard, changes: &[Change]) -> String {
    standard.judge(&run_with(changes)).1.map_or("pass".into(), |flaw| flaw.to_string())
}

#[test]
fn against_steady_controls() {
    let table: &[(&[Change], &str)] = &[
        // It went without.
        (&[WentWithout], "pass"),
        (&[WentWithout, Launches(300)], "pass"),
        (&[WentWithout, Down(-1)], "went without 3000 MiB, and downloaded 1 byte less"),
        (&[WentWithout, Up(1)], "went without 3000 MiB, and uploaded 1 byte more"),
        (
            &[WentWithout, Up(100_000_000), Launches(300)],
            "went without 3000 MiB, and uploaded 25% more",
        ),
        (&[WentWithout, Launches(-1)], "went without 3000 MiB, and launched 1 kernel fewer"),
        // It may have adapted.
        (&[AskedForLess], "pass"),
        (&[AskedForLess, Launches(-75)], "pass"),
        (&[AskedForLess, Up(-4096)], "pass"),
        (&[AskedForLess, Up(-4096), Launches(-1)], "uploaded 4096 bytes less"),
        (&[AskedForLess, Up(-8_000_000)], "uploaded 2% less"),
        (&[AskedForLess, DroppedCache, Up(-8_000_000)], "uploaded 2% less"),
        (&[ReadFreeSize, DroppedCache, Up(800_000_000)], "uploaded 3.0 times as much"),
        (&[ReadFreeSize, Down(-4), Launches(-1)], "downloaded 4 bytes less"),
        (&[ReadFreeSize, Up(-8_000_000)], "pass"),
        (&[DroppedCache, RetriedInPlace, Down(-4), Launches(-1)], "downloaded 4 bytes less"),
        // It asked for what the controls did, and got it.
        (&[DroppedCache, RetriedInPlace, KeptRefilling, Down(-4_000_000), Launches(-50)], "pass"),
        (&[Down(-4_000_000), Launches(-50)], "pass"),
        (&[DroppedCache, Down(-4_000_000), Launches(-50)], "pass"),
        (&[DroppedCache, Up(800_000_000)], "pass"),
    ];
    let controls = [whole(), whole()];
    let [strict, lenient] = [false, true].map(|it| Standard::new(&options(it), &controls));
    for (changes, expected) in table {
        assert_eq!(verdict(&strict, changes), *expected, "{changes:?}");
        assert_eq!(verdict(&lenient, changes), "pass", "{changes:?}");
    }
}

#[test]
fn controls_that_vary_prove_nothing_for_a_run_that_went_without() {
    for noise in [Down(4), Up(-4), Launches(1)] {
        let varying = Standard::new(&options(false), &[whole(), run_with(&[noise]), whole()]);
        assert!(verdict(&varying, &[WentWithout]).contains("varies too much"), "{noise:?}");
        let first_apart = Standard::new(&options(false), &[run_with(&[noise]), whole(), whole()]);
        assert_eq!(verdict(&first_apart, &[WentWithout]), "pass", "{noise:?}");
    }
}

#[test]
fn neither_a_control_nor_a_value_may_go_without() {
    for (allow_partial, expected) in [(false, "went without 3000 MiB"), (true, "pass")] {
        let options = options(allow_partial);
        assert_eq!(verdict(&Standard::for_a_control(&options), &[WentWithout]), expected);
        assert_eq!(verdict(&Standard::for_a_value(&options, &[whole()]), &[WentWithout]), expected);
    }
}

/// The steps that the judge asks for, as "c" for a control and "r" for a recheck, and its answer.
/// The trials go as `probes` say, and the last is repeated. Each control does the whole job.
fn hearing(question: Question, probes: &[Evidence]) -> (String, bool) {
    let (options, mut steps) = (options(false), String::new());
    let mut trials = CapTrials::new(&options, question);
    trials.add_probe(probe(probes[0].clone(), &trials.standard()));
    while let Some(step) = trials.next_step().unwrap() {
        steps.push(if step == NextRun::Control { 'c' } else { 'r' });
        let run = probes[trials.probes.len().min(probes.len() - 1)].clone();
        match step {
            NextRun::Control => trials.add_control(whole()),
            NextRun::Recheck => trials.add_probe(probe(run, &trials.standard())),
        }
    }
    (steps, trials.has_passed())
}

#[test]
fn when_a_control_and_a_recheck_are_needed() {
    use Question::{Limit, Together, Value};
    let mut out_of_memory = crashes();
    (out_of_memory.counts.cap_refusals, out_of_memory.counts.last_request_refused) = (1, true);
    let partial = run_with(&[ReadFreeSize, AskedForLess, Up(-8_000_000)]);
    let dropped_a_batch = run_with(&[WentWithout, Down(-4)]);
    let short_text = run_with(&[ReadFreeSize, Down(-4000), Launches(-9)]);
    let table = [
        (Limit, vec![whole()], "c", true),
        (Value, vec![whole()], "c", true),
        (Together, vec![whole()], "", true),
        (Together, vec![run_with(&[ReadFreeSize])], "c", true),
        // Its sizes are hidden, so only a second control can show whether its work varies.
        (Limit, vec![run_with(&[DroppedCache, Down(-4_000_000)])], "cc", true),
        (Limit, vec![run_with(&[WentWithout])], "cc", true),
        (Limit, vec![dropped_a_batch.clone()], "ccr", false),
        (Value, vec![dropped_a_batch], "", false),
        (Limit, vec![out_of_memory.clone()], "cr", false),
        (Limit, vec![out_of_memory.clone(), whole()], "cr", true),
        (Value, vec![out_of_memory], "", false),
        (Value, vec![crashes()], "cr", false),
        (Value, vec![crashes(), whole()], "cr", true),
        (Limit, vec![partial.clone()], "ccr", false),
        (Value, vec![partial.clone()], "ccr", false),
        (Together, vec![partial], "cc", false),
        (Together, vec![short_text.clone()], "c", true),
        // It asked for all that the controls did, so two of them may agree by chance.
        (Value, vec![short_text], "ccccccccr", false),
    ];
    for (row, (question, probes, steps, fits)) in table.into_iter().enumerate() {
        assert_eq!(hearing(question, &probes), (steps.into(), fits), "row {row}");
    }
}

#[test]
fn how_far_a_failure_counts_in_a_search() {
    let standard = Standard::new(&options(false), &[whole(), whole()]);
    let standing = |run, has_a_precedent| probe(run, &standard).standing(has_a_precedent);
    assert_eq!(standing(run_with(&[WentWithout, Down(-4)]), false), Standing::Counted);
    assert_eq!(standing(run_with(&[AskedForLess, Up(-8_000_000)]), false), Standing::Provisional);
    assert_eq!(standing(crashes(), false), Standing::HeldBack);
    assert_eq!(standing(crashes(), true), Standing::Provisional);
}

#[test]
fn a_card_that_runs_out_gets_three_tries() {
    let (full, mut shortages) =
        (probe(finds_the_card_full(), &Standard::default()), Shortages::default());
    assert_eq!(shortages.call_for_a_retry(&probe(whole(), &Standard::default())), Ok(false));
    let answers = [(); 3].map(|()| shortages.call_for_a_retry(&full).map_err(|it| it.status()));
    assert_eq!(answers, [Ok(true), Ok(true), Err(Status::CardBusy)]);
}

#[test]
fn later_runs_that_steadily_do_less_are_no_controls() {
    let answer = |later: &[&[Change]]| {
        let later = Vec::from_iter(later.iter().map(|changes| run_with(changes)));
        may_skip_finished_work(&options(false), &whole(), &later).map_err(|it| it.status())
    };
    let skips: &[Change] = &[AskedForLess, Down(-7_000_000)];
    assert_eq!(answer(&[skips; 2]), Ok(true));
    assert_eq!(answer(&[skips; 3]), Err(Status::NoOneJob));
    assert_eq!(answer(&[skips, skips, &[]]), Ok(false));
    assert_eq!(answer(&[&[AskedForLess, Up(-4), Down(-4)][..]; 3]), Err(Status::NoOneJob));
    // A first run that tunes itself uploads more, or reads back a number. One that is only longer
    // asks for the same.
    let harmless: [&[Change]; 3] =
        [&[AskedForLess, Up(-7_000_000)], &[AskedForLess, Down(-4)], &[Down(-7_000_000)]];
    let mut tunes = run_with(&[Down(16)]);
    tunes.counts.distinct_bytes += 1;
    assert_eq!(
        may_skip_finished_work(&options(false), &tunes, &[whole(), whole(), whole()]),
        Ok(false)
    );
    for changes in harmless {
        assert_eq!(answer(&[changes; 3]), Ok(false), "{changes:?}");
    }
}
