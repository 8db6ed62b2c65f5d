//! The answer as a person reads it: one screen, with the number to act on first.

use super::{Measurement, Recorder};
use crate::results::Summary;
use crate::search::Tally;
use crate::size::Mib;

pub fn describe(measurement: &Measurement, summary: &Summary, recorder: &Recorder) -> String {
    let (card, found, usage) = (measurement.card, &measurement.found, measurement.usage());
    let answer = found.answer;
    let row = |label: &str, mib: Mib, remark: String| format!("{label:<9}{mib:>7} MiB  {remark}");
    let base = if answer.safe == answer.minimum { "minimum" } else { "safe cap" };
    let share = 100.0 * card.fraction(answer.minimum);

    let mut lines = vec![
        row(
            "Ask for",
            answer.recommended,
            format!("the {base} plus a margin of {} MiB", found.settings.margin),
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

    let warnings = measurement.warnings().map(|(code, text)| format!("Warning ({code}): {text}"));
    for paragraph in gap(measurement).into_iter().chain(warnings) {
        lines.extend([String::new(), textwrap::fill(&paragraph, 80)]);
    }
    let pin = if recorder.machine().is_pinned { format!(" --gpu {}", card.index) } else { String::new() };
    let method = if summary.method == Default::default() {
        String::new()
    } else {
        format!(" --method {}", summary.method.name())
    };
    lines.extend([
        String::new(),
        format!("{} on {} ({} MiB), by {}", summary.case, card.name, card.total, summary.method.name()),
        format!(
            "Results: {} ({} trials, {:.0} s)",
            recorder.folder.path.display(),
            summary.trials,
            summary.wall_s
        ),
        format!(
            "Try it:  minvram run --cap {}MiB{method}{pin} -- {}",
            answer.recommended,
            recorder.runner.case.quoted_command()
        ),
    ]);
    lines.join("\n")
}

fn bracket(Measurement { found, .. }: &Measurement) -> String {
    let passes = found.search.tally(found.answer.minimum).passes;
    let below = found.answer.minimum.saturating_sub(found.settings.step);
    match found.search.tally(below) {
        Tally { failures: 0, .. } => format!("passed {passes} of {passes}; a smaller --step may find less"),
        Tally { failures, passes: lucky } => {
            format!("passed {passes} of {passes}; {below} MiB failed {failures} of {}", failures + lucky)
        }
    }
}

fn gap(measurement: &Measurement) -> Option<String> {
    let gap = measurement.usage().peak.saturating_sub(measurement.found.answer.minimum);
    let cause = match measurement.found.at_minimum.counts.refusals() {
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
