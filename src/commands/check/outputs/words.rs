//! The wording that the outputs share, and the terminal's table.

use crate::commands::check::CheckResult;
use crate::io::console::{self, printable};
use crate::io::words::{counted, or_empty};
use crate::judge::Verdict;
use crate::results::HOST_MEMORY_NOTE;
use crate::scenario::Metric;
use crate::warnings::Warning;
use itertools::Itertools;

/// The table's columns. The last has no title, and notes a change of driver.
pub fn header(results: &[CheckResult]) -> [&'static str; 8] {
    let is_estimated = results.iter().any(|result| result.method.is_an_estimate());
    let figure = if is_estimated { "Estimated" } else { "Measured" };
    ["Case", "Result", "Limit", "Baseline", "Change", "Trials", figure, ""]
}

/// A result's row of the table. A pass under a limit has only a peak, never shown as a minimum.
pub fn cells(result: &CheckResult) -> [String; 8] {
    let unit = result.method.unit();
    let measured = match (result.minimum_mib, result.peak_mib, result.metric) {
        (Some(minimum), ..) => format!("minimum {minimum} {unit}"),
        (None, Some(peak), Metric::Minimum) => format!("peak {peak} {unit}, capped at the limit"),
        (None, Some(peak), Metric::Peak) => format!("peak {peak} {unit} with no cap"),
        (None, None, _) => String::new(),
    };
    [
        result.case.clone(),
        match result.verdict {
            Verdict::Measured if result.method.is_an_estimate() => "estimated".into(),
            verdict => verdict.words().into(),
        },
        or_empty(result.limit_mib),
        or_empty(result.baseline_mib),
        result.growth_mib.map(|growth| format!("{growth:+}")).unwrap_or_default(),
        result.trials.to_string(),
        measured,
        result.driver_change().unwrap_or_default(),
    ]
    .map(|text| printable(&text))
}

/// Counts the verdicts, such as "3 cases: 1 over the limit, 2 within the limit".
pub fn tally(results: &[CheckResult]) -> String {
    let counts = results.iter().map(|result| result.verdict).sorted().dedup_with_count();
    let words = |(count, verdict)| match verdict {
        Verdict::Over => format!("{count} over the limit"),
        Verdict::NotMeasured => format!("{count} not measured"),
        Verdict::NoLimit => format!("{count} with no limit"),
        Verdict::Measured if results.iter().any(|it| it.method.is_an_estimate()) => {
            format!("{count} estimated")
        }
        Verdict::Measured => format!("{count} measured"),
        Verdict::Fits => format!("{count} within the limit"),
    };
    match results.len() {
        0 => "no cases".into(),
        all => format!("{}: {}", counted(all as u64, "case"), counts.map(words).join(", ")),
    }
}

/// What grew and shrank in a result, its warnings and its hint, each with a label, and its advice.
pub fn remarks(result: &CheckResult) -> impl Iterator<Item = String> {
    let warnings = result.warnings.iter().map(Warning::paragraph);
    let grown = result.grown.iter().map(|grown| format!("Grew: {}", grown.words('+')));
    let shrunk = result.shrunk.iter().map(|shrunk| format!("Shrank: {}", shrunk.words('-')));
    grown
        .chain(shrunk)
        .chain(warnings)
        .chain(result.hint.iter().map(|hint| format!("Hint: {hint}")))
        .chain(result.advice.iter().map(|line| printable(line)))
}

/// What the table does not say of a result: its message and remarks. Empty for a plain pass.
pub fn details(result: &CheckResult) -> String {
    let has_news = !result.verdict.is_a_pass()
        || result.is_sampled
        || result.growth_mib.is_some_and(|growth| growth != 0);
    let tolerance = result.tolerance_mib.filter(|_| result.verdict == Verdict::Measured);
    let tolerance =
        tolerance.map(|mib| format!("A later check lets it grow by {mib} MiB (--tolerance)."));
    let message = has_news.then(|| result.message.to_string());
    message.into_iter().chain(tolerance).chain(remarks(result)).join("\n")
}

/// The results for the terminal: the table, each case's details, and the tally.
pub fn screen(results: &[CheckResult]) -> String {
    let mut paragraphs = vec![console::table(header(results), 2..6, results.iter().map(cells))];
    // What stops many cases alike, such as having no GPU, is said once.
    for (text, alike) in &results.iter().chunk_by(|result| details(result)) {
        let alike = alike.collect_vec();
        let others =
            if alike.len() > 1 { format!(" and {} more", alike.len() - 1) } else { String::new() };
        if !text.is_empty() {
            paragraphs.push(format!("{}{others}: {text}", printable(&alike[0].case)));
        }
    }
    if results.iter().any(|result| result.method.measures_host_memory()) {
        paragraphs.push(HOST_MEMORY_NOTE.into());
    }
    paragraphs.push(tally(results));
    paragraphs.join("\n\n")
}
