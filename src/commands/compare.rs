//! `minvram compare`: how the same cases differ between two results folders.

use crate::cli::CompareArguments;
use crate::compare::Comparison;
use crate::io::console;
use crate::results;
use anyhow::Result;

pub fn compare(CompareArguments { before, after, json }: CompareArguments) -> Result<()> {
    let legend =
        format!("A is {}, and B is {}. Changes are B less A, in MiB.", before.display(), after.display());
    let (before, after) = (results::read_summaries(&[before])?, results::read_summaries(&[after])?);
    let comparison = Comparison::new(&before, &after)?;
    if json {
        return console::say_json(&comparison.changes);
    }
    console::say(format_args!("{}\n\n{}", console::printable(&legend), comparison.text()))
}
