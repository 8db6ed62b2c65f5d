//! The wording that the outputs share, and the terminal's table.

use crate::cap::Method;
use crate::gate::{Ruling, Verdict};
use crate::io::console::{self, printable};
use crate::io::words::{counted, or_empty};
use crate::results::HOST_MEMORY_NOTE;
use crate::scenario::Metric;
use itertools::Itertools;

pub const HEADER: [&str; 8] = ["Case", "Result", "Limit", "Baseline", "Change", "Trials", "Measured", ""];

/// A pass under a limit has only a peak, which is never shown as a minimum.
pub fn cells(ruling: &Ruling) -> [String; 8] {
    let unit = ruling.unit();
    let measured = match (ruling.minimum_mib, ruling.peak_mib, ruling.metric) {
        (Some(minimum), ..) => format!("minimum {minimum} {unit}"),
        (None, Some(peak), Metric::Minimum) => format!("peak {peak} {unit} under the limit"),
        (None, Some(peak), Metric::Peak) => format!("peak {peak} {unit} with no cap"),
        (None, None, _) => String::new(),
    };
    [
        ruling.case.clone(),
        ruling.verdict.words().into(),
        or_empty(ruling.limit_mib),
        or_empty(ruling.baseline_mib),
        ruling.growth_mib.map(|growth| format!("{growth:+}")).unwrap_or_default(),
        ruling.trials.to_string(),
        measured,
        ruling.driver_change().unwrap_or_default(),
    ]
    .map(|text| printable(&text))
}

/// Such as "3 cases: 1 over the limit, 2 within the limit".
pub fn tally(rulings: &[Ruling]) -> String {
    let counts = rulings.iter().map(|ruling| ruling.verdict).sorted().dedup_with_count();
    let words = |(count, verdict)| match verdict {
        Verdict::Over => format!("{count} over the limit"),
        Verdict::NotMeasured => format!("{count} not measured"),
        Verdict::NoLimit => format!("{count} with no limit"),
        Verdict::Measured => format!("{count} measured"),
        Verdict::Fits => format!("{count} within the limit"),
    };
    match rulings.len() {
        0 => "no cases".into(),
        all => format!("{}: {}", counted(all as u64, "case"), counts.map(words).join(", ")),
    }
}

/// Its warnings and its hint, each with a label.
pub fn remarks(ruling: &Ruling) -> impl Iterator<Item = String> {
    let warnings = ruling.warnings.iter().map(|warning| format!("Warning: {warning}"));
    warnings.chain(ruling.hint.iter().map(|hint| format!("Hint: {hint}")))
}

/// What the table does not say. Empty for a plain pass.
pub fn details(ruling: &Ruling) -> String {
    let has_news = !ruling.verdict.is_a_pass() || ruling.growth_mib.is_some_and(|growth| growth != 0);
    has_news.then(|| ruling.message.clone()).into_iter().chain(remarks(ruling)).join("\n")
}

pub fn screen(rulings: &[Ruling]) -> String {
    let mut paragraphs = vec![console::table(HEADER, 2..6, rulings.iter().map(cells))];
    // What stops many cases alike, such as having no GPU, is said once.
    for (text, alike) in &rulings.iter().chunk_by(|ruling| details(ruling)) {
        let alike = alike.collect_vec();
        let others = if alike.len() > 1 { format!(" and {} more", alike.len() - 1) } else { String::new() };
        if !text.is_empty() {
            paragraphs.push(format!("{}{others}: {text}", printable(&alike[0].case)));
        }
    }
    if rulings.iter().any(|ruling| ruling.method == Method::Heap) {
        paragraphs.push(HOST_MEMORY_NOTE.into());
    }
    paragraphs.push(tally(rulings));
    paragraphs.join("\n\n")
}
