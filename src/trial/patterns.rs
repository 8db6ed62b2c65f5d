//! Holds each line of a trial's output against `--expect` and `--reject`.

use regex::bytes::Regex;

/// A longer line is searched in pieces of about this size.
const LONGEST_LINE: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Patterns {
    pub expect: Option<Regex>,
    pub reject: Option<Regex>,
}

pub struct Scan {
    /// Those that have not matched yet.
    awaited: Patterns,
    was_rejected: bool,
    line: Vec<u8>,
}

impl Scan {
    pub fn new(patterns: &Patterns) -> Self {
        Self { awaited: patterns.clone(), was_rejected: false, line: Vec::new() }
    }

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
        self.was_rejected |= self.awaited.reject.take_if(|pattern| pattern.is_match(line)).is_some();
        self.line.clear();
    }

    /// Completes "its output ...".
    pub fn objection(mut self) -> Option<String> {
        if !self.line.is_empty() {
            self.end_line();
        }
        let missing = self.awaited.expect.map(|_| "has no line that matches --expect".to_owned());
        self.was_rejected.then(|| "has a line that matches --reject".to_owned()).or(missing)
    }
}
