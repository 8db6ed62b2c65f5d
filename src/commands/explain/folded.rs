//! Writes the paths of the flame graph as folded stacks, which speedscope and flamegraph.pl read.

use super::paths::CallPath;
use super::{Explanation, words};
use anyhow::Result;
use itertools::Itertools;

/// A line for each path: its labels with semicolons between them, and then its bytes. With several
/// cases or GPUs, each path starts with its own.
pub fn text(explanations: &[&Explanation]) -> Result<String> {
    let mut text = String::new();
    for explanation in explanations {
        let subject = (explanations.len() > 1).then(|| words::subject(explanation));
        for CallPath { calls, bytes } in &explanation.paths {
            let labels = subject.iter().chain(calls.iter().map(|call| &call.label));
            text += &format!("{} {bytes}\n", labels.map(|label| label.replace(';', ",")).join(";"));
        }
    }
    Ok(text)
}
