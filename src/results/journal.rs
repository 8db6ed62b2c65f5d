//! The journal, `resume.jsonl`: what `--resume` needs beyond `trials.csv`.
//!
//! Its first line is the run's [`Identity`], and each later line is one trial's [`JournalEntry`].

use super::Identity;
use crate::io::output_file::append_whole;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};

/// One finished trial.
#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    pub case: String,
    pub trial: u32,
    /// Its line of `trials.csv`.
    pub row: String,
    /// How long its case had been running.
    pub elapsed_s: f64,
    /// The files that its case names and that changed while it ran, if it is that case's first.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub written: BTreeSet<String>,
    /// All that the executor needs to replay the trial. Only the executor reads it.
    pub state: serde_json::Value,
}

/// Reads a journal, and removes a last line that a crash cut short. `None` if it has no first line.
pub fn read(file: &File) -> Result<Option<(Identity, Vec<JournalEntry>)>> {
    let (mut reader, mut line, mut length) = (BufReader::new(file), Vec::new(), 0);
    let (mut identity, mut entries) = (None, Vec::<JournalEntry>::new());
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            break;
        }
        let damaged = || format!("line {number} is damaged, or from another version");
        if number == 1 {
            identity = Some(serde_json::from_slice(&line).with_context(damaged)?);
        } else {
            entries.push(serde_json::from_slice(&line).with_context(damaged)?);
            ensure!(entries[entries.len() - 1].trial < u32::MAX / 2, damaged());
        }
        length += line.len() as u64;
    }
    file.set_len(length)?;
    Ok(identity.map(|identity| (identity, entries)))
}

/// Appends `line` as one line of JSON, whole or not at all.
pub fn append(file: &File, line: &impl Serialize) -> Result<()> {
    Ok(append_whole(file, (serde_json::to_string(line)? + "\n").as_bytes())?)
}
