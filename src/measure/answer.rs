//! The answer as a person reads it: one screen, with the number to act on first.

use super::Measurement;
use super::recorder::Recorder;
use super::subject::Subject;
use crate::cap::Method;
use crate::results::{CANDLE_NOTE, HOST_MEMORY_NOTE, Summary};
use crate::scenario::{self, Template, Workload};
use crate::search::{Span, Tally};
use crate::size::Mib;

pub struct Text {
    pub screen: String,
    /// They are on the screen too.
    pub warnings: Vec<String>,
}

pub fn describe(measurement: &Measurement, summary: &Summary, recorder: &Recorder) -> Text {
    let warnings =
        Vec::from_iter(measurement.warnings().map(|(code, text)| format!("Warning ({code}): {text}")));
    let model = recorder.subject.model.as_ref().map(|model| {
        let settings = summary.settings.replace(';', ", ");
        format!("{} with {} MiB of weights: {settings}. {CANDLE_NOTE}", model.family, model.weights)
    });
    let host = measurement.card.is_none().then(|| HOST_MEMORY_NOTE.to_owned());
    let mut lines = figures(measurement, summary);
    for paragraph in gap(measurement).iter().chain(&warnings).chain(&model).chain(&host) {
        lines.extend([String::new(), textwrap::fill(paragraph, 80)]);
    }
    let place = (measurement.card)
        .map_or("the CPU (host memory)".into(), |card| format!("{} ({} MiB)", card.name, card.total));
    lines.extend([
        String::new(),
        format!("{} on {place}, by {}", summary.case, summary.method.name()),
        format!(
            "Results: {} ({} trials, {:.0} s)",
            recorder.folder.path.display(),
            summary.trials,
            summary.wall_s
        ),
        format!("Try it:  {}", run_command(recorder.subject, measurement.answer.recommended)),
    ]);
    Text { screen: lines.join("\n"), warnings }
}

fn figures(measurement: &Measurement, summary: &Summary) -> Vec<String> {
    let (card, answer, usage) = (measurement.card, &measurement.answer, measurement.usage());
    let unit = if card.is_some() { "MiB" } else { "MiB of host memory" };
    let row = |label: &str, mib: Mib, remark: String| format!("{label:<9}{mib:>7} {unit}  {remark}");
    let base = if answer.safe == answer.minimum { "minimum" } else { "safe cap" };
    let share = 100.0 * summary.minimum_fraction.unwrap_or_default();

    let mut lines = vec![
        row(
            "Ask for",
            answer.recommended,
            format!("the {base} plus a margin of {} MiB", measurement.settings.margin),
        ),
        row("Minimum", answer.minimum, bracket(measurement)),
    ];
    if answer.safe > answer.minimum {
        lines.push(row("Safe", answer.safe, "the lowest pass above every failure".into()));
    }
    lines.extend(
        summary
            .ballast_minimum_mib
            .map(|mib| row("Ballast", mib, "the minimum with the rest of the card held".into())),
    );
    lines.extend(
        summary
            .headroom_mib
            .map(|mib| row("Headroom", mib, format!("the minimum is {share:.2}% of the card"))),
    );
    let shares = usage.shares.map(|shares| format!(": {shares}")).unwrap_or_default();
    lines.push(row("Peak", usage.peak, format!("{}{shares}", measurement.control_terms)));
    if let (Some(stddev), Some(low), Some(high)) =
        (summary.peak_stddev_mib, summary.peak_ci_low_mib, summary.peak_ci_high_mib)
    {
        let remark =
            format!("standard deviation of {} peaks; 95% interval {low:.0} to {high:.0}", summary.repeats);
        lines.push(format!("Spread   {stddev:>7.1} MiB  {remark}"));
    }
    lines.push(coverage(measurement));
    lines
}

fn coverage(Measurement { answer, settings, .. }: &Measurement) -> String {
    let Span { from, to } = answer.range;
    let remark = match answer.unknown.last() {
        None => "",
        Some(highest) if highest.to < answer.minimum && answer.is_exact => ", all above the minimum",
        Some(_) if settings.is_thorough => ", evenly spread",
        Some(_) => "; --thorough tries more",
    };
    format!(
        "Covered  {:>7.1} %    of the caps from {from} to {to} MiB{remark}",
        100.0 * answer.coverage(settings.step)
    )
}

/// The case as one trial under `cap`, for a shell.
fn run_command(Subject { case, machine, .. }: &Subject, cap: Mib) -> String {
    // Only the command has its placeholders filled, so variables that hold one go there.
    let (per_trial, fixed): (Vec<_>, Vec<_>) =
        case.environment.iter().partition(|(_, value)| value.names().next().is_some());
    let mut words = Vec::new();
    if case.folder.is_some() || !fixed.is_empty() {
        words.push("env".to_owned());
        words.extend(case.folder.iter().flat_map(|folder| ["-C".into(), folder.to_string_lossy().into()]));
        words.extend(fixed.iter().map(|(name, value)| format!("{name}={}", value.text())));
    }
    words.extend(["minvram", "run", "--cap", &format!("{cap}MiB")].map(String::from));
    match case.options.method {
        Method::Intercept => {}
        Method::Heap => words.extend(["--device", "cpu"].map(String::from)),
        method => words.extend(["--method", method.name()].map(String::from)),
    }
    if machine.is_pinned {
        words.extend(["--gpu".into(), machine.cards[0].index.to_string()]);
    }
    match &case.workload {
        Workload::Command(command) => {
            words.push("--".into());
            words.extend((!per_trial.is_empty()).then(|| "env".into()));
            words.extend(per_trial.iter().map(|(name, value)| format!("{name}={}", value.retyped())));
            words.extend(command.iter().map(Template::retyped));
        }
        Workload::Model { name, values } => {
            words.extend(["--model".into(), name.clone()]);
            words.extend(
                values.iter().flat_map(|(name, value)| ["--param".into(), format!("{name}={value}")]),
            );
        }
    }
    scenario::quoted(&words)
}

fn bracket(Measurement { search, answer, settings, .. }: &Measurement) -> String {
    let passes = search.tally(answer.minimum).passes;
    let below = answer.minimum.saturating_sub(settings.step);
    match search.tally(below) {
        Tally { failures: 0, .. } => format!("passed {passes} of {passes}; a smaller --step may find less"),
        Tally { failures, passes: lucky, .. } => {
            format!("passed {passes} of {passes}; {below} MiB failed {failures} of {}", failures + lucky)
        }
    }
}

fn gap(measurement: &Measurement) -> Option<String> {
    let gap = measurement.usage().peak.saturating_sub(measurement.answer.minimum);
    let cause = match measurement.at_minimum.counts.refusals() {
        _ if !measurement.has_large_gap() => return None,
        _ if measurement.control().is_partial => {
            "the workload keeps a cache, or takes memory only because it is there"
        }
        _ if measurement.has_adapted() => "on a smaller card the workload asks for less",
        0 => "the driver keeps freed pool or graph memory until the card is full",
        _ => "when it is refused memory, the workload drops a cache or does without",
    };
    Some(format!(
        "The peak is {gap} MiB above the minimum: {cause}. Where nothing enforces a cap, expect the \
         workload to take its peak."
    ))
}
