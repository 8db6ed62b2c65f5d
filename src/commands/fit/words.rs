//! One case's answer, for the terminal.

use super::answer::{BallastCheck, Cause, FitAnswer};
use crate::cap::Device;
use crate::cards;
use crate::io::console::{self, printable};
use crate::io::message::read_end;
use crate::io::words::{counted, figure, or_empty, wrapped};
use crate::judge::Flaw;
use crate::results::{self, FitRow, HOST_MEMORY_NOTE, LimitedBy, runtime_note};
use crate::warnings::Warning;
use itertools::Itertools;
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

/// The most characters of a workload's line that are shown.
const LONGEST_QUOTE: usize = 300;
static ERROR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)(error|exception):").expect("the pattern is valid"));

/// One case's answer in words.
pub struct FitText {
    /// The first lines: the largest value, the next one, and the cap.
    pub figures: String,
    pub remarks: Vec<String>,
    /// The line that names the log of the next value, or the command that settles an estimate.
    pub last_line: Option<String>,
}

/// The answer's first lines: the largest value, the next one, and the cap.
pub fn figures(answer: &FitAnswer, row: &FitRow) -> String {
    let (unit, room) = (row.method.unit(), row.cap_mib.saturating_sub(row.margin_mib));
    let largest = answer.largest().map(|trials| {
        let figures = row.figures.0.iter().map(|(name, &it)| format!(", {name} {}", figure(it)));
        format!(
            "passed {} of {}, with a peak of {} {unit}{}",
            trials.passes().count(),
            trials.probes.len(),
            row.peak_mib.unwrap_or_default(),
            figures.format("")
        )
    });
    let next = row.next.and_then(|value| answer.values.get(&value)).map(|trials| {
        let (failures, runs) = (trials.failures().count(), trials.probes.len());
        match failures {
            0 => format!("passed {runs} of {runs}, but it {}", row.reason),
            _ => format!("failed {failures} of {runs}: it {}", row.reason),
        }
    });
    let within = format!("{unit}: {}, less a margin of {}", cap(row), row.margin_mib);
    figure_table(row, [largest, next], [room.to_string(), within])
}

/// Lays those lines out. The `largest` and the `next` value each get one if they have a remark.
pub fn figure_table(
    row: &FitRow,
    [largest, next]: [Option<String>; 2],
    [room, within]: [String; 2],
) -> String {
    let next_label =
        if largest.is_none() { format!("Lowest {}", row.parameter) } else { "Next".into() };
    let lines = [
        largest.map(|remark| [format!("Largest {}", row.parameter), or_empty(row.largest), remark]),
        next.map(|remark| [next_label, or_empty(row.next), remark]),
        Some(["Within".into(), room, within]),
    ];
    let mut rows = lines.into_iter().flatten().map(|cells| cells.map(|cell| printable(&cell)));
    console::table(rows.next().unwrap_or_default(), 1..2, rows)
}

/// The cap that was asked for, such as "the 22518 of L4".
pub fn cap(row: &FitRow) -> String {
    match &*row.like {
        "" => format!("a cap of {}", row.cap_mib),
        card => format!("the {} of {}", row.cap_mib, cards::label_of(card)),
    }
}

/// Says why no larger value was tried, for a search in which none failed.
pub fn end_of_the_range(row: &FitRow) -> String {
    match row.next {
        Some(next) => format!("The limit is not memory: {}={next} {}.", row.parameter, row.reason),
        None => format!("The whole range fits, so a larger {} may too.", row.parameter),
    }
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
        None => Some(end_of_the_range(row)),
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
    let warnings = warnings.iter().map(Warning::paragraph);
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

/// The `vllm serve` line of each case's largest value, if any is on vLLM.
pub fn serve_lines(rows: &[FitRow]) -> Option<String> {
    let names = rows.iter().map(FitRow::name_of_the_largest).collect_vec();
    results::serve_lines(names.iter().zip(rows).map(|(name, row)| (&**name, &row.serve_line)))
}

/// The closing lines of a run: what its figures are of, where they were measured, and the folder.
pub fn closing(rows: &[FitRow], last_line: Option<String>, folder: &Path) -> String {
    let caveats = [
        runtime_note(rows.iter().map(|row| &row.runtime)),
        rows.iter().any(|row| row.device == Device::Cpu).then(|| HOST_MEMORY_NOTE.into()),
    ];
    let caveats: String = caveats.iter().flatten().map(|note| wrapped(note, 80) + "\n\n").collect();
    let cards = rows.iter().filter_map(|row| row.gpu_name.as_deref()).unique().join(" and ");
    let place = match rows.iter().any(|row| row.method.is_an_estimate()) {
        _ if cards.is_empty() => cards,
        true => format!(", estimated for {cards} with no GPU"),
        false => format!(" on {cards}"),
    };
    let trials = counted(rows.iter().map(|row| u64::from(row.trials)).sum(), "trial");
    let seconds: f64 = rows.iter().map(|row| row.wall_s).sum();
    let why = last_line.map(|line| line + "\n").unwrap_or_default();
    format!("{caveats}{trials} in {seconds:.1} s{place}.\n{why}Results: {}", folder.display())
}
