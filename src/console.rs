//! Printing that survives a closed pipe, where `println!` would panic.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// A result, on standard output. A reader that has gone away is no error; a full disk is.
pub fn say(text: impl Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}

/// Progress or an error, on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// `text` without the control characters that could drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|&character| character == '\t' || !character.is_control()).collect()
}
