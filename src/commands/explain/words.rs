//! The sentences and tables that the terminal and the page share, and the terminal's text.

use super::Explanation;
use super::trying::TimedMinimum;
use crate::io::console::printable;
use crate::io::size::Mib;
use crate::io::words::{counted, wrapped};
use crate::recording::owners::{MemoryKind, SiteShare, WhichMoment};
use crate::render::table::{Section, Table, cells};
use crate::results::Summary;
use itertools::Itertools;

/// How many rows of the program's own memory the terminal shows.
const ROWS_ON_SCREEN: usize = 12;
/// A difference in time of less than this share may be chance: each side is one run.
const TIMING_NOISE: f64 = 0.05;

pub fn headline(Explanation { breakdown, .. }: &Explanation) -> String {
    let moment = match breakdown.basis {
        WhichMoment::PredictedMinimum => "the tightest moment (predicted minimum)",
        WhichMoment::Peak => "the peak",
    };
    format!("{} MiB at {moment}", breakdown.level)
}

/// Such as "embed on NVIDIA H200 (GPU 0)".
pub fn subject(Explanation { summary, .. }: &Explanation) -> String {
    let Summary { case, gpu_name, gpu_index, .. } = summary;
    let name = gpu_name.as_deref().unwrap_or("a card");
    printable(&format!("{case} on {name} (GPU {})", gpu_index.unwrap_or(0)))
}

/// The rows, with all but the `most` largest of the program's own summed up in the last.
pub fn table(explanation: &Explanation, most: usize) -> Table {
    let mut own = 0;
    let (shown, rest): (Vec<_>, Vec<_>) = explanation.breakdown.rows.iter().partition(|row| {
        let is_own = matches!(row.kind, MemoryKind::Throughout | MemoryKind::Temporary);
        own += usize::from(is_own);
        !is_own || own <= most
    });
    let row = |SiteShare { kind, site, mib }: &SiteShare| {
        let (kind, what) = kind.words();
        cells![*mib, kind, if what.is_empty() { site.words() } else { what.into() }, &*site.via]
    };
    let rest = (!rest.is_empty()).then(|| {
        let mib: Mib = rest.iter().map(|row| row.mib).sum();
        cells![
            mib,
            "",
            format!("{} of the program's", counted(rest.len() as u64, "smaller row")),
            ""
        ]
    });
    Table::new(["MiB", "Kind", "Held by", "Via"], 0..1, shown.into_iter().map(row).chain(rest))
}

/// What a reader must know of the level that is explained.
pub fn notes(explanation: &Explanation) -> Vec<String> {
    let Explanation { summary, breakdown, no_prediction, tried, .. } = explanation;
    let mut notes = Vec::new();
    let limit = summary.max_mib.map_or("with no cap".into(), |max| format!("under --max {max}MiB"));
    notes.push(match (breakdown.basis, summary.peak_mib) {
        (WhichMoment::PredictedMinimum, Some(peak)) => {
            format!("The minimum is predicted by a replay of one run {limit}, whose peak was {peak} MiB.")
        }
        _ => format!("This is one run {limit}."),
    });
    notes.extend(no_prediction.iter().map(|why| format!("It has no predicted minimum: {why}.")));
    notes.extend(explanation.lacks_python_lines.then(|| {
        "Some rows have no Python line: frames are read only from ordinary builds of CPython 3.9 to \
         3.15, and not once it shuts down."
            .into()
    }));
    let measured =
        tried.as_ref().and_then(|it| minimum_in(&it.as_it_is, summary)).or(summary.minimum_mib);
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

/// The advice that `--try` has not measured.
pub fn untried_advice(explanation: &Explanation) -> Vec<String> {
    let untried = explanation
        .advice
        .iter()
        .filter(|it| explanation.tried.is_none() || it.setting().is_none());
    untried.map(|advice| printable(&advice.to_string())).collect()
}

/// The title of that advice.
pub fn advice_title(explanation: &Explanation) -> &'static str {
    match explanation.tried.is_none() && explanation.advice.iter().any(|it| it.setting().is_some())
    {
        true => "What could help (not measured; --try measures the settings)",
        false => "What could help (not measured)",
    }
}

/// What `--try` measured, and a line to paste for each setting that helped.
pub fn tried(Explanation { tried, summary, .. }: &Explanation) -> Option<Section> {
    let tried = tried.as_ref()?;
    let (before, usual_time) =
        (minimum_in(&tried.as_it_is, summary)?, tried.as_it_is.time.as_secs_f64());
    let mut rows = vec![cells!["as it is", before, "", format!("{usual_time:.1} s"), ""]];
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
        let (after, time) = (minimum_in(measured, summary), measured.time.as_secs_f64());
        let slowdown = match time / usual_time {
            factor if (factor - 1.0).abs() < TIMING_NOISE => {
                format!("{factor:.2}x, about the same")
            }
            factor => format!("{factor:.2}x"),
        };
        let change = after.map(|after| format!("{:+}", after as i64 - before as i64));
        rows.push(cells![setting.to_string(), after, change, format!("{time:.1} s"), slowdown]);
        if after.is_some_and(|after| after < before) {
            let value = shlex::try_quote(&setting.value).unwrap_or_default();
            list.push(format!("export {}={value}", setting.name));
        }
    }
    notes.push("Each minimum is from a search with that setting alone, and each time from one run with no cap.".into());
    let table = Table::new(["Setting", "Minimum", "Change", "Time", "Slowdown"], 1..4, rows);
    Some(Section { title: "Measured with each setting".into(), table, list, command: None, notes })
}

/// The minimum on the GPU of `own`.
fn minimum_in(measured: &TimedMinimum, own: &Summary) -> Option<Mib> {
    measured.rows.iter().find(|row| row.gpu_index == own.gpu_index)?.minimum_mib
}

/// One explanation for the terminal.
pub fn screen(explanation: &Explanation) -> String {
    let mut paragraphs = vec![
        format!("{}: {}", subject(explanation), headline(explanation)),
        table(explanation, ROWS_ON_SCREEN).text(),
        wrapped(&notes(explanation).join(" "), 100),
    ];
    paragraphs.extend(tried(explanation).map(|section| section.text()));
    let advice = untried_advice(explanation);
    if !advice.is_empty() {
        let items = advice.iter().map(|it| format!("- {}", wrapped(it, 98).replace('\n', "\n  ")));
        paragraphs.push(format!("{}:\n{}", advice_title(explanation), items.format("\n")));
    }
    paragraphs.join("\n\n")
}
