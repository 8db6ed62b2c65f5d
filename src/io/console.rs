//! Printing that survives a closed pipe, where `println!` would panic.

use comfy_table::{CellAlignment, Row, Table, presets};
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;

/// Prints a result on standard output. A reader that has gone away is no error; a full disk is.
pub fn say(text: impl Display) -> anyhow::Result<()> {
    print(&without_commands(text))
}

/// Prints `value` as JSON on standard output.
pub fn say_json(value: &(impl Serialize + ?Sized)) -> anyhow::Result<()> {
    // The same text to a JSON reader, and no command to GitHub's runner.
    print(&serde_json::to_string_pretty(value)?.replace("##[", "##\\u005b"))
}

fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}

/// Prints progress or an error on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", without_commands(text));
}

pub fn is_on_github() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Prints a workflow command for GitHub's runner, which reads both streams: on standard error if
/// `spares_stdout`. A failure to print is ignored, since printing the results meets it too.
pub fn print_github_command(line: &str, spares_stdout: bool) {
    let _ = if spares_stdout {
        writeln!(io::stderr(), "{line}")
    } else {
        writeln!(io::stdout(), "{line}")
    };
}

/// On GitHub Actions, breaks up whatever in `text` the runner would obey: a line that starts with
/// `::`, or `##[` anywhere, even in a quoted log.
fn without_commands(text: impl Display) -> String {
    let text = text.to_string();
    if !is_on_github() {
        return text;
    }
    let line = |line: &str| match line.trim_start().starts_with("::") {
        true => line.replacen("::", ": :", 1),
        false => line.to_owned(),
    };
    text.replace("##[", "## [").split_inclusive(['\n', '\r']).map(line).collect()
}

/// `text` without the control characters that could drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars().filter(|&character| character == '\t' || !character.is_control()).collect()
}

/// Lays out a table with no borders. The columns in `figures` are aligned to the right.
pub fn table(
    header: impl Into<Row>,
    figures: Range<usize>,
    rows: impl IntoIterator<Item = impl Into<Row>>,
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

/// Whether data has been piped or redirected to this process. An empty pipe, as CI runners give
/// every job, is no input.
pub fn has_unread_input() -> bool {
    let input = std::io::stdin();
    !std::io::IsTerminal::is_terminal(&input)
        && rustix::io::ioctl_fionread(&input).is_ok_and(|bytes| bytes > 0)
}
