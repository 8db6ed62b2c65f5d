//! The answer as a person reads it. It leads with what to ask for and whether that fits, and has a
//! further line only where that changes what one should do. `summary.csv` keeps the rest.

use super::{trade_off, vllm_parts};
use crate::advice::{self, CardAdvice, KnownNeed, LikeCard};
use crate::cards;
use crate::io::size::Mib;
use crate::io::words::{counted, or_empty, wrapped};
use crate::results::{HOST_MEMORY_NOTE, Summary, runtime_note};
use crate::search::{NeedSource, Tally, Variation};
use crate::session::executor::{Executor, UpperBound};
use crate::session::measure::Measurement;
use crate::session::retyped;
use crate::warnings::{BallastFinding, Warning, WarningCode};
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
pub fn describe(
    measurements: &[Measurement],
    rows: &[Summary],
    executor: &Executor,
    like: Option<&LikeCard>,
) -> AnswerText {
    let (prepared, summary) = (executor.prepared(), &rows[0]);
    let on_like = like.and_then(|like| CardAdvice::new(like, rows, KnownNeed::Searched, Vec::new));
    let most = rows.iter().filter_map(|row| row.recommended_mib).max();
    let (mut blocks, mut warnings) = (Vec::new(), Vec::new());
    for (measurement, row) in measurements.iter().zip(rows) {
        let gpu = row.gpu_index.filter(|_| rows.len() > 1).map(|index| format!("GPU {index}"));
        let fits = match &on_like {
            // That verdict is of the fullest GPU.
            Some(advice) => (row.recommended_mib == most).then(|| advice.headline.clone()),
            None => fits(measurement, row, rows.len() == 1),
        };
        let lines = gpu.iter().cloned().chain([ask_for(measurement, row)]);
        let lines = lines.chain(over_by(measurement, row)).chain(fits);
        blocks.push(lines.chain(figures(measurement, row)).join("\n"));
        if let Some(parts) = vllm_parts::of(executor, measurement) {
            let each = parts.iter().map(|(name, mib, remark)| line(name, *mib, "MiB", remark));
            blocks.push(each.map(|line| line.trim_end().to_owned()).join("\n"));
        }
        blocks.extend(trade_off::table(measurement));
        let on_gpu = or_empty(gpu.map(|gpu| format!(" for {gpu}")));
        let own = measurement.warnings().into_iter().map(|it| format!("Warning{on_gpu}: {it}"));
        let own = seen_below(measurement).into_iter().chain(spared(measurement, row)).chain(own);
        let own = own.collect_vec();
        blocks.extend(own.iter().chain(&untried(measurement)).map(|text| wrapped(text, 80)));
        warnings.extend(own);
    }
    let model = prepared.model.as_ref().map(|model| {
        let settings = summary.settings.replace(';', ", ");
        let note = or_empty(runtime_note([&summary.runtime]));
        format!("{} with {} MiB of weights: {settings}. {note}", model.family, model.weights)
    });
    let host = measurements[0].card.is_none().then(|| HOST_MEMORY_NOTE.to_owned());
    blocks.extend(model.iter().chain(&host).map(|paragraph| wrapped(paragraph, 80)));

    let cap = measurements.iter().map(|it| it.answer.recommended).max().unwrap_or_default();
    // With --like, nothing above names the card that it ran on.
    let place = summary.gpu_name.as_ref().filter(|_| like.is_some());
    let place = or_empty(place.map(|name| format!(", on {}", cards::label_of(name))));
    let is_beyond = measurements.iter().any(|it| it.offer.larger_card().is_some());
    blocks.push(format!(
        "Results: {} ({}, {:.0} s{place})\n{} {}",
        executor.folder().display(),
        counted(summary.trials.into(), "trial"),
        summary.wall_s,
        if is_beyond { "Try it on a larger card:" } else { "Try it: " },
        retyped::run_command(prepared, summary.framework_mib.unwrap_or(cap))
    ));
    let trade_offs = measurements.iter().filter_map(trade_off::table).collect();
    AnswerText { screen: blocks.join("\n\n"), warnings, trade_offs, pinning: None }
}

/// Words what a search had shown when it was stopped, with this `row` and its `warnings`.
pub fn describe_upper_bound(
    bound: &UpperBound,
    row: &Summary,
    warnings: &[Warning],
    folder: &Path,
) -> AnswerText {
    let (unit, warnings) =
        (row.method.unit(), warnings.iter().map(Warning::paragraph).collect_vec());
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

/// The line with the cap to ask for, and what that is made of.
fn ask_for(measurement: &Measurement, summary: &Summary) -> String {
    let caps = measurement.caps;
    let base = match caps.safe {
        _ if measurement.answer.variation.is_some() => "for 99 runs in 100,".into(),
        safe if safe == caps.minimum => "the minimum".into(),
        safe if Some(safe) == summary.first_run_mib => format!("{safe} for a first run,"),
        safe => format!("{safe}, which is above every failure,"),
    };
    let remark = format!("{base} plus a margin of {} MiB", measurement.settings.margin);
    line("Ask for", caps.recommended, measurement.method.unit(), &remark)
}

/// The line on how much the card lacked, if host memory had to stand in for that.
fn over_by(measurement: &Measurement, summary: &Summary) -> Option<String> {
    let (caps, room) = (measurement.caps, measurement.offer.larger_card()?.room);
    let need = [caps.minimum, caps.safe].into_iter().find(|&need| need > room)?;
    let what = match measurement.card.as_ref()?.total {
        _ if summary.max_mib == Some(room) => "--max allows",
        total if total.saturating_sub(room) > total / 100 => "was free on this card",
        _ => "this card has",
    };
    let remark = format!("more than {what}, before the margin; host memory stood in");
    Some(line("Over by", need - room, "MiB", &remark))
}

/// The line on whether it fits the card that it ran on. It names others too, if that is the `only_gpu`.
fn fits(measurement: &Measurement, summary: &Summary, only_gpu: bool) -> Option<String> {
    if summary.warnings.has(WarningCode::BallastDisagrees) {
        // The warning has the figure to go by.
        return None;
    }
    let (caps, card) = (measurement.caps, measurement.card.as_ref()?);
    let name = cards::label_of(&card.name);
    let here = match [caps.recommended, caps.safe].map(|need| card.total.checked_sub(need)) {
        [Some(spare), _] => format!("an idle {name} with {spare} MiB to spare"),
        [_, Some(left)] => format!("an idle {name}, but with a margin of only {left} MiB"),
        _ => return Some(format!("Fits     not this {name}; {}", advice::cards_that_fit(summary))),
    };
    let others = if only_gpu { advice::other_cards_that_fit(summary) } else { None };
    Some(format!("Fits     {here}{}", or_empty(others.map(|others| format!("; also {others}")))))
}

/// The lines that stand for the minimum, if the need varies.
fn distribution(measurement: &Measurement, variation: &Variation) -> Vec<String> {
    let (Variation { needs, highest, .. }, unit) = (variation, measurement.method.unit());
    let whole = |mib| measurement.whole_process(mib);
    let most = match variation.source {
        NeedSource::Replay => "the most that a run needed, by a replay of each",
        NeedSource::Peak => "the most that a run needed, by their peaks",
        NeedSource::Cap => "no run failed with this much",
    };
    let spread = format!(
        "of {} runs; the lowest is {}, and the standard deviation {:.0}",
        needs.all().len(),
        whole(needs.lowest()),
        needs.stddev()
    );
    vec![
        line("Highest", whole(*highest), unit, most),
        line("Median", whole(needs.median()), unit, &spread),
    ]
}

/// The minimum, what an option asked for, and the peak if the cap to ask for would not hold it.
fn figures(measurement: &Measurement, summary: &Summary) -> Vec<String> {
    let row = |label, mib, remark: &str| line(label, mib, measurement.method.unit(), remark);
    let mut lines = match &measurement.answer.variation {
        Some(variation) => distribution(measurement, variation),
        None => vec![row("Minimum", measurement.caps.minimum, &bracket(measurement))],
    };
    if let Some((fraction, mib)) = summary.framework_fraction.zip(summary.framework_mib) {
        let remark = format!("the fraction {fraction}; contexts and kernels come on top");
        lines.push(row("Limit", mib, &remark));
    }
    if let Some(mib) = summary.ballast_minimum_mib {
        lines.push(row("Ballast", mib, "the minimum with the rest of the card held"));
    }
    if let Some(BallastFinding::PassesAt(mib)) = measurement.verification {
        lines.push(row("Ballast", mib, "passed with the rest of the card held"));
    }
    let peak = measurement.usage().peak;
    if peak > measurement.caps.recommended {
        let remark = format!("{}: plan with this where programs share a card", measurement.offer);
        lines.push(row("Peak", peak, &remark));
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

/// Names what the workload does without at its minimum. Only its author knows if that is harmless.
fn spared(measurement: &Measurement, summary: &Summary) -> Option<String> {
    let loss = measurement.at_minimum.loss.as_ref()?;
    // A partial job has its own warning.
    let is_partial = summary.warnings.has(WarningCode::OtherTraffic);
    (!is_partial).then(|| format!("At the minimum it goes without {loss}."))
}

/// A paragraph on the caps that neither a trial nor a replay covers. `None` unless one lies above the
/// cap to ask for, where a real card could fail.
fn untried(Measurement { answer, settings, .. }: &Measurement) -> Option<String> {
    if answer.predicted.as_ref().is_some_and(|predicted| predicted.was_trusted) {
        return None;
    }
    let mut above = answer.unknown.iter().filter(|span| span.to > answer.recommended).peekable();
    let (from, to) = (above.peek()?.from.max(answer.recommended), above.last()?.to);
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
