//! A message for the user, which may end by quoting a trial's output.

use super::console::printable;
use serde::{Serialize, Serializer};
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// The most bytes of a log's end that are quoted.
const QUOTED_BYTES: usize = 4096;
/// The most lines of those that are quoted.
const QUOTED_LINES: usize = 15;
/// The line that minvram adds to a log when a server's load has failed. A quote ends before it, since
/// what the server prints as it is stopped would bury the cause.
pub const END_OF_THE_LOAD: &str = "[the load failed, so minvram stops the server here]";
/// How far from a log's end that line is looked for.
const SEARCHED_BYTES: u64 = 256 << 10;

/// A message in minvram's own words. Any quote of the workload's output is kept apart from them, so
/// that a short form can leave it out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    text: String,
    quote: Option<String>,
}

impl Message {
    /// `text`, followed by the last lines of `log`.
    pub fn quoting(text: impl Display, log: &Path) -> Self {
        let end = read_end(log);
        let lines: Vec<_> =
            end.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
        if lines.is_empty() {
            return format!("{text} It printed nothing.").into();
        }
        let last = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
        let quoted: String = last.iter().map(|line| format!("\n  | {}", printable(line))).collect();
        let quote = format!("The end of its output ({}):{quoted}", log.display());
        Self { text: text.to_string(), quote: Some(quote) }
    }

    /// This message with `start` in front of it.
    pub fn after(self, start: impl Display) -> Self {
        Self { text: format!("{start}{}", self.text), ..self }
    }

    /// Its first line, without any quoted output.
    pub fn headline(&self) -> &str {
        self.text.lines().next().unwrap_or_default().trim_end()
    }
}

/// The end of a log, up to any [`END_OF_THE_LOAD`]. Nothing if it cannot be read.
pub fn read_end(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SEARCHED_BYTES)))?;
        file.take(SEARCHED_BYTES).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let text = text.rsplit_once(END_OF_THE_LOAD).map_or(&*text, |(before, _)| before);
    text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES))..].to_owned()
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self { text, quote: None }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)?;
        self.quote.iter().try_for_each(|quote| write!(formatter, " {quote}"))
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
