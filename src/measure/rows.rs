//! Turns a trial, a measurement, or the reason that there is none, into its CSV row.

use super::recorder::Recorder;
use super::verdict::Recorded;
use super::{Measurement, Verification};
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::results::{FORMAT, Spread, Summary, TrialName, TrialRow, failure_bound, rounded};
use crate::scenario::{Case, Options};
use crate::system::gpu::Card;
use crate::trial::{Evidence, Usage};
use itertools::Itertools;
use statrs::statistics::Statistics;

/// For a case that never got as far as a trial.
pub fn unmeasured_row(case: &Case, failure: &Failure) -> Summary {
    // Weights over --max leave nothing to measure.
    of_case(case, if matches!(failure, Failure::OverCap(_)) { Status::DoesNotFit } else { failure.status() })
}

fn of_case(case: &Case, status: Status) -> Summary {
    Summary {
        format: FORMAT,
        case: case.name.clone(),
        status,
        method: case.options.method,
        device: case.options.method.device(),
        repeats: case.options.repeats,
        search: Some(case.options.search),
        max_mib: case.options.max,
        ..Summary::default()
    }
}

/// What is known of it whether or not there is an answer.
pub fn of_run(recorder: &Recorder, card: Option<&Card>, status: Status) -> Summary {
    let model = recorder.subject.model.as_ref();
    let values = model.iter().flat_map(|model| &model.values);
    Summary {
        environment: recorder.subject.program.known_settings().join(";"),
        gpu_index: card.map(|card| card.index),
        gpu_name: card.map(|card| card.name.clone()),
        gpu_total_mib: card.map(|card| card.total),
        driver_version: recorder.subject.machine.driver_version.clone(),
        runtime: model.map_or("", |_| "candle").into(),
        settings: values.map(|(name, value)| format!("{name}={value}")).join(";"),
        weights_mib: model.map(|model| model.weights),
        trials: recorder.trial_count,
        jobs: Some(recorder.most_copies).filter(|&copies| copies > 0),
        wall_s: rounded(recorder.elapsed().as_secs_f64(), 3),
        ..of_case(recorder.subject.case, status)
    }
}

/// For a check that needed no search. It has a peak, and no minimum.
pub fn of_one_run(recorder: &Recorder, run: &Evidence, usage: &Usage) -> Summary {
    let card = usage.gpu_index.and_then(|index| recorder.subject.machine.card(index));
    Summary {
        libraries: run.libraries.iter().join(";"),
        peak_mib: Some(usage.peak),
        context_mib: usage.shares.map(|shares| shares.context),
        implicit_mib: usage.shares.map(|shares| shares.implicit),
        allocations_mib: usage.shares.map(|shares| shares.allocations),
        held_at_exit_mib: usage.held_at_exit,
        repeats: 1,
        search: None,
        warnings: "not_searched".into(),
        ..of_run(recorder, card, Status::Ok)
    }
}

pub fn of_answer(recorder: &Recorder, measurement: &Measurement) -> Summary {
    let Options { repeats, search, .. } = recorder.subject.case.options;
    let figures = measurement.figures;
    let framework_mib = Some(measurement.answer.safe).filter(|_| measurement.method == Method::Fraction);
    let (card, answer, usage) = (measurement.card, &measurement.answer, measurement.usage());
    let usages = || measurement.controls.iter().map(|control| control.usages[0]);
    let peaks: Vec<_> = usages().map(|usage| usage.peak as f64).collect();
    let contexts: Vec<_> = usages().filter_map(|usage| Some(usage.shares?.context as f64)).collect();
    let spread = Spread::of(&peaks);
    let warnings: Vec<_> = measurement.warnings().map(|(code, _)| code).collect();
    Summary {
        repeats,
        search: Some(search),
        minimum_mib: Some(figures.minimum),
        minimum_fraction: card.map(|card| card.fraction(figures.minimum)),
        safe_mib: Some(figures.safe),
        recommended_mib: Some(figures.recommended),
        headroom_mib: card.and_then(|card| card.total.checked_sub(figures.minimum)),
        ballast_minimum_mib: match measurement.verification {
            Some(Verification::Minimum(mib)) => Some(mib),
            _ => None,
        },
        framework_mib,
        framework_fraction: card.zip(framework_mib).map(|(card, mib)| card.fraction(mib)),
        startup_mib: measurement.startup,
        peak_mean_mib: Some(rounded(peaks.mean(), 2)),
        peak_stddev_mib: spread.map(|spread| rounded(spread.stddev, 2)),
        peak_ci_low_mib: spread.map(|spread| rounded(spread.interval.0.max(0.0), 2)),
        peak_ci_high_mib: spread.map(|spread| rounded(spread.interval.1, 2)),
        context_stddev_mib: Spread::of(&contexts).map(|spread| rounded(spread.stddev, 2)),
        // With one run at each cap, no two could have disagreed.
        unsteady_mib: (repeats > 1).then_some(answer.unsteady),
        warnings: warnings.join(";"),
        windows: answer.windows.iter().map(|window| format!("{}..{}", window.from, window.to)).join(";"),
        coverage: Some(answer.coverage(measurement.settings.step)),
        recommended_passes: Some(answer.recommended_passes),
        failure_bound: failure_bound(answer.recommended_passes),
        ..of_one_run(recorder, measurement.control(), usage)
    }
}

pub fn of_trial(
    recorder: &Recorder,
    recorded: &Recorded,
    method: Method,
    name: TrialName,
    copies: usize,
) -> TrialRow {
    let Recorded { evidence, insight, .. } = recorded;
    let (cap, gpu) = (recorded.purpose.cap(), recorder.card.map(|card| card.index));
    let usage = evidence.usage_on(gpu);
    let seconds = |evidence: &Evidence| rounded(evidence.wall.as_secs_f64(), 3);
    TrialRow {
        case: recorder.subject.case.name.clone(),
        trial: name.number,
        method,
        gpu_index: gpu,
        cap_mib: cap,
        cap_fraction: cap.zip(recorder.card).map(|(cap, card)| card.fraction(cap)),
        outcome: recorded.outcome,
        exit_code: evidence.exit_code(),
        peak_mib: usage.map(|usage| usage.peak),
        context_mib: usage.and_then(|usage| Some(usage.shares?.context)),
        refusals: (!evidence.is_partial).then_some(evidence.counts.refusals()),
        wall_s: seconds(evidence),
        log: recorded.log.clone(),
        timeline: name.timeline,
        copies,
        span_from_mib: insight.map(|insight| insight.span.from),
        span_to_mib: insight.map(|insight| insight.span.to).filter(|&to| to < Mib::MAX),
        floor_mib: insight.and_then(|insight| insight.floor),
        read_free_size: insight.map(|insight| insight.read_free_size),
        ready_s: evidence.startup.as_deref().map(seconds),
    }
}
