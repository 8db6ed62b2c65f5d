//! A short list of distinct lines of text, within the ledger.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The lines, each with its line end, and then zeroes. Use it under the ledger's lock.
#[repr(transparent)]
pub struct Lines([AtomicU8; 4096]);

impl Lines {
    /// Adds `line`, unless it is there already or there is no room for it.
    pub fn add(&self, line: &str) {
        let text = self.text();
        if text.lines().any(|known| known == line) {
            return;
        }
        let room = self.0.get(text.len()..=text.len() + line.len()).unwrap_or_default();
        for (place, byte) in room.iter().zip(line.bytes().chain([b'\n'])) {
            place.store(byte, Relaxed);
        }
    }

    pub fn text(&self) -> String {
        let bytes = self.0.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
    }
}
