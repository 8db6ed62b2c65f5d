//! Reads the text files that people write, and points at lines in them.

use super::console::printable;
use super::exit::Failure;
use crate::ledger::MIB;
use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a file of at most `largest_mib`, as UTF-8 or whatever a byte-order mark says.
pub fn read(path: &Path, largest_mib: u64) -> Result<String, Failure> {
    let name = path.display().to_string();
    let bytes = read_up_to(path, largest_mib * MIB)
        .map_err(|error| Failure::BadInput(format!("cannot read {name}: {error}")))?
        .ok_or_else(|| {
            Failure::BadInput(format!("{name} is over the limit of {largest_mib} MiB"))
        })?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged) {
        Some(offset) => {
            Err(Place::at(&name, &text, offset).error("this is not UTF-8: save the file as UTF-8"))
        }
        None => Ok(text.into_owned()),
    }
}

/// The contents of a file, or `None` if it has more than `most` bytes.
fn read_up_to(path: &Path, most: u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    if file.metadata()?.len() > most {
        return Ok(None);
    }
    // A pipe has no size until it has been read.
    let mut bytes = Vec::new();
    let size = file.take(most + 1).read_to_end(&mut bytes)?;
    Ok((size as u64 <= most).then_some(bytes))
}

/// Where something was written: a file and a line, or by default the command line.
#[derive(Clone, Debug, Default)]
pub struct Place(Option<(String, usize)>);

impl Place {
    pub fn new(file: &str, line: usize) -> Self {
        Self(Some((file.to_owned(), line.max(1))))
    }

    /// The line of `file` that holds byte `offset` of its `text`.
    pub fn at(file: &str, text: &str, offset: usize) -> Self {
        Self::new(file, 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count())
    }

    pub fn file_and_line(&self) -> Option<(&str, usize)> {
        self.0.as_ref().map(|(file, line)| (file.as_str(), *line))
    }

    /// An error in the input at this place, with any file and line in front of `message`.
    pub fn error(&self, message: impl Display) -> Failure {
        match self.0 {
            Some(_) => Failure::BadInput(format!("{self}: {message}")),
            None => Failure::BadInput(message.to_string()),
        }
    }

    /// The error for a file whose format is newer than this minvram reads.
    pub fn newer_format(&self, found: impl Display, newest: impl Display) -> Failure {
        self.error(format!(
            "this is format {found}, and this minvram reads up to {newest}: upgrade it"
        ))
    }

    /// Adds this place to an error in the input, and leaves other failures as they are.
    pub fn blame(&self, failure: Failure) -> Failure {
        if let Failure::BadInput(message) = failure { self.error(message) } else { failure }
    }
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some((file, line)) => write!(formatter, "{}:{line}", printable(file)),
            None => formatter.write_str("the command line"),
        }
    }
}
