//! Searches each line of a trial's output for `--expect` and `--reject`.

use regex::bytes::Regex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A longer line is searched in pieces of about this size.
const LONGEST_LINE: usize = 1 << 20;

/// The patterns of `--expect` and `--reject`.
#[derive(Clone, Default)]
pub struct Patterns {
    pub expect: Option<Regex>,
    pub reject: Option<Regex>,
}

/// How a trial's output failed the patterns.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum PatternMismatch {
    Missing,
    Rejected,
}

/// A search of output that arrives in pieces.
pub struct Scan {
    /// The patterns that have not matched yet.
    awaited: Patterns,
    /// Shared, so that it can be read while the trial runs.
    pub was_rejected: Arc<AtomicBool>,
    /// The current line, so far.
    line: Vec<u8>,
}

impl Scan {
    pub fn new(patterns: &Patterns) -> Self {
        Self { awaited: patterns.clone(), was_rejected: Arc::default(), line: Vec::new() }
    }

    /// Takes the next piece of output, and searches each line that it completes.
    pub fn add(&mut self, bytes: &[u8]) {
        if self.awaited.expect.is_none() && self.awaited.reject.is_none() {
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
        self.was_rejected.fetch_or(
            self.awaited.reject.take_if(|pattern| pattern.is_match(line)).is_some(),
            Relaxed,
        );
        self.line.clear();
    }

    /// Ends the search, and returns its result. A rejected line counts before a missing one.
    pub fn mismatch(mut self) -> Option<PatternMismatch> {
        if !self.line.is_empty() {
            self.end_line();
        }
        self.was_rejected
            .load(Relaxed)
            .then_some(PatternMismatch::Rejected)
            .or(self.awaited.expect.map(|_| PatternMismatch::Missing))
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
