//! Turns a measurement, or the reason that there is none, into its row of `summary.csv`.

use super::recorder::Recorder;
use super::{Measurement, Verification};
use crate::exit::Status;
use crate::results::{FORMAT, Spread, Summary, failure_bound, rounded};
use crate::scenario::Case;
use itertools::Itertools;
use statrs::statistics::Statistics;
use std::time::Duration;

/// What is known of a case before any trial.
pub fn of_case(case: &Case, status: Status) -> Summary {
    Summary {
        format: FORMAT,
        case: case.name.clone(),
        status,
        method: case.options.method,
        device: case.options.method.device(),
        repeats: case.options.repeats,
        search: Some(case.options.search),
        ..Summary::default()
    }
}

pub fn summarise(recorder: &Recorder, wall: Duration, result: Result<&Measurement, Status>) -> Summary {
    let model = recorder.subject.model.as_ref();
    let values = model.iter().flat_map(|model| &model.values);
    let what = Summary {
        gpu_index: recorder.card.map(|card| card.index),
        gpu_name: recorder.card.map(|card| card.name.clone()),
        gpu_total_mib: recorder.card.map(|card| card.total),
        driver_version: recorder.subject.machine.driver_version.clone(),
        runtime: model.map_or("", |_| "candle").into(),
        settings: values.map(|(name, value)| format!("{name}={value}")).join(";"),
        weights_mib: model.map(|model| model.weights),
        trials: recorder.trial_count,
        jobs: Some(recorder.most_copies).filter(|&copies| copies > 0),
        wall_s: rounded(wall.as_secs_f64(), 3),
        ..of_case(recorder.subject.case, result.err().unwrap_or(Status::Ok))
    };
    let Ok(measurement) = result else {
        return what;
    };
    let (card, answer, usage) = (measurement.card, &measurement.answer, measurement.usage());
    let usages = || measurement.controls.iter().map(|control| control.usages[0]);
    let peaks: Vec<_> = usages().map(|usage| usage.peak as f64).collect();
    let contexts: Vec<_> = usages().filter_map(|usage| Some(usage.shares?.context as f64)).collect();
    let spread = Spread::of(&peaks);
    let warnings: Vec<_> = measurement.warnings().map(|(code, _)| code).collect();
    Summary {
        libraries: Vec::from_iter(measurement.control().libraries.iter().map(String::as_str)).join(";"),
        minimum_mib: Some(answer.minimum),
        minimum_fraction: card.map(|card| card.fraction(answer.minimum)),
        safe_mib: Some(answer.safe),
        recommended_mib: Some(answer.recommended),
        headroom_mib: card.and_then(|card| card.total.checked_sub(answer.minimum)),
        ballast_minimum_mib: match measurement.verification {
            Some(Verification::Minimum(mib)) => Some(mib),
            _ => None,
        },
        peak_mib: Some(usage.peak),
        context_mib: usage.shares.map(|shares| shares.context),
        implicit_mib: usage.shares.map(|shares| shares.implicit),
        allocations_mib: usage.shares.map(|shares| shares.allocations),
        held_at_exit_mib: usage.held_at_exit,
        peak_mean_mib: Some(rounded(peaks.mean(), 2)),
        peak_stddev_mib: spread.map(|spread| rounded(spread.stddev, 2)),
        peak_ci_low_mib: spread.map(|spread| rounded(spread.interval.0.max(0.0), 2)),
        peak_ci_high_mib: spread.map(|spread| rounded(spread.interval.1, 2)),
        context_stddev_mib: Spread::of(&contexts).map(|spread| rounded(spread.stddev, 2)),
        // With one run at each cap, no two could have disagreed.
        unsteady_mib: (what.repeats > 1).then_some(answer.unsteady),
        warnings: warnings.join(";"),
        windows: answer.windows.iter().map(|window| format!("{}..{}", window.from, window.to)).join(";"),
        coverage: Some(answer.coverage(measurement.settings.step)),
        recommended_passes: Some(answer.recommended_passes),
        failure_bound: failure_bound(answer.recommended_passes),
        ..what
    }
}
