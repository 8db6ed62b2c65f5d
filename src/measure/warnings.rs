//! What a reader must know before acting on an answer.

use super::{Measurement, Verification};
use crate::results::failure_bound;
use crate::search::{Answer, Span};
use crate::size::Mib;
use itertools::Itertools;

/// How far interception may lie under, and over, ballast's minimum and still agree with it.
const AGREES_UNDER: Mib = 4;
const AGREES_OVER: Mib = 8;
const WINDOWS_IN_WORDS: usize = 5;

type Check = fn(&Measurement) -> Option<String>;

/// Each with its code for the `warnings` column.
const CHECKS: [(&str, Check); 12] = [
    ("adapted", adapted),
    ("less_work", less_work),
    ("peak_varies", peak_varies),
    ("failing_window", failing_window),
    ("unsteady", unsteady),
    ("recommended_untried", recommended_untried),
    ("flaky", flaky),
    ("collided", collided),
    ("timeouts", timeouts),
    ("left_running", left_running),
    ("unobserved", unobserved),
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
        self.controls.iter().all(|control| is_far_above(control.usages[0].peak, self.answer.minimum))
    }

    /// A program that only drops a cache asks for the same blocks, and meets the cap on the way.
    pub fn has_adapted(&self) -> bool {
        let (capped, control) = (&self.at_minimum.counts, &self.control().counts);
        let asked_for_less =
            capped.refusals() + capped.reclaims == 0 || capped.largest_request < control.largest_request;
        self.has_large_gap() && !self.control().is_partial && asked_for_less
    }
}

fn adapted(measurement: &Measurement) -> Option<String> {
    let quickest = measurement.controls.iter().map(|control| control.wall).min()?;
    let slowdown = measurement.at_minimum.wall.div_duration_f64(quickest);
    measurement.has_adapted().then(|| {
        format!(
            "the workload sizes its requests to the memory that it sees. At the minimum it took \
             {slowdown:.1} times as long; check that it still does the work that you need."
        )
    })
}

fn less_work(measurement: &Measurement) -> Option<String> {
    let (capped, control) = (&measurement.at_minimum.counts, &measurement.control().counts);
    let launched_far_fewer = capped.refusals() > 0 && capped.launches * 10 < control.launches * 9;
    ((capped.gave_up() || launched_far_fewer) && !measurement.has_adapted()).then(|| {
        format!(
            "at the minimum the workload was refused memory and still exited 0, with {} kernel launches \
             to the control's {}. It may have skipped work, or done it on the CPU: read that trial's log, \
             and make the command fail when it does.",
            capped.launches, control.launches
        )
    })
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
    let Answer { windows, safe, .. } = &measurement.answer;
    let words = |&Span { from, to }: &Span| {
        if from == to { format!("at {from}") } else { format!("from {from} to {to}") }
    };
    let more = windows.len().saturating_sub(WINDOWS_IN_WORDS);
    let others = if more > 0 { format!(", and in {more} lower windows") } else { String::new() };
    (!windows.is_empty()).then(|| {
        format!(
            "the workload also fails above its minimum, {} MiB{others}. The cap to ask for is counted from \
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
    (width > 0).then(|| {
        format!(
            "runs disagreed over a width of {width} MiB, and the answer is the high end.{} More --repeats \
             firm this up; --jobs 1 rules out that copies disturbed each other.",
            strength.unwrap_or_default()
        )
    })
}

fn recommended_untried(Measurement { answer, settings, .. }: &Measurement) -> Option<String> {
    let limit = settings.limit;
    (answer.recommended > limit)
        .then(|| format!("the cap to ask for was not run: it is above the {limit} MiB that could be tried."))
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
    let text = "a trial failed beside other copies of the workload and passed alone, so only trials that ran \
                alone were counted. If copies share a file or a port, give each its {dir} or {port}, or use \
                --jobs 1.";
    oddities.copies_collided.then(|| text.into())
}

fn timeouts(Measurement { oddities, .. }: &Measurement) -> Option<String> {
    let text =
        "some caps count as too small because they timed out. If they were only slow, raise --timeout.";
    (oddities.timeouts > 0).then(|| text.into())
}

fn left_running(measurement: &Measurement) -> Option<String> {
    let text = "the command left a process running, which was stopped. If that had GPU work to do, the \
                minimum is too low: make the command wait for it.";
    measurement.controls.iter().any(|control| control.left_running).then(|| text.into())
}

fn unobserved(measurement: &Measurement) -> Option<String> {
    let text = "minvram's library could not enter the workload, so the peak is only sampled, and a fall \
                back to the CPU may pass unnoticed.";
    measurement.control().is_partial.then(|| text.into())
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
