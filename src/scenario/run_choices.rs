//! The options that hold for a whole run, and not for one case.

use super::option_values::parse_switch;
use super::shard::Shard;
use crate::io::exit::Failure;
use clap::Args;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// What the command line, or the top of a scenario file, chose for the run.
#[derive(Args, Clone, Default)]
pub struct RunChoices {
    /// Folder for the results [default: results/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Go on with the run in --out, without running its finished trials again
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub resume: Option<bool>,
    /// Take only the Kth of N stable shares of the cases
    #[arg(long, value_name = "K/N", value_parser = Shard::parse)]
    pub shard: Option<Shard>,
    /// Print the rows as JSON
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub json: Option<bool>,
}

impl RunChoices {
    /// The keys of these options in a scenario file.
    pub const KEYS: [&str; 4] = ["out", "resume", "shard", "json"];

    /// Reads the value of one of [`Self::KEYS`], from a scenario file in `folder`.
    pub fn read(&mut self, key: &str, text: &str, folder: &Path) -> Result<(), String> {
        match key {
            "out" => self.out = Some(folder.join(text)),
            "resume" => self.resume = Some(parse_switch(text)?),
            "shard" => self.shard = Some(Shard::parse(text)?),
            "json" => self.json = Some(parse_switch(text)?),
            _ => return Err("it is no option of a run".into()),
        }
        Ok(())
    }

    /// Fills what the command line left open from the scenario files, which must agree.
    pub fn or_from(self, files: &[&Self]) -> Result<Self, Failure> {
        let files = || files.iter();
        let run = Self {
            out: agreed("out", self.out, files().map(|file| file.out.clone()))?,
            shard: agreed("shard", self.shard, files().map(|file| file.shard))?,
            json: agreed("json", self.json, files().map(|file| file.json))?,
            // `false` in a file only restates the default, so it is dropped. From a subcommand it is
            // kept, and means that the subcommand cannot resume.
            resume: agreed("resume", self.resume, files().map(|file| file.resume))?
                .filter(|&resumes| resumes)
                .or(self.resume),
        };
        if run.resume == Some(true) && run.out.is_none() {
            return Err(Failure::BadInput(
                "--resume needs --out, with the folder of the run to go on with".into(),
            ));
        }
        Ok(run)
    }
}

/// The flag's value, or else the one value that the files give `key`.
pub fn agreed<T: PartialEq>(
    key: &str,
    flag: Option<T>,
    files: impl Iterator<Item = Option<T>>,
) -> Result<Option<T>, Failure> {
    match (flag, files.flatten().dedup().at_most_one()) {
        (Some(flag), _) => Ok(Some(flag)),
        (None, Ok(value)) => Ok(value),
        (None, Err(_)) => Err(Failure::BadInput(format!(
            "the scenario files disagree on {key}: choose with --{key}"
        ))),
    }
}
