//! What one source says of a workload: the command line, a `[[workload]]`, or the top of its file.

use super::limits::Limits;
use super::options::Choices;
use super::params::Param;
use super::shard::Shard;
use super::template::Template;
use crate::io::text_file::Place;
use clap::Args;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Default)]
pub struct Entry {
    pub place: Place,
    pub name: Option<String>,
    pub target: Option<Target>,
    pub environment: BTreeMap<String, (Template, Place)>,
    pub params: Vec<(Param, Place)>,
    pub choices: Choices,
    pub limits: Limits,
}

pub enum Target {
    Command(Vec<(Template, Place)>),
    Model(String, Place),
}

/// The options that hold for a whole run.
#[derive(Args, Clone, Default)]
pub struct RunChoices {
    /// Folder for the results [default: results/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Go on with the run in --out, without running its finished trials again
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub resume: Option<bool>,
    /// Measure only the Kth of N stable shares of the cases
    #[arg(long, value_name = "K/N", value_parser = Shard::parse)]
    pub shard: Option<Shard>,
    /// Print the summary as JSON
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub json: Option<bool>,
}

pub fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name.chars().count() > 200 || name.contains(char::is_control) {
        return Err("a name has 1 to 200 characters, none of them control characters".into());
    }
    Ok(name.to_owned())
}
