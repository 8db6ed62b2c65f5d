//! The results as Markdown, for a job's summary or a comment.

use super::words::{cells, details, header, tally};
use crate::commands::check::CheckResult;
use crate::io::words::wrapped;
use crate::render::markdown;
use itertools::Itertools;

/// The room that is kept for the line that says how many cases were left out.
const RESERVED_BYTES: usize = 100;

/// Renders the table and each case's details within `most_bytes`. The worst cases come first, so
/// that they are the last to be left out.
pub fn text(results: &[CheckResult], most_bytes: usize) -> String {
    let mut table = format!(
        "### minvram check\n\n{}.\n\n{}",
        tally(results),
        markdown::header(&header(results), 2..6)
    );
    let mut paragraphs = String::new();
    for (shown, result) in results.iter().sorted_by_key(|result| result.verdict).enumerate() {
        let mut cells = cells(result);
        for cell in [0, 7] {
            cells[cell] = markdown::code(&cells[cell]);
        }
        if !result.verdict.is_a_pass() {
            cells[1] = format!("**{}**", cells[1]);
        }
        let (row, details) = (markdown::row(&cells), details(result));
        let paragraph = match details.is_empty() {
            true => details,
            false => format!(
                "\n{}\n\n{}",
                markdown::code(&result.case),
                markdown::block(&code_block_lines(&details))
            ),
        };
        if table.len() + row.len() + paragraphs.len() + paragraph.len() + RESERVED_BYTES
            > most_bytes
        {
            paragraphs +=
                &format!("\nThe last {} cases are only in the job's log.\n", results.len() - shown);
            break;
        }
        table += &row;
        paragraphs += &paragraph;
    }
    table + &paragraphs
}

/// Wraps all but the indented lines to 100 columns, since a code block does not wrap by itself.
fn code_block_lines(text: &str) -> String {
    text.lines()
        .map(|line| if line.starts_with(' ') { line.into() } else { wrapped(line, 100) })
        .join("\n")
}
