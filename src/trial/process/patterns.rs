//! Searches each line of a trial's output for `--expect`, `--reject` and `--measure`.

use crate::scenario::{Measure, number_in};
use regex::bytes::{Captures, Match, Regex};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

/// A longer line is searched in pieces of about this size.
const LONGEST_LINE: usize = 1 << 20;

/// The most bytes that are kept of a figure's text. No number needs more.
const LONGEST_FIGURE: usize = 400;

/// The patterns of `--expect`, `--reject` and `--measure`.
#[derive(Clone, Default)]
pub struct Patterns {
    pub expect: Option<Regex>,
    pub reject: Option<Regex>,
    pub measures: Vec<Measure>,
}

/// By name, the text that each `--measure` matched last.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Figures(pub BTreeMap<String, String>);

/// What the patterns found in all of a trial's output.
#[derive(Default)]
pub struct PatternResults {
    pub mismatch: Option<PatternMismatch>,
    pub figures: Figures,
}

/// How a trial's output failed the patterns.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum PatternMismatch {
    /// No line matched `--expect`.
    Missing,
    /// A line matched `--reject`.
    Rejected,
}

/// A search of output that arrives in pieces.
pub struct OutputScan {
    /// The patterns that are still of use. `--expect` and `--reject` are not, once they match.
    awaited: Patterns,
    figures: Figures,
    /// Whether a line has matched `--reject`. It is shared, so that it can be read while the trial
    /// runs.
    pub was_rejected: Arc<AtomicBool>,
    /// The current line, so far.
    line: Vec<u8>,
}

impl OutputScan {
    pub fn new(patterns: &Patterns) -> Self {
        let (awaited, figures) = (patterns.clone(), Figures::default());
        Self { awaited, figures, was_rejected: Arc::default(), line: Vec::new() }
    }

    /// Takes the next piece of output, and searches each line that it completes.
    pub fn add(&mut self, bytes: &[u8]) {
        let Patterns { expect, reject, measures } = &self.awaited;
        if expect.is_none() && reject.is_none() && measures.is_empty() {
            return;
        }
        // A progress bar ends its lines with a carriage return.
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_end) {
            let end = piece.last().filter(|last| is_end(last));
            self.line.extend(&piece[..piece.len() - usize::from(end.is_some())]);
            if end.is_some() || self.line.len() >= LONGEST_LINE {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = &self.line;
        self.awaited.expect.take_if(|pattern| pattern.is_match(line));
        if self.awaited.reject.take_if(|pattern| pattern.is_match(line)).is_some() {
            self.was_rejected.store(true, Relaxed);
        }
        for Measure { name, pattern } in &self.awaited.measures {
            if let Some(found) = pattern.captures_iter(line).filter(|it| it.get(1).is_some()).last()
            {
                let figure = whole_figure(line, &found);
                let kept = &figure[..figure.len().min(LONGEST_FIGURE)];
                self.figures.0.insert(name.clone(), String::from_utf8_lossy(kept).into_owned());
            }
        }
        self.line.clear();
    }

    /// Ends the search, and returns its result. A rejected line counts before a missing one.
    pub fn finish(mut self) -> PatternResults {
        if !self.line.is_empty() {
            self.end_line();
        }
        let rejected = self.was_rejected.load(Relaxed).then_some(PatternMismatch::Rejected);
        let missing = self.awaited.expect.map(|_| PatternMismatch::Missing);
        PatternResults { mismatch: rejected.or(missing), figures: self.figures }
    }
}

/// The text of the group in `found`, widened to all of the number that it is a part of: `([0-9.]+)`
/// takes only the 1 of `1,020`. It is not widened on a side where the pattern says what comes next.
fn whole_figure<'a>(line: &'a [u8], found: &Captures) -> &'a [u8] {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(?:\B-)?\.?\d+(?:[.,'_]\d+)*(?:[eE][-+]?\d+)?").expect("it is valid")
    });
    let [all, mut group] = [0, 1].map(|at| found.get(at).map(|it| it.range()).unwrap_or_default());
    let overlaps = |number: &Match| number.start() < group.end && group.start < number.end();
    if let Some(number) = NUMBER.find_iter(line).find(overlaps) {
        if group.start == all.start {
            group.start = group.start.min(number.start());
        }
        if group.end == all.end {
            group.end = group.end.max(number.end());
        }
    }
    &line[group]
}

impl Figures {
    /// The figure `name`, if the output had it, and it is a number.
    pub fn get(&self, name: &str) -> Option<f64> {
        number_in(self.0.get(name)?)
    }

    /// Each figure that is a number.
    pub fn numbers(&self) -> BTreeMap<String, f64> {
        self.0.keys().filter_map(|name| Some((name.clone(), self.get(name)?))).collect()
    }
}

impl PatternMismatch {
    /// The mismatch in words that complete "its output ...".
    pub fn words(self) -> &'static str {
        match self {
            Self::Missing => "has no line that matches --expect",
            Self::Rejected => "has a line that matches --reject",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_a_whole_number_or_none() {
        let lines = [
            ("took ([0-9.]+)", "took 20.5 ms, in 3 steps", Some(20.5)),
            ("took ([0-9.]+)", "took 1.02e+03 ms", Some(1020.0)),
            ("took ([0-9.]+)", "took 1,020 ms", None),
            ("([0-9.]+) ms", "took 1,020 ms", None),
            ("([0-9.]+) ms", "took 1.02e+03 ms", Some(1020.0)),
            ("([0-9]+) ms", "took 20.7 ms", Some(20.7)),
            ("([0-9.]+) dB", "gain -3 dB", Some(-3.0)),
            ("([0-9.]+) ms", "10-20 ms", Some(20.0)),
            ("^row,([0-9]+),", "row,12,345", Some(12.0)),
        ];
        for (pattern, line, figure) in lines {
            let measures = vec![Measure::parse(&format!("x={pattern}")).unwrap()];
            let mut scan = OutputScan::new(&Patterns { measures, ..Patterns::default() });
            scan.add(line.as_bytes());
            assert_eq!(scan.finish().figures.get("x"), figure, "{line}");
        }
    }
}
