//! The answer as a person reads it: one screen, with the number to act on first.

use super::{prediction, trade_off, vllm_parts};
use crate::advice;
use crate::io::size::Mib;
use crate::io::words::{or_empty, wrapped};
use crate::results::{HOST_MEMORY_NOTE, Summary, runtime_note};
use crate::search::{NeedSource, Tally, Variation};
use crate::session::executor::{Executor, UpperBound};
use crate::session::measure::Measurement;
use crate::session::retyped;
use crate::warnings::{BallastFinding, Warning};
use itertools::Itertools;
use std::path::Path;

/// One case's answer in words.
pub struct AnswerText {
    /// The whole answer, as it is printed.
    pub screen: String,
    /// Its warnings and what was seen under the minimum, which are on the screen too.
    pub warnings: Vec<String>,
    /// Its tables of speed, which are on the screen too.
    pub trade_offs: Vec<String>,
    /// How to pin a vLLM that sizes itself by the card. It goes before the screen.
    pub pinning: Option<String>,
}

/// Words the answer. There is a measurement and a row for each GPU, and at least one of each.
pub fn describe(measurements: &[Measurement], rows: &[Summary], executor: &Executor) -> AnswerText {
    let (prepared, folder) = (executor.prepared(), executor.folder());
    let (mut lines, mut warnings, summary) = (Vec::new(), Vec::new(), &rows[0]);
    let mut add = |block: String| lines.extend([block, String::new()]);
    for (measurement, row) in measurements.iter().zip(rows) {
        let gpu = row.gpu_index.filter(|_| rows.len() > 1).map(|index| format!("GPU {index}"));
        add(gpu.iter().cloned().chain(figures(measurement, row)).join("\n"));
        if let Some(parts) = vllm_parts::of(executor, measurement) {
            let each = parts.iter().map(|(name, mib, remark)| line(name, *mib, "MiB", remark));
            add(each.map(|line| line.trim_end().to_owned()).join("\n"));
        }
        let on_gpu = gpu.map(|gpu| format!(", {gpu}")).unwrap_or_default();
        let own = measurement
            .warnings()
            .iter()
            .map(|warning| format!("Warning ({}{on_gpu}): {warning}", warning.code()))
            .collect_vec();
        trade_off::table(measurement).into_iter().for_each(&mut add);
        seen_below(measurement)
            .iter()
            .chain(&gap(measurement))
            .chain(&prediction::paragraph(measurement))
            .chain(&untried(measurement))
            .chain(&own)
            .for_each(|paragraph| add(wrapped(paragraph, 80)));
        warnings.extend(seen_below(measurement).into_iter().chain(own));
    }
    let model = prepared.model.as_ref().map(|model| {
        let settings = summary.settings.replace(';', ", ");
        let note = or_empty(runtime_note([&summary.runtime]));
        format!("{} with {} MiB of weights: {settings}. {note}", model.family, model.weights)
    });
    let host = measurements[0].card.is_none().then(|| HOST_MEMORY_NOTE.to_owned());
    model.iter().chain(&host).for_each(|paragraph| add(wrapped(paragraph, 80)));

    let place = |measurement: &Measurement| {
        measurement.card.as_ref().map_or("the CPU (host memory)".into(), |card| {
            format!("{} ({} MiB)", card.name, card.total)
        })
    };
    let (places, folder) =
        (measurements.iter().map(place).unique().join(" and "), folder.display());
    lines.push(format!("{} on {places}, by {}", summary.case, summary.method.name()));
    lines.push(format!("Results: {folder} ({} trials, {:.0} s)", summary.trials, summary.wall_s));
    for (measurement, row) in measurements.iter().zip(rows) {
        let gpu = row.gpu_index.filter(|_| rows.len() > 1).map(|index| format!(" on GPU {index}"));
        let is_steady = measurement.answer.variation.is_none();
        if let Some((cap, log)) = measurement.nearest_failure.as_ref().filter(|_| is_steady) {
            lines.push(format!("Why {cap} MiB fails{}: {}", or_empty(gpu), log.display()));
        }
    }
    let cap = measurements
        .iter()
        .map(|measurement| measurement.answer.recommended)
        .max()
        .unwrap_or_default();
    let is_beyond = measurements.iter().any(|it| it.offer.larger_card().is_some());
    lines.push(format!(
        "{} {}",
        if is_beyond { "Try it on a larger card:" } else { "Try it: " },
        retyped::run_command(prepared, summary.framework_mib.unwrap_or(cap))
    ));
    let trade_offs = measurements.iter().filter_map(trade_off::table).collect();
    AnswerText { screen: lines.join("\n"), warnings, trade_offs, pinning: None }
}

/// Words what a search had shown when it was stopped, with this `row` and its `warnings`.
pub fn describe_upper_bound(
    bound: &UpperBound,
    row: &Summary,
    warnings: &[Warning],
    folder: &Path,
) -> AnswerText {
    let (unit, warnings) =
        (row.method.unit(), warnings.iter().map(Warning::with_its_code).collect_vec());
    let figures = [
        line(
            "Ask for",
            row.recommended_mib.unwrap_or_default(),
            unit,
            "at most: an upper bound, with its margin",
        ),
        line("Fits in", bound.passed, unit, "the lowest cap that had passed, above every failure"),
    ];
    let paragraphs = warnings.iter().map(|warning| wrapped(warning, 80));
    let screen = format!(
        "{}\n\n{}\n\nResults: {}",
        figures.join("\n"),
        paragraphs.format("\n\n"),
        folder.display()
    );
    AnswerText { screen, warnings, trade_offs: Vec::new(), pinning: None }
}

fn line(label: &str, mib: Mib, unit: &str, remark: &str) -> String {
    format!("{label:<9}{mib:>7} {unit}  {remark}")
}

/// The lines that stand for the minimum, if the need varies.
fn distribution(measurement: &Measurement, variation: &Variation) -> Vec<String> {
    let (Variation { needs, highest, .. }, unit) = (variation, measurement.method.unit());
    // A framework's limit leaves out contexts and kernels.
    let whole = |mib: Mib| mib + measurement.caps.minimum - highest;
    let (most, source) = match variation.source {
        NeedSource::Replay => ("the most that a run needed", "by a replay of each"),
        NeedSource::Peak => ("the most that a run needed", "by their peaks"),
        NeedSource::Cap => ("no run failed with this much", "by the caps that they had"),
    };
    let margin = measurement.settings.margin;
    vec![
        line(
            "Ask for",
            measurement.caps.recommended,
            unit,
            &format!("for 99 runs in 100, plus a margin of {margin} MiB"),
        ),
        line("Highest", whole(*highest), unit, &format!("{most}; the need varies")),
        line(
            "Median",
            whole(needs.median()),
            unit,
            &format!("of {} runs, {source}", needs.all().len()),
        ),
        line(
            "Lowest",
            whole(needs.lowest()),
            unit,
            &format!("their standard deviation is {:.0} MiB", needs.stddev()),
        ),
    ]
}

/// The block of figures for one GPU, a line each.
fn figures(measurement: &Measurement, summary: &Summary) -> Vec<String> {
    let (answer, usage, unit) = (measurement.caps, measurement.usage(), measurement.method.unit());
    let row = |label: &str, mib: Mib, remark: String| line(label, mib, unit, &remark);
    let variation = measurement.answer.variation.as_ref();
    let is_set_by_a_first_run = Some(answer.safe) == summary.first_run_mib;
    let is_set_by_a_failure =
        answer.safe != answer.minimum && !is_set_by_a_first_run && variation.is_none();
    let base = if answer.safe == answer.minimum {
        "minimum"
    } else if is_set_by_a_first_run {
        "first run"
    } else {
        "safe cap"
    };
    let share = 100.0 * summary.minimum_fraction.unwrap_or_default();

    let mut lines = match variation {
        Some(variation) => distribution(measurement, variation),
        None => vec![
            row(
                "Ask for",
                answer.recommended,
                format!("the {base} plus a margin of {} MiB", measurement.settings.margin),
            ),
            row("Minimum", answer.minimum, bracket(measurement)),
        ],
    };
    let beyond = measurement.offer.larger_card().filter(|card| answer.minimum > card.room);
    if let Some(card) = beyond {
        let room = match summary.gpu_total_mib {
            _ if summary.max_mib == Some(card.room) => "--max allows",
            Some(total) if total - card.room > total / 100 => "was free on this card",
            _ => "this card has",
        };
        let remark = format!("more than {room}; host memory stood in for the rest");
        lines.push(row("Over by", answer.minimum - card.room, remark));
        lines.extend(advice::cards_that_fit(summary).map(|it| format!("Fits     {it}")));
    }
    if let Some((fraction, mib)) = summary.framework_fraction.zip(summary.framework_mib) {
        lines.push(row(
            "Limit",
            mib,
            format!("the fraction {fraction}; contexts and kernels come on top"),
        ));
    }
    if let Some(mib) = measurement.startup {
        lines.push(row("Startup", mib, "enough to get ready, before any load".into()));
    }
    if let Some(mib) = summary.first_run_mib {
        lines.push(row("First run", mib, "the first control's peak".into()));
    }
    if is_set_by_a_failure {
        let remark = match measurement.search.tally(measurement.answer.safe).passes {
            0 => "the control's peak, just above the highest failure",
            _ => "the lowest pass above every failure",
        };
        lines.push(row("Safe", answer.safe, remark.into()));
    }
    if let Some(predicted) = &measurement.answer.predicted {
        let remark = prediction::remark(predicted, measurement.method);
        lines.push(row("Predicted", predicted.minimum, remark));
    }
    if let Some(mib) = summary.ballast_minimum_mib {
        lines.push(row("Ballast", mib, "the minimum with the rest of the card held".into()));
    }
    if let Some(BallastFinding::PassesAt(mib)) = measurement.verification {
        lines.push(row("Ballast", mib, "passed with the rest of the card held".into()));
    }
    if let Some(mib) = summary.headroom_mib.filter(|_| beyond.is_none()) {
        let need = if variation.is_some() { "highest need" } else { "minimum" };
        lines.push(row("Headroom", mib, format!("the {need} is {share:.2}% of the card")));
    }
    let parts = usage.parts.map(|parts| format!(": {parts}")).unwrap_or_default();
    lines.push(row("Peak", usage.peak, format!("{}{parts}", measurement.offer)));
    if let (None, Some(stddev), Some(low), Some(high)) =
        (variation, summary.peak_stddev_mib, summary.peak_ci_low_mib, summary.peak_ci_high_mib)
    {
        let remark = format!(
            "standard deviation of {} peaks; 95% interval {low:.0} to {high:.0}",
            summary.repeats
        );
        lines.push(format!("Spread   {stddev:>7.1} MiB  {remark}"));
    }
    lines
}

/// Says how low the workload was seen to exit 0 under its minimum, and what it left out there.
fn seen_below(measurement: &Measurement) -> Option<String> {
    let seen = &measurement.seen_below;
    let (cap, flaw) = seen.first()?;
    let partial = seen.get(1).map(|(cap, flaw)| format!(" At {cap} MiB it {flaw}."));
    let is_partial = seen.iter().any(|(_, flaw)| flaw.is_partial_job());
    let remedy = if is_partial { " To measure that, add --allow-partial." } else { "" };
    Some(format!("It still exits 0 at {cap} MiB, but it {flaw}.{}{remedy}", or_empty(partial)))
}

/// A paragraph on the caps above the minimum that no trial covers. `None` if there are none: an
/// untried cap under the minimum cannot make the answer too low.
fn untried(Measurement { answer, settings, .. }: &Measurement) -> Option<String> {
    let mut above = answer.unknown.iter().filter(|span| span.to > answer.minimum).peekable();
    let (from, to) = (above.peek()?.from, above.last()?.to);
    if answer.predicted.as_ref().is_some_and(|predicted| predicted.was_trusted) {
        return Some(format!(
            "Not every cap from {from} to {to} MiB was tried, but all were replayed, and none from \
             {} MiB up is predicted to fail.",
            answer.safe
        ));
    }
    let remedy = if settings.is_thorough {
        "--thorough tried an even spread of caps"
    } else {
        "--thorough tries the rest"
    };
    Some(format!(
        "Not every cap from {from} to {to} MiB was tried. A few programs fail at a cap above their \
         minimum; {remedy}."
    ))
}

/// How the minimum and the cap under it fared, such as "passed 3 of 3; 1640 MiB failed 3 of 3".
fn bracket(Measurement { search, answer, settings, method, .. }: &Measurement) -> String {
    let held = if !method.abilities().caps_whole_process {
        format!("held at a limit of {}: ", answer.minimum)
    } else {
        String::new()
    };
    let passes = search.tally(answer.minimum).passes;
    let below = answer.minimum.saturating_sub(settings.step);
    match search.tally(below) {
        Tally { failures: 0, .. } => {
            format!("{held}passed {passes} of {passes}; a smaller --step may find less")
        }
        Tally { failures, passes: lucky, .. } => {
            format!(
                "{held}passed {passes} of {passes}; {below} MiB failed {failures} of {}",
                failures + lucky
            )
        }
    }
}

/// A paragraph on why the peak is far above the minimum. `None` if it is not.
fn gap(measurement: &Measurement) -> Option<String> {
    let gap = measurement.usage().peak.saturating_sub(measurement.caps.minimum);
    let cause = match measurement.at_minimum.counts.refusals() {
        _ if !measurement.has_large_gap() => return None,
        _ if !measurement.method.abilities().sees_refusals => {
            "the framework keeps a cache, or a pool, up to its limit"
        }
        _ if measurement.control().is_partial => {
            "the workload keeps a cache, or takes memory only because it is there"
        }
        _ if measurement.at_minimum.loss.is_some() => {
            &format!("at the minimum it goes without {}", measurement.at_minimum.loss.as_ref()?)
        }
        _ if measurement.answer.rests_on_replayed_samples() => {
            "PyTorch keeps a cache, which it drops when it is refused memory"
        }
        _ if measurement.has_adapted() => "on a smaller card the workload asks for less",
        0 => "the driver keeps freed pool or graph memory until the card is full",
        _ => "when it is refused memory, the workload drops a cache or a workspace",
    };
    Some(format!(
        "The peak is {gap} MiB above the minimum: {cause}. Where nothing enforces a cap, expect \
         the workload to take its peak."
    ))
}
