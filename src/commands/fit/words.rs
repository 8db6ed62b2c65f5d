//! One case's answer, for the terminal.

use super::answer::{BallastCheck, Cause, FitAnswer};
use crate::cap::Device;
use crate::io::console::{self, printable};
use crate::io::message::read_end;
use crate::io::words::{counted, figure, wrapped};
use crate::judge::Flaw;
use crate::results::{FitRow, HOST_MEMORY_NOTE, LimitedBy, runtime_note};
use crate::warnings::Warning;
use itertools::Itertools;
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

/// The most characters of a workload's line that are shown.
const LONGEST_QUOTE: usize = 300;
static ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)(error|exception):").expect("the pattern is valid"));

/// The answer's first lines: the largest value, the next one, and the cap.
pub fn figures(answer: &FitAnswer, row: &FitRow) -> String {
    let (unit, room) = (row.method.unit(), row.cap_mib.saturating_sub(row.margin_mib));
    let mut lines = Vec::new();
    if let Some((value, trials)) = row.largest.zip(answer.largest()) {
        let figures = row.figures.0.iter().map(|(name, &it)| format!(", {name} {}", figure(it)));
        let remark = format!(
            "passed {} of {}, with a peak of {} {unit}{}",
            trials.passes().count(),
            trials.probes.len(),
            row.peak_mib.unwrap_or_default(),
            figures.format("")
        );
        lines.push([format!("Largest {}", row.parameter), value.to_string(), remark]);
    }
    if let Some((value, trials)) = row.next.and_then(|it| answer.values.get_key_value(&it)) {
        let label =
            if lines.is_empty() { format!("Lowest {}", row.parameter) } else { "Next".into() };
        let (failures, runs) = (trials.failures().count(), trials.probes.len());
        let remark = format!("failed {failures} of {runs}: it {}", row.reason);
        lines.push([label, value.to_string(), remark]);
    }
    let cap = match &*row.like {
        "" => format!("a cap of {}", row.cap_mib),
        card => format!("the {} of {card}", row.cap_mib),
    };
    let remark = format!("{unit}: {cap}, less a margin of {}", row.margin_mib);
    lines.push(["Within".into(), room.to_string(), remark]);
    let mut rows = lines.into_iter().map(|cells| cells.map(|cell| printable(&cell)));
    console::table(rows.next().unwrap_or_default(), 1..2, rows)
}

/// What the figures alone do not say: of the limit, of `--verify`, and each warning.
pub fn remarks(
    answer: &FitAnswer,
    row: &FitRow,
    warnings: &[Warning],
    folder: &Path,
) -> Vec<String> {
    let name = &row.parameter;
    let limit = match answer.cause() {
        None if row.limited_by == Some(LimitedBy::NotMemory) => {
            let next = row.next.unwrap_or_default();
            Some(format!("The limit is not memory: {name}={next} {}.", row.reason))
        }
        None => Some(format!("The whole range fits, so a larger {name} may too.")),
        Some(Cause { limited_by: LimitedBy::NotMemory, trial, .. }) => {
            Some(not_memory(row, trial.evidence.counts.read_free_size, &folder.join(&trial.log)))
        }
        Some(Cause { trial, .. }) if trial.flaw.as_ref().is_some_and(Flaw::is_partial_job) => {
            Some(format!(
                "With a larger {name}, the program does only a part of its job on this GPU. If \
                 that will do, add --allow-partial."
            ))
        }
        Some(Cause { limited_by: LimitedBy::Requirement, .. }) if row.largest.is_none() => {
            Some(format!(
                "No larger {name} was tried. If the figure improves as {name} grows, as \
                 throughput does, start the range higher."
            ))
        }
        Some(_) => None,
    };
    let verified = (answer.verification == Some(BallastCheck::Agrees))
        .then(|| "With the rest of the card really held, the outcome was the same.".to_owned());
    let on_host = row.host_mib.map(|mib| {
        format!("This card has too little room, so {mib} MiB of host memory stood in for the rest.")
    });
    let warnings = warnings.iter().map(|it| format!("Warning ({}): {it}", it.code()));
    limit.into_iter().chain(verified).chain(on_host).chain(warnings).collect()
}

/// Says that the next value fails whatever the memory, with the last error in its `log`, or else
/// its last line.
fn not_memory(row: &FitRow, has_read_free_size: bool, log: &Path) -> String {
    let end = read_end(log);
    let lines = || end.split(['\n', '\r']).map(str::trim);
    // Frameworks print tips after the error.
    let error = lines().rfind(|line| ERROR.is_match(line));
    let last = error.or(lines().rfind(|line| !line.is_empty()));
    let quote = last.map_or("It printed nothing.".into(), |line| {
        format!("It printed: {}", printable(&line.chars().take(LONGEST_QUOTE).collect::<String>()))
    });
    let unless = if has_read_free_size {
        ", unless it gave up on seeing how much of the whole card is free"
    } else {
        ""
    };
    let (name, next) = (&row.parameter, row.next.unwrap_or_default());
    format!("The limit is not memory: {name}={next} fails with no cap too{unless}. {quote}")
}

/// The closing lines of a run: what its figures are of, where they were measured, and the folder.
pub fn closing(rows: &[FitRow], why_next_fails: Option<String>, folder: &Path) -> String {
    let caveats = [
        runtime_note(rows.iter().map(|row| &row.runtime)),
        rows.iter().any(|row| row.device == Device::Cpu).then(|| HOST_MEMORY_NOTE.into()),
    ];
    let caveats: String = caveats.iter().flatten().map(|note| wrapped(note, 80) + "\n\n").collect();
    let cards = rows.iter().filter_map(|row| row.gpu_name.as_deref()).unique().join(" and ");
    let place = if cards.is_empty() { cards } else { format!(" on {cards}") };
    let trials = counted(rows.iter().map(|row| u64::from(row.trials)).sum(), "trial");
    let seconds: f64 = rows.iter().map(|row| row.wall_s).sum();
    let why = why_next_fails.map(|line| line + "\n").unwrap_or_default();
    format!("{caveats}{trials} in {seconds:.1} s{place}.\n{why}Results: {}", folder.display())
}
