//! Quotes a trial's log.

use super::console::printable;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

pub const LOG_TAIL_LEAD: &str = "The end of its output";

/// The last lines of a log, to end an error message with.
pub fn log_tail(path: &Path) -> String {
    const BYTES: u64 = 4096;
    const LINES: usize = 15;
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(BYTES)))?;
        file.take(BYTES).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return "It printed nothing.".into();
    }
    let quoted: String = lines[lines.len().saturating_sub(LINES)..]
        .iter()
        .map(|line| format!("\n  | {}", printable(line)))
        .collect();
    format!("{LOG_TAIL_LEAD} ({}):{quoted}", path.display())
}
