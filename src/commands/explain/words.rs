//! The sentences and tables that the terminal and the page share, and the terminal's text.

use super::Explanation;
use super::explanation::RefusedRequest;
use crate::advice::table_of_roles;
use crate::io::console::printable;
use crate::io::size::Mib;
use crate::io::words::{counted, wrapped};
use crate::recording::owners::{SiteShare, WhichMoment};
use crate::render::table::{Section, Table, cells};
use crate::results::Summary;
use crate::warnings::Warning;
use itertools::Itertools;
use std::time::Duration;

/// How many rows of the program's own memory the terminal shows.
const ROWS_ON_SCREEN: usize = 12;
/// A difference in time of less than this share may be chance: each side is one run.
const TIMING_NOISE: f64 = 0.05;

pub fn headline(
    Explanation { summary, breakdown, has_failed, refused, .. }: &Explanation,
) -> String {
    let level = breakdown.level;
    match (refused, breakdown.basis) {
        (Some(refused), _) => {
            format!("out of memory with {level} MiB held, when it asked for {}", more(refused))
        }
        _ if *has_failed => format!("out of memory, with {level} MiB held at the peak"),
        (_, WhichMoment::PredictedMinimum) => {
            format!("{level} MiB at the tightest moment (predicted minimum)")
        }
        (_, WhichMoment::EstimatedMinimum) => {
            let at_least = if summary.is_a_lower_bound() { "at least " } else { "" };
            format!("{at_least}{level} MiB at the tightest moment (estimated minimum)")
        }
        _ => format!("{level} MiB at the peak"),
    }
}

/// The size of a request, such as "512 MiB more".
fn more(request: &RefusedRequest) -> String {
    request.mib.map_or("room for a context or a kernel".into(), |mib| format!("{mib} MiB more"))
}

/// Names the request that a run died of.
pub fn refusal(explanation: &Explanation) -> Option<String> {
    explanation
        .refused
        .as_ref()
        .map(|it| format!("The refused request was at {}.", it.site.words_with_via()))
}

/// Names the case and its GPU, such as "embed on NVIDIA H200 (GPU 0)".
pub fn subject(Explanation { summary, .. }: &Explanation) -> String {
    let Summary { case, gpu_name, gpu_index, .. } = summary;
    let name = gpu_name.as_deref().unwrap_or("a card");
    printable(&match summary.method.is_an_estimate() {
        true => format!("{case} on {name} (estimated with no GPU)"),
        false => format!("{case} on {name} (GPU {})", gpu_index.unwrap_or(0)),
    })
}

/// The rows, with all but the `most` largest of the program's own summed up in the last.
pub fn table(explanation: &Explanation, most: usize) -> Table {
    let mut own = 0;
    let (shown, rest): (Vec<_>, Vec<_>) = explanation.breakdown.rows.iter().partition(|row| {
        let is_own = row.kind.is_the_programs_own();
        own += usize::from(is_own);
        !is_own || own <= most
    });
    let row = |SiteShare { kind, role, site, mib }: &SiteShare| {
        let (kind, what) = kind.words();
        let owner = if what.is_empty() { site.words_with_caller() } else { what.into() };
        cells![*mib, role.words(), kind, owner, &*site.via]
    };
    let rest = (!rest.is_empty()).then(|| {
        let mib: Mib = rest.iter().map(|row| row.mib).sum();
        cells![
            mib,
            "",
            "",
            format!("{} of the program's", counted(rest.len() as u64, "smaller row")),
            ""
        ]
    });
    Table::new(
        ["MiB", "Role", "Kind", "Held by", "Via"],
        0..1,
        shown.into_iter().map(row).chain(rest),
    )
}

/// What a reader must know of the level that is explained.
pub fn notes(explanation: &Explanation) -> Vec<String> {
    let Explanation { summary, breakdown, no_prediction, tried, .. } = explanation;
    let sentence = |warning: &Warning| format!("Note: {warning}");
    let mut notes = Vec::from_iter(explanation.warnings.iter().rev().map(sentence));
    if breakdown.basis == WhichMoment::EstimatedMinimum {
        return notes;
    }
    let limit = match (summary.host_mib, summary.max_mib) {
        (Some(host), _) => format!("in which {host} MiB of host memory stood in for the card's"),
        (None, Some(max)) => format!("under --max {max}MiB"),
        (None, None) => "with no cap".into(),
    };
    notes.push(match (breakdown.basis, summary.peak_mib) {
        _ if explanation.has_failed => {
            "This run did only a part of its job, so the whole may need much more.".into()
        }
        (WhichMoment::PredictedMinimum, Some(peak)) => {
            format!("The minimum is predicted by a replay of one run {limit}, whose peak was {peak} MiB.")
        }
        _ => format!("This is one run {limit}."),
    });
    notes.extend(explanation.first_refused.iter().map(|first| {
        format!(
            "It first ran out of memory when it asked for {} at {}.",
            more(first),
            first.site.words_with_via()
        )
    }));
    notes.extend(no_prediction.iter().map(|why| format!("It has no predicted minimum: {why}.")));
    notes.extend(explanation.lacks_python_lines.then(|| {
        "Some rows have no Python line: frames are read only from ordinary builds of CPython 3.9 to \
         3.15, and not once it shuts down."
            .into()
    }));
    if explanation.has_failed {
        return notes;
    }
    let measured =
        tried.as_ref().and_then(|it| it.as_it_is.minimum_beside(summary)).or(summary.minimum_mib);
    notes.push(match measured {
        Some(minimum) => format!("A search measured a minimum of {minimum} MiB."),
        None if explanation.read_free_size => {
            "The program reads how much memory is free, so it may take far less on a smaller card. \
             minvram find measures that."
                .into()
        }
        None => "minvram find measures the minimum.".into(),
    });
    notes
}

/// How it fits the card of `--like`.
pub fn on_card(explanation: &Explanation) -> Option<Section> {
    explanation.on_card.as_ref().map(|advice| advice.section())
}

/// The advice that `--try` has not measured, and that is not ranked for a card.
pub fn untried_advice(explanation: &Explanation) -> Vec<String> {
    let is_ranked = explanation.on_card.as_ref().is_some_and(|it| it.has_savings());
    let untried = explanation
        .advice
        .iter()
        .filter(|it| !is_ranked || it.most_freed().is_none())
        .filter(|it| explanation.tried.is_none() || it.setting().is_none());
    untried.map(|advice| printable(&advice.to_string())).collect()
}

/// The title above [`untried_advice`].
pub fn advice_title(explanation: &Explanation) -> &'static str {
    let can_be_tried = explanation.tried.is_none()
        && !explanation.has_failed
        && !explanation.summary.method.is_an_estimate();
    match can_be_tried && explanation.advice.iter().any(|it| it.setting().is_some()) {
        true => "What could help (not measured; --try measures the settings)",
        false => "What could help (not measured)",
    }
}

/// What `--try` measured, and a line to paste for each setting that helped.
pub fn tried(Explanation { tried, summary, .. }: &Explanation) -> Option<Section> {
    let tried = tried.as_ref()?;
    let (before, usual_time) = (tried.as_it_is.minimum_beside(summary)?, tried.as_it_is.time);
    let seconds = |time: Option<Duration>| time.map(|it| format!("{:.1} s", it.as_secs_f64()));
    let mut rows = vec![cells!["as it is", before, "", seconds(usual_time), ""]];
    let (mut list, mut notes) = (Vec::new(), Vec::new());
    for (setting, measured) in &tried.settings {
        let measured = match measured {
            Ok(measured) => measured,
            Err(failure) => {
                notes.push(format!(
                    "With {setting} there is no answer: {}",
                    failure.reason().headline()
                ));
                continue;
            }
        };
        let (after, time) = (measured.minimum_beside(summary), measured.time);
        let slowdown =
            time.zip(usual_time).map(|(time, usual)| match time.div_duration_f64(usual) {
                factor if (factor - 1.0).abs() < TIMING_NOISE => {
                    format!("{factor:.2}x, about the same")
                }
                factor => format!("{factor:.2}x"),
            });
        let change = after.map(|after| format!("{:+}", after as i64 - before as i64));
        rows.push(cells![setting.to_string(), after, change, seconds(time), slowdown]);
        if after.is_some_and(|after| after < before) {
            let value = shlex::try_quote(&setting.value).unwrap_or_default();
            list.push(format!("export {}={value}", setting.name));
        }
    }
    notes.push(format!(
        "Each minimum is from a search with that setting alone. {}",
        match usual_time {
            Some(_) => "A setting that helps is timed in one run with no cap.",
            None => "Nothing is timed, since host memory stood in for the card's.",
        }
    ));
    let table = Table::new(["Setting", "Minimum", "Change", "Time", "Slowdown"], 1..4, rows);
    Some(Section { title: "Measured with each setting".into(), table, list, command: None, notes })
}

/// One explanation for the terminal.
pub fn screen(explanation: &Explanation) -> String {
    let mut paragraphs = vec![format!("{}: {}", subject(explanation), headline(explanation))];
    paragraphs.extend(refusal(explanation));
    paragraphs.extend([
        table_of_roles(&explanation.breakdown).text(),
        table(explanation, ROWS_ON_SCREEN).text(),
        match explanation.summary.method.is_an_estimate() {
            // The last of these ends in a command, which must stay on one line.
            true => notes(explanation).join("\n"),
            false => wrapped(&notes(explanation).join(" "), 100),
        },
    ]);
    paragraphs.extend(tried(explanation).iter().chain(&on_card(explanation)).map(Section::text));
    let advice = untried_advice(explanation);
    if !advice.is_empty() {
        let items = advice.iter().map(|it| format!("- {}", wrapped(it, 98).replace('\n', "\n  ")));
        paragraphs.push(format!("{}:\n{}", advice_title(explanation), items.format("\n")));
    }
    paragraphs.join("\n\n")
}
