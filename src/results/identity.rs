//! What must be the same for a run to be resumed, and the words for what is not.
//!
//! Commands and variables can hold secrets, so only their hashes are stored.

use crate::io::words::some_of;
use crate::scenario::flags_that_may_change_on_resume;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A hash for each of some named things.
pub type Hashes = BTreeMap<String, u64>;

/// A summary of what a run measures. `--resume` compares it, since another run's trials would give
/// a wrong answer.
#[derive(Default, Serialize, Deserialize)]
pub struct Identity {
    /// minvram's version.
    pub minvram: String,
    /// The GPUs, each with its driver's version.
    pub gpus: Vec<String>,
    /// The hashes of each case's choices, by the case's name. Each choice's name is fit for a
    /// message, such as "--step".
    #[serde(default)]
    pub choices: BTreeMap<String, Hashes>,
    /// The hash of each file that the cases name, by its path.
    #[serde(default)]
    pub files: Hashes,
    /// The hash of the whole environment, without the variables that differ between any two starts.
    #[serde(default)]
    pub environment: u64,
    /// A short hash of each variable, to name one that differs. The hashes are too short to give a
    /// value away.
    #[serde(default)]
    pub variables: Hashes,
}

impl Identity {
    /// How `earlier` differs, if it does, in words that complete "it holds a run ...". The files that
    /// it has `written` itself are outputs, as are those that were not there at its start.
    pub fn difference(&self, earlier: &Self, written: &BTreeSet<String>) -> Option<String> {
        let mut edited = changed(&self.files, &earlier.files);
        edited.retain(|&path| earlier.files.contains_key(path) && !written.contains(path));
        if self.minvram != earlier.minvram {
            Some(format!("by minvram {}", earlier.minvram))
        } else if self.gpus != earlier.gpus {
            Some(format!("on another GPU or driver ({})", earlier.gpus.join(", ")))
        } else if let Some(&case) = changed(&self.choices, &earlier.choices).first() {
            Some(match (self.choices.get(case), earlier.choices.get(case)) {
                (Some(now), Some(was)) => format!(
                    "in which the case {case:?} had another {}. Only {} may change",
                    changed(now, was).join(" and "),
                    flags_that_may_change_on_resume()
                ),
                (Some(_), None) => format!("without the case {case:?}"),
                (None, _) => format!("with the case {case:?}, which this one lacks"),
            })
        } else if !edited.is_empty() {
            Some(format!("from before {} changed", some_of(&edited)))
        } else {
            let names = changed(&self.variables, &earlier.variables);
            let names = if names.is_empty() { "one".into() } else { some_of(&names) };
            (self.environment != earlier.environment)
                .then(|| format!("with other environment variables: {names} changed"))
        }
    }
}

/// The keys that only one of the two has, or for which they differ.
fn changed<'a, T: PartialEq>(
    now: &'a BTreeMap<String, T>,
    was: &'a BTreeMap<String, T>,
) -> Vec<&'a str> {
    let keys = now.keys().merge(was.keys()).dedup();
    keys.filter(|&key| now.get(key) != was.get(key)).map(String::as_str).collect()
}
