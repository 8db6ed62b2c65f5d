//! Reads a scenario file. Every error names its line.

use super::entry::{CommandOrModel, WorkloadEntry, parse_name};
use super::options::DECLARATIONS;
use super::params::Param;
use super::run_choices::RunChoices;
use super::template::Template;
use crate::io::exit::Failure;
use crate::io::secrets;
use crate::io::text_file::{self, Place};
use itertools::Itertools;
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The largest scenario file that is read.
const LARGEST_MIB: u64 = 1;
/// The keys that say what a workload is. The others are options.
const WORKLOAD_KEYS: [&str; 5] = ["name", "command", "model", "env", "params"];

/// The contents of a scenario file.
pub struct Scenario {
    /// The file's folder, made absolute. Its paths are relative to this, and its commands run here.
    pub folder: PathBuf,
    /// The keys at the top of the file, which hold for each workload that does not set its own.
    pub defaults: WorkloadEntry,
    pub workloads: Vec<WorkloadEntry>,
    pub run: RunChoices,
    pub baseline: Option<PathBuf>,
}

/// A value in the file, with its position there.
type TomlValue<'a> = Spanned<DeValue<'a>>;

/// Reads TOML values into entries, and knows the line of each for errors.
struct ScenarioReader {
    file: String,
    /// The byte offset of each line's end.
    line_ends: Vec<usize>,
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let text = text_file::read(path, LARGEST_MIB)?;
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let reader = ScenarioReader { file: path.display().to_string(), line_ends };
        let top = DeTable::parse(&text).map_err(|error| {
            reader
                .place(error.span().unwrap_or_default().start)
                .error(format!("not valid TOML: {}", error.message()))
        })?;
        let mut folder = std::path::absolute(path).unwrap_or(path.to_owned());
        folder.pop();

        let defaults = WorkloadEntry { place: reader.place(0), ..WorkloadEntry::default() };
        let mut scenario = Self {
            folder,
            defaults,
            workloads: Vec::new(),
            run: RunChoices::default(),
            baseline: None,
        };
        let top_keys = [&["baseline"][..], &RunChoices::KEYS, &["workload"]].concat();
        for (key, value) in top.get_ref() {
            match &**key.get_ref() {
                "workload" => scenario.workloads = reader.workloads(value)?,
                // The path stays relative, so that messages name the file as its user would.
                key @ "baseline" => {
                    scenario.baseline = Some(path.with_file_name(reader.text(key, value)?))
                }
                key if RunChoices::KEYS.contains(&key) => reader
                    .parse(key, value, |text| scenario.run.read(key, text, &scenario.folder))?,
                key => reader.add(&mut scenario.defaults, key, value, &top_keys)?,
            }
        }
        if scenario.workloads.is_empty() {
            return Err(reader.place(0).error("there is no [[workload]] in it"));
        }
        Ok(scenario)
    }
}

impl ScenarioReader {
    fn place(&self, offset: usize) -> Place {
        Place::new(&self.file, 1 + self.line_ends.partition_point(|&end| end < offset))
    }

    fn place_of(&self, value: &TomlValue) -> Place {
        self.place(value.span().start)
    }

    /// Reads the `[[workload]]` tables.
    fn workloads(&self, value: &TomlValue) -> Result<Vec<WorkloadEntry>, Failure> {
        let misshapen = || {
            self.place_of(value).error("start each workload with [[workload]], in double brackets")
        };
        let read = |workload: &TomlValue| {
            let mut entry =
                WorkloadEntry { place: self.place_of(workload), ..WorkloadEntry::default() };
            for (key, value) in workload.get_ref().as_table().ok_or_else(misshapen)? {
                self.add(&mut entry, key.get_ref(), value, &[])?;
            }
            Ok(entry)
        };
        value.get_ref().as_array().ok_or_else(misshapen)?.iter().map(read).collect()
    }

    /// Reads one key into `entry`. `other_keys` are also allowed here, and an error lists them too.
    fn add(
        &self,
        entry: &mut WorkloadEntry,
        key: &str,
        value: &TomlValue,
        other_keys: &[&str],
    ) -> Result<(), Failure> {
        let place = self.place_of(value);
        match key {
            "command" | "model" if entry.target.is_some() => {
                return Err(place.error("a workload has a command or a model, not both"));
            }
            "command" => entry.target = Some(CommandOrModel::Command(self.command(value)?)),
            "model" => {
                entry.target =
                    Some(CommandOrModel::Model(self.text(key, value)?.trim().to_owned(), place))
            }
            "name" => {
                entry.name = Some(self.parse(key, value, parse_name)?);
                entry.place = place;
            }
            "env" => {
                for (name, value) in self.table(key, value)? {
                    let name = name.get_ref().to_string();
                    let template = self.variable(&name, value)?;
                    entry.environment.insert(name, (template, self.place_of(value)));
                }
            }
            "params" => {
                for (name, value) in self.table(key, value)? {
                    entry.params.push((self.param(name.get_ref(), value)?, self.place_of(value)));
                }
            }
            _ => {
                let Some(option) = DECLARATIONS.iter().find(|option| option.key == key) else {
                    let options = DECLARATIONS.iter().map(|option| &option.key);
                    let allowed = WORKLOAD_KEYS.iter().chain(options).chain(other_keys).join(", ");
                    return Err(place.error(format!(
                        "unknown key {key:?}. The keys allowed here are {allowed}"
                    )));
                };
                let list = value.get_ref().as_array().filter(|_| option.is_a_list);
                for value in list.map_or(std::slice::from_ref(value), |list| list) {
                    self.parse(key, value, |text| (option.read)(&mut entry.choices, text))?;
                }
            }
        }
        Ok(())
    }

    /// Gives `parse` the text of `key`'s value, and adds the key and its line to any error.
    fn parse<T>(
        &self,
        key: &str,
        value: &TomlValue,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let text = self.text(key, value)?;
        parse(&text).map_err(|cause| {
            self.place_of(value).error(format!("{key} = {:?}: {cause}", secrets::hide(&text)))
        })
    }

    /// Reads the words of a command, each with its line.
    fn command(&self, value: &TomlValue) -> Result<Vec<(Template, Place)>, Failure> {
        let words = value.get_ref().as_array().ok_or_else(|| {
            self.place_of(value)
                .error("command must be a list of words, such as [\"python3\", \"infer.py\"]")
        })?;
        let read = |word| {
            Ok((
                Template::new(self.text("each word of command", word)?.as_ref()),
                self.place_of(word),
            ))
        };
        words.iter().map(read).collect()
    }

    /// Checks the `name` of an environment variable, and reads its value.
    fn variable(&self, name: &str, value: &TomlValue) -> Result<Template, Failure> {
        if name.is_empty() || name.contains(['=', '\0']) {
            let name = secrets::hide(name);
            let mistake = format!("{name:?} is no name for an environment variable");
            return Err(self.place_of(value).error(mistake));
        }
        Ok(Template::new(self.text(name, value)?.as_ref()))
    }

    /// Reads a parameter, which has one value or a list of them.
    fn param(&self, name: &str, value: &TomlValue) -> Result<Param, Failure> {
        let values = value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list);
        let values = values
            .iter()
            .map(|value| self.text(&format!("each value of {name}"), value))
            .try_collect()?;
        Param::new(name, values).map_err(|cause| self.place_of(value).error(cause))
    }

    /// The value of `key` as a table, or an error that shows how to write one.
    fn table<'a, 'b>(
        &self,
        key: &str,
        value: &'a TomlValue<'b>,
    ) -> Result<&'a DeTable<'b>, Failure> {
        (value.get_ref().as_table()).ok_or_else(|| {
            self.place_of(value).error(format!("{key} must be a table: {key} = {{ NAME = ... }}"))
        })
    }

    /// A single value as it would be typed after a flag. `0.10` keeps its last digit.
    fn text(&self, what: &str, value: &TomlValue) -> Result<String, Failure> {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(switch) => switch.to_string(),
            DeValue::Datetime(time) => time.to_string(),
            DeValue::Array(_) | DeValue::Table(_) => {
                return Err(self
                    .place_of(value)
                    .error(format!("{what} must be one string or number")));
            }
        };
        if text.contains('\0') {
            return Err(self
                .place_of(value)
                .error(format!("{what} must not hold a null character")));
        }
        Ok(text)
    }
}
