//! Writes the results of a check in each format.
//!
//! `words.rs` has the terminal's table and the shared wording. `junit.rs`, `markdown.rs` and
//! `benchmarks.rs` render files, and `annotations.rs` GitHub's workflow commands. A new format gets
//! a file here, a flag in [`OutputChoices`], and a line in [`Outputs::open`] that pairs the two.

mod annotations;
mod benchmarks;
mod junit;
mod markdown;
mod words;

use super::CheckResult;
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::output_file::{Meanwhile, Output, append_whole, is_same_file};
use anyhow::Result;
use clap::Args;
use std::fs::File;
use std::path::{Path, PathBuf};

/// The most that a step's summary may hold. GitHub drops all of a larger one.
const STEP_SUMMARY_BYTES: u64 = 1 << 20;

#[derive(Args)]
pub struct OutputChoices {
    /// Write JUnit XML, for test viewers
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write Bencher Metric Format JSON
    #[arg(long, value_name = "FILE")]
    bencher: Option<PathBuf>,
    /// Write JSON for github-action-benchmark's customSmallerIsBetter
    #[arg(long, value_name = "FILE")]
    github_benchmark: Option<PathBuf>,
}

impl OutputChoices {
    /// These choices, less the files that are not there.
    pub fn that_exist(self) -> Self {
        let [junit, markdown, bencher, github_benchmark] =
            [self.junit, self.markdown, self.bencher, self.github_benchmark]
                .map(|path| path.filter(|path| path.is_file()));
        Self { junit, markdown, bencher, github_benchmark }
    }
}

/// Renders the results as one file's text.
type OutputFormat = fn(&[CheckResult]) -> Result<String>;

/// The open output files with their formats, and whether the terminal gets JSON.
pub struct Outputs {
    files: Vec<(Output, OutputFormat)>,
    is_json: bool,
}

impl Outputs {
    /// Opens the chosen files, none of which may be among `inputs`. They are emptied at once, so
    /// that a run that dies leaves no earlier run's verdicts in them.
    pub fn open(
        choices: OutputChoices,
        is_json: bool,
        inputs: &[PathBuf],
    ) -> Result<Self, Failure> {
        // The step's summary is appended to in any case, so `--markdown` must not empty it.
        let is_the_summary =
            |path: &Path| step_summary().is_some_and(|summary| is_same_file(&summary, path));
        let formats: [(_, OutputFormat); 4] = [
            (choices.junit, junit::text),
            (choices.markdown.filter(|path| !is_the_summary(path)), |results| {
                Ok(markdown::text(results, usize::MAX))
            }),
            (choices.bencher, benchmarks::bencher),
            (choices.github_benchmark, benchmarks::github),
        ];
        let chosen = formats.into_iter().filter_map(|(path, format)| Some((path?, format)));
        Ok(Self { files: Output::open_each(chosen, inputs, Meanwhile::Emptied)?, is_json })
    }

    /// Writes every output, even after one has failed, and returns the first error.
    pub fn write(self, results: &[CheckResult]) -> Result<()> {
        let mut written: Vec<_> = self
            .files
            .into_iter()
            .map(|(output, format)| output.write(&format(results)?))
            .collect();
        written.push(if self.is_json {
            console::say_json(results)
        } else {
            console::say(words::screen(results))
        });
        if console::is_on_github() {
            for line in annotations::lines(results) {
                console::print_github_command(&line, self.is_json);
            }
        }
        if let Some(path) = step_summary()
            && let Err(error) = append_summary(&path, results)
        {
            // The user did not ask for the step's summary, so failing to write it must not fail the
            // job.
            console::note(format_args!(
                "minvram: warning: cannot append to GITHUB_STEP_SUMMARY: {error}"
            ));
        }
        written.into_iter().collect()
    }
}

/// The file for GitHub's summary of this step, if there is one.
fn step_summary() -> Option<PathBuf> {
    std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Appends as much of the Markdown as the step's summary has room for.
fn append_summary(path: &Path, results: &[CheckResult]) -> Result<()> {
    let file = File::options().create(true).append(true).open(path)?;
    let room = STEP_SUMMARY_BYTES.saturating_sub(file.metadata()?.len() + 2) as usize;
    let text = markdown::text(results, room);
    anyhow::ensure!(text.len() <= room, "it is at its limit of 1 MiB");
    // The text that is already in the file may not end with a newline.
    Ok(append_whole(&file, format!("\n\n{text}").as_bytes())?)
}
