//! Reads a scenario file. Every error names its line.

use super::entry::{Entry, RunChoices, Target, parse_name};
use super::limits::Tolerance;
use super::options::{self, store};
use super::params::Param;
use super::shard::Shard;
use super::template::Template;
use super::values::{parse_switch, parse_word};
use crate::io::exit::Failure;
use crate::io::size;
use crate::io::text_file::{self, Place};
use itertools::Itertools;
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const LARGEST_MIB: u64 = 1;
const WORKLOAD_KEYS: [&str; 8] =
    ["name", "command", "model", "env", "params", "budget", "tolerance", "metric"];
const TOP_KEYS: [&str; 6] = ["baseline", "out", "resume", "shard", "json", "workload"];

pub struct Scenario {
    /// Absolute. Paths in the file are relative to it, and its commands run there.
    pub folder: PathBuf,
    pub defaults: Entry,
    pub workloads: Vec<Entry>,
    pub run: RunChoices,
    pub baseline: Option<PathBuf>,
}

type Value<'a> = Spanned<DeValue<'a>>;

struct Reader {
    file: String,
    line_ends: Vec<usize>,
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let text = text_file::read(path, LARGEST_MIB)?;
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let reader = Reader { file: path.display().to_string(), line_ends };
        let top = DeTable::parse(&text).map_err(|error| {
            reader
                .place(error.span().unwrap_or_default().start)
                .error(format!("not valid TOML: {}", error.message()))
        })?;
        let mut folder = std::path::absolute(path).unwrap_or(path.to_owned());
        folder.pop();

        let defaults = Entry { place: reader.place(0), ..Entry::default() };
        let mut scenario =
            Self { folder, defaults, workloads: Vec::new(), run: RunChoices::default(), baseline: None };
        for (key, value) in top.get_ref() {
            let (run, key) = (&mut scenario.run, &**key.get_ref());
            match key {
                "workload" => scenario.workloads = reader.workloads(value)?,
                "out" => {
                    reader.set(key, value, |text| store(&mut run.out, Ok(scenario.folder.join(text))))?
                }
                "baseline" => {
                    // As typed, so that messages name it as its user would.
                    let beside = |text: &str| Ok(path.with_file_name(text));
                    reader.set(key, value, |text| store(&mut scenario.baseline, beside(text)))?
                }
                "shard" => reader.set(key, value, |text| store(&mut run.shard, Shard::parse(text)))?,
                "resume" => reader.set(key, value, |text| store(&mut run.resume, parse_switch(text)))?,
                "json" => reader.set(key, value, |text| store(&mut run.json, parse_switch(text)))?,
                _ => reader.add(&mut scenario.defaults, key, value, &TOP_KEYS)?,
            }
        }
        if scenario.workloads.is_empty() {
            return Err(reader.place(0).error("there is no [[workload]] in it"));
        }
        Ok(scenario)
    }
}

impl Reader {
    fn place(&self, offset: usize) -> Place {
        Place::new(&self.file, 1 + self.line_ends.partition_point(|&end| end < offset))
    }

    fn place_of(&self, value: &Value) -> Place {
        self.place(value.span().start)
    }

    fn workloads(&self, value: &Value) -> Result<Vec<Entry>, Failure> {
        let misshapen =
            || self.place_of(value).error("start each workload with [[workload]], in double brackets");
        let read = |workload: &Value| {
            let mut entry = Entry { place: self.place_of(workload), ..Entry::default() };
            for (key, value) in workload.get_ref().as_table().ok_or_else(misshapen)? {
                self.add(&mut entry, key.get_ref(), value, &[])?;
            }
            Ok(entry)
        };
        value.get_ref().as_array().ok_or_else(misshapen)?.iter().map(read).collect()
    }

    fn add(&self, entry: &mut Entry, key: &str, value: &Value, other_keys: &[&str]) -> Result<(), Failure> {
        let place = self.place_of(value);
        match key {
            "command" | "model" if entry.target.is_some() => {
                return Err(place.error("a workload has a command or a model, not both"));
            }
            "command" => entry.target = Some(Target::Command(self.command(value)?)),
            "model" => entry.target = Some(Target::Model(self.text(key, value)?.trim().to_owned(), place)),
            "name" => {
                self.set(key, value, |text| store(&mut entry.name, parse_name(text)))?;
                entry.place = place;
            }
            "env" => {
                for (name, value) in self.table(key, value)? {
                    let (name, place) = (name.get_ref().to_string(), self.place_of(value));
                    if name.is_empty() || name.contains(['=', '\0']) {
                        return Err(place.error(format!("{name:?} is no name for an environment variable")));
                    }
                    let template = Template::new(self.text(&name, value)?.as_ref());
                    entry.environment.insert(name, (template, place));
                }
            }
            "params" => {
                for (name, value) in self.table(key, value)? {
                    entry.params.push((self.param(name.get_ref(), value)?, self.place_of(value)));
                }
            }
            "budget" => {
                self.set(key, value, |text| store(&mut entry.limits.budget, size::parse_cap(text)))?
            }
            "metric" => self.set(key, value, |text| store(&mut entry.limits.metric, parse_word(text)))?,
            "tolerance" => {
                self.set(key, value, |text| store(&mut entry.limits.tolerance, Tolerance::parse(text)))?
            }
            _ => {
                let Some((_, setter)) = options::KEYS.iter().find(|(known, _)| *known == key) else {
                    let options = options::KEYS.iter().map(|(known, _)| known);
                    let allowed = WORKLOAD_KEYS.iter().chain(options).chain(other_keys).join(", ");
                    return Err(
                        place.error(format!("unknown key {key:?}. The keys allowed here are {allowed}"))
                    );
                };
                self.set(key, value, |text| setter(&mut entry.choices, text))?;
            }
        }
        Ok(())
    }

    fn set(
        &self,
        key: &str,
        value: &Value,
        set: impl FnOnce(&str) -> Result<(), String>,
    ) -> Result<(), Failure> {
        let text = self.text(key, value)?;
        set(&text).map_err(|cause| self.place_of(value).error(format!("{key} = {text:?}: {cause}")))
    }

    fn command(&self, value: &Value) -> Result<Vec<(Template, Place)>, Failure> {
        let words = value.get_ref().as_array().ok_or_else(|| {
            self.place_of(value).error("command must be a list of words, such as [\"python3\", \"infer.py\"]")
        })?;
        let read = |word| {
            Ok((Template::new(self.text("each word of command", word)?.as_ref()), self.place_of(word)))
        };
        words.iter().map(read).collect()
    }

    fn param(&self, name: &str, value: &Value) -> Result<Param, Failure> {
        let values = value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list);
        let values =
            values.iter().map(|value| self.text(&format!("each value of {name}"), value)).try_collect()?;
        Param::new(name, values).map_err(|cause| self.place_of(value).error(cause))
    }

    fn table<'a, 'b>(&self, key: &str, value: &'a Value<'b>) -> Result<&'a DeTable<'b>, Failure> {
        (value.get_ref().as_table()).ok_or_else(|| {
            self.place_of(value).error(format!("{key} must be a table: {key} = {{ NAME = ... }}"))
        })
    }

    /// A single value as it would be typed after a flag. `0.10` keeps its last digit.
    fn text(&self, what: &str, value: &Value) -> Result<String, Failure> {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(switch) => switch.to_string(),
            DeValue::Datetime(time) => time.to_string(),
            DeValue::Array(_) | DeValue::Table(_) => {
                return Err(self.place_of(value).error(format!("{what} must be one string or number")));
            }
        };
        if text.contains('\0') {
            return Err(self.place_of(value).error(format!("{what} must not hold a null character")));
        }
        Ok(text)
    }
}
