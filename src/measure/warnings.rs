//! What a reader must know before acting on an answer.

use super::{Measurement, Verification, controls};
use crate::cap::Method;
use crate::io::size::Mib;
use crate::results::failure_bound;
use crate::search::{Answer, Span};
use crate::trial::{Counts, Evidence};
use itertools::Itertools;

/// How far interception may lie under, and over, ballast's minimum and still agree with it.
const AGREES_UNDER: Mib = 4;
const AGREES_OVER: Mib = 8;
const WINDOWS_IN_WORDS: usize = 5;

type Check = fn(&Measurement) -> Option<String>;

/// Each with its code for the `warnings` column.
const CHECKS: [(&str, Check); 15] = [
    ("adapted", adapted),
    ("less_work", less_work),
    ("rising", rising),
    ("whole_card", |measurement| whole_card(measurement.control())),
    ("peak_capped", peak_capped),
    ("peak_varies", peak_varies),
    ("failing_window", failing_window),
    ("unsteady", unsteady),
    ("recommended_untried", recommended_untried),
    ("flaky", flaky),
    ("collided", collided),
    ("timeouts", timeouts),
    ("left_running", |measurement| measurement.controls.iter().find_map(left_running)),
    ("unobserved", |measurement| unobserved(measurement.control())),
    ("ballast_disagrees", ballast_disagrees),
];

fn is_far_above(high: Mib, low: Mib) -> bool {
    high.saturating_sub(low) > (high / 10).max(64)
}

impl Measurement<'_> {
    /// Codes and texts.
    pub fn warnings(&self) -> impl Iterator<Item = (&'static str, String)> {
        CHECKS.into_iter().filter_map(|(code, check)| Some((code, check(self)?)))
    }

    /// Whether every control took far more than the minimum.
    pub fn has_large_gap(&self) -> bool {
        self.controls.iter().all(|control| is_far_above(control.usages[0].peak, self.figures.minimum))
    }

    /// A program that only drops a cache asks for the same blocks, and meets the cap on the way.
    pub fn has_adapted(&self) -> bool {
        let (capped, control) = (&self.at_minimum.counts, &self.control().counts);
        let asked_for_less =
            capped.refusals() + capped.reclaims == 0 || capped.largest_request < control.largest_request;
        self.has_large_gap()
            && !self.control().is_partial
            && self.method != Method::Fraction
            && asked_for_less
    }
}

/// For a run that passed.
pub fn of_one_run(run: &Evidence) -> impl Iterator<Item = String> {
    [whole_card, left_running, unobserved].into_iter().filter_map(|check| check(run))
}

/// For a pass under a check's limit.
pub fn against_control(pass: &Evidence, control: &Evidence, method: Method) -> Option<String> {
    let seen =
        shortfall(&pass.counts, &control.counts, pass.counts.read_free_size || method == Method::Fraction)?;
    Some(format!(
        "under its limit it {seen}, and still passed. If it may skip work or do it on the CPU, guard against \
         that with --expect, --reject or --max-slowdown."
    ))
}

/// What a pass did less of than its control, where the cap may be why. Completes "it ...".
fn shortfall(pass: &Counts, control: &Counts, may_know_its_cap: bool) -> Option<String> {
    if (may_know_its_cap || pass.refusals() > 0) && pass.launched_far_fewer_than(control.launches) {
        Some(format!("launched {} kernels to the control's {}", pass.launches, control.launches))
    } else {
        pass.gave_up().then(|| "did nothing more on the GPU after a refusal".to_owned())
    }
}

fn adapted(measurement: &Measurement) -> Option<String> {
    let slowdown = measurement.at_minimum.wall.div_duration_f64(controls::quickest(&measurement.controls));
    measurement.has_adapted().then(|| {
        format!(
            "the workload sizes its requests to the memory that it sees, so the answer reflects that setting. At \
             the minimum it took {slowdown:.1} times as long; check that it still does the work that you need. To \
             pin its size: XLA_PYTHON_CLIENT_ALLOCATOR=platform (JAX), TF_FORCE_GPU_ALLOW_GROWTH=true (TensorFlow), \
             --kv-cache-memory-bytes (vLLM), --fit off (llama.cpp), cudnn.benchmark = False (PyTorch)."
        )
    })
}

fn less_work(measurement: &Measurement) -> Option<String> {
    // A framework's own limit refuses out of the library's sight.
    let may_know_its_cap = measurement.method == Method::Fraction;
    let seen = shortfall(&measurement.at_minimum.counts, &measurement.control().counts, may_know_its_cap)?;
    (!measurement.has_adapted()).then(|| {
        format!(
            "at the minimum the workload was short of memory, {seen}, and still passed. It may have skipped work, or \
             done it on the CPU: read that trial's log. Make the command or the load fail when it does \
             (curl --fail), or use --expect, --reject or --max-slowdown."
        )
    })
}

/// A cache rises too, but not under the lowest cap.
fn rising(measurement: &Measurement) -> Option<String> {
    let text = "memory was still rising at the end of the run, so the minimum depends on how long it runs. Look \
                for a leak, or give it its longest real job.";
    (measurement.usage().was_rising && measurement.at_minimum.usages[0].was_rising).then(|| text.into())
}

fn whole_card(run: &Evidence) -> Option<String> {
    let text = "NVML has no figure for each process here (WSL, MPS, or a container on an older driver), so minvram \
                went by the whole card's usage, one trial at a time. If anything else took or freed \
                memory meanwhile, the answer may be too high or too low.";
    run.usages[0].is_by_card.then(|| text.into())
}

fn peak_capped(measurement: &Measurement) -> Option<String> {
    let text =
        "the controls met --max, or read it as the card's size, so with no cap the peak may be higher.";
    let has_met_it =
        measurement.controls.iter().any(|control| control.counts.refusals() + control.counts.reclaims > 0);
    // A framework's limit refuses out of the library's sight.
    let may_have =
        measurement.has_adapted() || (measurement.method == Method::Fraction && measurement.has_large_gap());
    (measurement.has_max && (has_met_it || may_have)).then(|| text.into())
}

fn peak_varies(measurement: &Measurement) -> Option<String> {
    let peaks = measurement.controls.iter().map(|control| control.usages[0].peak);
    let peaks = peaks.chain(measurement.oddities.fresh_control_peaks.iter().copied());
    let (low, high) = (peaks.clone().min()?, peaks.max()?);
    is_far_above(high, low).then(|| {
        format!(
            "the controls peaked anywhere from {low} to {high} MiB. If some runs do more than others, \
             such as a first one that fills a cache on disk, the answer may not cover them."
        )
    })
}

fn failing_window(measurement: &Measurement) -> Option<String> {
    let Answer { windows, safe, is_exact, .. } = &measurement.answer;
    let words = |&Span { from, to }: &Span| {
        if from == to { format!("at {from}") } else { format!("from {from} to {to}") }
    };
    let more = windows.len().saturating_sub(WINDOWS_IN_WORDS);
    let others = if more > 0 { format!(", and in {more} lower windows") } else { String::new() };
    let at_least = if *is_exact { "" } else { "at least " };
    (!windows.is_empty()).then(|| {
        format!(
            "the workload also fails above its minimum, {at_least}{} MiB{others}. The cap to ask for is counted from \
             {safe} MiB, above them all.",
            windows[more..].iter().map(words).join(", ")
        )
    })
}

fn unsteady(measurement: &Measurement) -> Option<String> {
    let Answer { unsteady: width, recommended_passes: passes, .. } = measurement.answer;
    let strength = failure_bound(passes).map(|bound| {
        format!(
            " At the cap to ask for, {passes} of {passes} passed: with 95% confidence, it fails in under {:.1}% \
             of runs.",
            100.0 * bound
        )
    });
    let alone =
        if measurement.was_crowded { "; --jobs 1 rules out that copies disturbed each other" } else { "" };
    (width > 0).then(|| {
        format!(
            "runs disagreed over a width of {width} MiB, and the answer is the high end.{} More --repeats \
             firm this up{alone}.",
            strength.unwrap_or_default()
        )
    })
}

fn recommended_untried(Measurement { answer, settings, .. }: &Measurement) -> Option<String> {
    let limit = settings.limit;
    (answer.recommended > limit).then(|| {
        format!(
            "the cap to ask for was not run: it is above the {limit} MiB that could be tried. \
             With that much, the workload may do otherwise."
        )
    })
}

fn flaky(Measurement { oddities, .. }: &Measurement) -> Option<String> {
    (oddities.flukes > 0).then(|| {
        format!(
            "{} of the trials failed with no sign that memory was the cause, then passed under the same \
             cap. They were not counted; trials.csv has their logs.",
            oddities.flukes
        )
    })
}

fn collided(Measurement { oddities, .. }: &Measurement) -> Option<String> {
    let text = "a trial failed beside other copies of the workload and passed alone, so only passes that ran \
                alone were counted. If copies share a file or a port, give each its {dir} or {port}, or use \
                --jobs 1.";
    oddities.copies_collided.then(|| text.into())
}

fn timeouts(Measurement { oddities, .. }: &Measurement) -> Option<String> {
    let text =
        "some caps count as too small because they timed out. If they were only slow, raise --timeout.";
    (oddities.timeouts > 0).then(|| text.into())
}

fn left_running(run: &Evidence) -> Option<String> {
    let text = "the command left a process running, which was stopped. If that had GPU work to do, the \
                minimum is too low: make the command wait for it.";
    run.left_running.then(|| text.into())
}

fn unobserved(run: &Evidence) -> Option<String> {
    let text = "minvram's library could not enter the workload, so the peak is only sampled, and a fall \
                back to the CPU may pass unnoticed.";
    run.is_partial.then(|| text.into())
}

fn ballast_disagrees(measurement: &Measurement) -> Option<String> {
    let minimum = measurement.answer.minimum;
    let seen = match measurement.verification? {
        Verification::Minimum(ballast)
            if minimum + AGREES_UNDER < ballast || minimum > ballast + AGREES_OVER =>
        {
            format!("the minimum is {ballast} MiB. Plan with the higher figure")
        }
        Verification::Minimum(_) => return None,
        Verification::FailsAt(limit) => {
            format!("the workload fails with {limit} MiB, the most that could be left free")
        }
    };
    Some(format!(
        "with the rest of the card really held, {seen}. Ballast does not shrink the card's total, which \
         matters to a program that takes a share of it."
    ))
}
