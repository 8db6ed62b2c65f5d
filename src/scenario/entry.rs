//! What one source says of a workload: the command line, a `[[workload]]`, or the top of its file.

use super::options::Choices;
use super::params::Param;
use super::template::Template;
use crate::io::text_file::Place;
use std::collections::BTreeMap;

/// One source's settings for a workload, before they are merged with those of other sources.
#[derive(Default)]
pub struct WorkloadEntry {
    pub place: Place,
    pub name: Option<String>,
    pub target: Option<CommandOrModel>,
    pub environment: BTreeMap<String, (Template, Place)>,
    pub params: Vec<(Param, Place)>,
    pub choices: Choices,
}

/// What an entry says to run, with where each part was written.
pub enum CommandOrModel {
    Command(Vec<(Template, Place)>),
    Model(String, Place),
}

/// Trims a workload's name, and checks its length and characters.
pub fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name.chars().count() > 200 || name.contains(char::is_control) {
        return Err("a name has 1 to 200 characters, none of them control characters".into());
    }
    Ok(name.to_owned())
}
