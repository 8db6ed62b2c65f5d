//! Printing that survives a closed pipe, where `println!` would panic.

use comfy_table::{CellAlignment, Table, presets};
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;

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

/// Plain columns, of which `figures` are aligned to the right.
pub fn table<const N: usize>(
    header: [&str; N],
    figures: Range<usize>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if figures.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
