//! Makes a case's rows of `summary.csv` from a measurement, one run, or the reason for neither.

use super::measurement::Measurement;
use super::replayed::NoPrediction;
use crate::io::exit::{Failure, Status};
use crate::results::{
    FORMAT, FigureCell, NeedsCell, PredictionStatus, Spread, Summary, failure_bound, rounded,
};
use crate::scenario::{Case, Options};
use crate::search::{Needs, Span};
use crate::session::executor::{Executor, UpperBound};
use crate::session::prepared::PreparedCase;
use crate::system::gpu::Card;
use crate::trial::{Evidence, Usage};
use crate::warnings::{BallastFinding, StoredCodes, Warning};
use itertools::Itertools;
use statrs::statistics::Statistics;

/// The row of a case that never got as far as a trial.
pub fn of_untried_case(case: &Case, failure: &Failure) -> Summary {
    let status = match failure {
        // A model whose weights are over --max leaves nothing to measure.
        Failure::OverCap(_) => Status::DoesNotFit,
        other => other.status(),
    };
    of_case(case, status)
}

/// The cells that the case alone decides.
fn of_case(case: &Case, status: Status) -> Summary {
    Summary {
        format: FORMAT,
        case: case.name.clone(),
        status,
        method: case.options.method,
        device: case.options.device,
        repeats: case.options.repeats,
        search: Some(case.options.strategy(false)),
        max_mib: case.options.max,
        conditions: case.options.conditions(),
        scenario: case.scenario().unwrap_or_default().into(),
        model: case.model().unwrap_or_default().into(),
        shard: case.shard.map(|shard| shard.number),
        shards: case.shard.map(|shard| shard.count),
        total_cases: case.total_cases.try_into().ok(),
        ..Summary::default()
    }
}

/// The cells that are known once a case is ready to run.
pub fn of_prepared_case(prepared: &PreparedCase, status: Status) -> Summary {
    let model = prepared.model.as_ref();
    let values = model.iter().flat_map(|model| &model.values);
    Summary {
        environment: prepared.program.known_settings().join(";"),
        driver_version: prepared.machine.driver_version.clone(),
        runtime: model.map(|model| model.runtime_label.clone()).unwrap_or_default(),
        settings: values.map(|(name, value)| format!("{name}={value}")).join(";"),
        weights_mib: model.map(|model| model.weights),
        serve_line: prepared.serve_line(None),
        ..of_case(prepared.case, status)
    }
}

/// The row of a case that was tried, with the cells that are known whether or not it has an answer.
pub fn of_run(executor: &Executor, card: Option<&Card>, status: Status) -> Summary {
    let cost = executor.cost();
    Summary {
        gpu_index: card.map(|card| card.index),
        gpu_name: card.map(|card| card.name.clone()),
        gpu_total_mib: card.map(|card| card.total),
        trials: cost.trials,
        jobs: Some(cost.most_copies).filter(|&copies| copies > 0),
        wall_s: rounded(cost.time.as_secs_f64(), 3),
        ..of_prepared_case(executor.prepared(), status)
    }
    .with_part(executor.part)
}

/// The row of a check that needed no search. It has a peak, and no minimum.
pub fn of_one_run(executor: &Executor, run: &Evidence, usage: &Usage) -> Summary {
    let card = usage.gpu_index.and_then(|index| executor.prepared().machine.card(index));
    Summary {
        libraries: run.libraries.iter().join(";"),
        peak_mib: Some(usage.peak),
        context_mib: usage.parts.map(|parts| parts.context),
        processes: usage.parts.and(usage.processes),
        implicit_mib: usage.parts.map(|parts| parts.implicit),
        allocations_mib: usage.parts.map(|parts| parts.allocations),
        held_at_exit_mib: usage.held_at_exit,
        repeats: 1,
        search: None,
        figures: FigureCell(if run.host_mib().is_some() {
            [].into()
        } else {
            run.figures.numbers()
        }),
        host_mib: run.host_mib(),
        warnings: StoredCodes::of([&Warning::NotSearched])
            .with(&executor.part.map(Warning::OnlyAPart)),
        ..of_run(executor, card, Status::Ok)
    }
}

/// The row of a search that was stopped once it had this `bound`, and its warnings.
pub fn of_upper_bound(executor: &Executor, bound: &UpperBound) -> (Summary, Vec<Warning>) {
    let part = executor.part.map(Warning::OnlyAPart);
    let warnings = [Warning::UpperBound].into_iter().chain(part).collect_vec();
    let row = Summary {
        safe_mib: Some(bound.safe),
        recommended_mib: Some(bound.safe + executor.options().margin),
        warnings: StoredCodes::of(&warnings),
        ..of_one_run(executor, &bound.control, &bound.control.usages[0])
    };
    (row, warnings)
}

/// The row of a case with an answer.
pub fn of_answer(executor: &Executor, measurement: &Measurement) -> Summary {
    let options @ &Options { repeats, .. } = executor.options();
    let caps = measurement.caps;
    let framework_mib = Some(measurement.safe_limit())
        .filter(|_| !measurement.method.abilities().caps_whole_process);
    let (card, answer, usage) =
        (measurement.card.as_ref(), &measurement.answer, measurement.usage());
    // Controls that were run to explain something are left out, so that `repeats` counts the peaks.
    let needs = answer.variation.as_ref().map(|variation| &variation.needs);
    let usages = || measurement.controls.iter().take(repeats as usize).map(|it| it.usages[0]);
    let peaks: Vec<_> = usages().map(|usage| usage.peak as f64).collect();
    let contexts: Vec<_> = usages().filter_map(|usage| Some(usage.parts?.context as f64)).collect();
    let (spread, predicted) = (Spread::of(&peaks), answer.predicted.as_ref());

    Summary {
        repeats,
        search: Some(options.strategy(predicted.is_some())),
        minimum_mib: Some(caps.minimum),
        minimum_fraction: card.map(|card| card.fraction(caps.minimum)),
        safe_mib: Some(caps.safe),
        recommended_mib: Some(caps.recommended),
        headroom_mib: card.and_then(|card| card.total.checked_sub(caps.minimum)),
        ballast_minimum_mib: match measurement.verification {
            Some(BallastFinding::Minimum(mib)) => Some(mib),
            _ => None,
        },
        framework_mib,
        framework_fraction: card.zip(framework_mib).map(|(card, mib)| card.fraction(mib)),
        host_mib: measurement.at_minimum.host_mib().or(measurement.control().host_mib()),
        startup_mib: measurement.startup,
        peak_mean_mib: Some(rounded(peaks.mean(), 2)),
        peak_stddev_mib: spread.map(|spread| rounded(spread.stddev, 2)),
        peak_ci_low_mib: spread.map(|spread| rounded(spread.interval.0.max(0.0), 2)),
        peak_ci_high_mib: spread.map(|spread| rounded(spread.interval.1, 2)),
        context_stddev_mib: Spread::of(&contexts).map(|spread| rounded(spread.stddev, 2)),
        // With one run at each cap, no two could have disagreed.
        unsteady_mib: needs.map(|it| answer.minimum - it.lowest()).or((repeats > 1).then_some(0)),
        needs_mib: NeedsCell(needs.cloned()),
        need_source: answer.variation.as_ref().map(|it| it.source),
        need_median_mib: needs.map(Needs::median),
        need_stddev_mib: needs.map(|needs| rounded(needs.stddev(), 2)),
        warnings: StoredCodes::of(&measurement.warnings()),
        windows: ranges_cell(&answer.windows),
        prediction: prediction_status(measurement),
        predicted_mib: predicted.map(|predicted| predicted.minimum),
        predicted_windows: predicted.map_or(String::new(), |it| ranges_cell(&it.windows)),
        predicted_to_mib: predicted.and_then(|predicted| predicted.up_to),
        coverage: needs.is_none().then(|| answer.coverage(measurement.settings.step)),
        recommended_passes: Some(answer.recommended_passes),
        failure_bound: failure_bound(answer.recommended_passes),
        first_run_mib: measurement.first_run.as_ref().map(|run| run.usages[0].peak),
        partial_mib: measurement.seen_below.first().map(|&(cap, _)| cap),
        slowdown: measurement.speed.slowdown.map(|factor| rounded(factor, 2)),
        figures: FigureCell(measurement.speed.figures_at(Some(answer.recommended))),
        control_figures: FigureCell(measurement.speed.figures_at(None)),
        ..of_one_run(executor, measurement.control(), usage)
    }
}

/// A cell such as `1644..1708;3180..3244`.
pub fn ranges_cell(spans: &[Span]) -> String {
    spans.iter().map(|span| format!("{}..{}", span.from, span.to)).join(";")
}

fn prediction_status(measurement: &Measurement) -> Option<PredictionStatus> {
    Some(match &measurement.no_prediction {
        None if measurement.answer.predicted.as_ref()?.has_held => PredictionStatus::Agreed,
        None => PredictionStatus::Contradicted,
        Some(NoPrediction::TooManyEvents) => PredictionStatus::TooManyEvents,
        Some(NoPrediction::Damaged(_)) => PredictionStatus::Damaged,
        Some(NoPrediction::NotReproduced) => PredictionStatus::NotReproduced,
        Some(NoPrediction::TooLongToReplay) => PredictionStatus::TooLongToReplay,
    })
}
