//! The journal, `resume.jsonl`: what `--resume` needs beyond `trials.csv`.
//!
//! Its first line is the run's [`Identity`], and each later line is one trial's [`Entry`].

use crate::scenario::flags_that_may_change_on_resume;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};

/// What must be the same for a run to be resumed. Another run's trials would give a wrong answer.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// minvram's version.
    pub minvram: String,
    /// The GPUs, each with its driver's version.
    pub gpus: Vec<String>,
    /// By case, a hash of all that decides a trial's outcome. The command itself can hold a secret.
    pub cases: BTreeMap<String, u64>,
}

/// One finished trial.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub case: String,
    pub trial: u32,
    /// Its line of `trials.csv`.
    pub row: String,
    /// How long its case had been running.
    pub elapsed_s: f64,
    /// All that the executor needs to replay the trial. Only the executor reads it.
    pub state: serde_json::Value,
}

impl Identity {
    /// How `earlier` differs, if it does, in words that complete "it holds a run ...".
    pub fn difference(&self, earlier: &Self) -> Option<String> {
        let is_changed = |name: &&String| self.cases.get(*name) != earlier.cases.get(*name);
        if self.minvram != earlier.minvram {
            Some(format!("by minvram {}", earlier.minvram))
        } else if self.gpus != earlier.gpus {
            Some(format!("on another GPU or driver ({})", earlier.gpus.join(", ")))
        } else {
            let case = self.cases.keys().chain(earlier.cases.keys()).find(is_changed)?;
            Some(format!(
                "of another command, or with other settings: the case {case:?} differs. Only {} \
                 may change",
                flags_that_may_change_on_resume()
            ))
        }
    }
}

/// Reads a journal, and removes a last line that a crash cut short. `None` if it has no first line.
pub fn read(file: &File) -> Result<Option<(Identity, Vec<Entry>)>> {
    let (mut reader, mut line, mut length) = (BufReader::new(file), Vec::new(), 0);
    let (mut identity, mut entries) = (None, Vec::<Entry>::new());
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

/// Appends `text` whole or not at all: a full disk leaves no part of it behind.
pub fn append_whole(mut file: &File, text: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(text).inspect_err(|_| drop(file.set_len(length)))
}
