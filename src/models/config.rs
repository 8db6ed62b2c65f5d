//! A model's `config.json`, with errors that point into it.

use super::rules::RULES;
use crate::io::exit::Failure;
use crate::io::text_file::{self, Place};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::path::Path;

/// The name of a model's config file.
pub const CONFIG: &str = "config.json";
/// The default limit on a size in a config. It is far above any published model's, and low enough
/// that no product of sizes overflows.
const LARGEST_SIZE: usize = 1 << 24;

/// The fields of a JSON config, with its text so that an error can name a line.
pub struct Config {
    /// The path or preset name that errors show.
    source: String,
    text: String,
    fields: Map<String, Value>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Self::parse(path.display().to_string(), text_file::read(path, RULES.largest_json_mib)?)
    }

    /// Parses `text` as a JSON object. A field that is null counts as absent.
    pub fn parse(source: String, text: String) -> Result<Self, Failure> {
        match serde_json::from_str::<Map<_, _>>(&text) {
            Ok(mut fields) => {
                fields.retain(|_, value| !value.is_null());
                Ok(Self { source, text, fields })
            }
            Err(error) => {
                Err(Place::new(&source, error.line())
                    .error(format!("not a model's config: {error}")))
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.fields.get(key)
    }

    /// The value of `key`, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.into(), value.into());
    }

    pub fn remove(&mut self, key: &str) {
        self.fields.remove(key);
    }

    /// Fills absent fields from `defaults`. transformers assumes such values, and candle does not.
    pub fn assume(&mut self, defaults: Value) {
        for (key, value) in defaults.as_object().into_iter().flatten() {
            self.fields.entry(key).or_insert_with(|| value.clone());
        }
    }

    /// An error at the line that first names `key`, or else at the start of the file.
    pub fn error(&self, key: &str, message: impl std::fmt::Display) -> Failure {
        let offset = self.text.find(&format!("\"{key}\"")).unwrap_or(0);
        Place::at(&self.source, &self.text, offset).error(message)
    }

    /// Reads `key` as a whole number from 1 to [`LARGEST_SIZE`]. Sizes are checked here because
    /// candle divides by them and indexes with them, unchecked.
    pub fn size(&self, key: &str) -> Result<usize, Failure> {
        self.size_up_to(key, LARGEST_SIZE)
    }

    /// Reads `key` as a whole number from 1 to `largest`.
    pub fn size_up_to(&self, key: &str, largest: usize) -> Result<usize, Failure> {
        self.as_size(key, self.get(key), largest)
    }

    /// Reads `key` as a list of `count` whole numbers, each from 1 to `largest`.
    pub fn sizes(&self, key: &str, count: usize, largest: usize) -> Result<Vec<usize>, Failure> {
        match self.get(key).and_then(Value::as_array) {
            Some(list) if list.len() == count => {
                list.iter().map(|value| self.as_size(key, Some(value), largest)).collect()
            }
            _ => Err(self.error(key, format!("{key} must be a list of {count} numbers"))),
        }
    }

    /// Checks that `value`, which stands under `key`, is a whole number from 1 to `largest`.
    fn as_size(&self, key: &str, value: Option<&Value>, largest: usize) -> Result<usize, Failure> {
        let value = value.ok_or_else(|| self.error(key, format!("{key} is missing")))?;
        match value.as_u64().map(|size| size as usize) {
            Some(size) if (1..=largest).contains(&size) => Ok(size),
            _ => {
                let rule = format!("{key} must be a whole number from 1 to {largest}");
                Err(self.error(key, format!("{rule}, not {value}")))
            }
        }
    }

    /// Divides the size `whole` by the size `part`. Fails if that leaves a remainder.
    pub fn ratio(&self, whole: &str, part: &str) -> Result<usize, Failure> {
        let (dividend, divisor) = (self.size(whole)?, self.size(part)?);
        if !dividend.is_multiple_of(divisor) {
            return Err(self.error(whole, format!("{whole} must be a multiple of {part}")));
        }
        Ok(dividend / divisor)
    }

    /// Fails if `key` is set to anything but `only`. It is for a setting that candle ignores, which
    /// would make the measured model differ from the one described.
    pub fn require(&self, key: &str, only: impl Into<Value>) -> Result<(), Failure> {
        let only = only.into();
        match self.get(key) {
            Some(value) if *value != only => {
                Err(self.error(key, format!("{key} is {value}, and candle supports only {only}")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a checkpoint that was made for another head than the one that is run.
    pub fn require_head(&self, head: &str) -> Result<(), Failure> {
        match self.get("architectures").and_then(|list| list.get(0)?.as_str()) {
            Some(class) if !class.ends_with(head) => Err(self.error(
                "architectures",
                format!(
                    "the architecture {class:?} is not supported; of this family, only {head} is"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// The number of classes, which transformers takes to be two where none are named.
    pub fn labels(&self) -> Result<usize, Failure> {
        match self.get("id2label").and_then(Value::as_object) {
            Some(labels) if !labels.is_empty() => Ok(labels.len()),
            _ => self.get("num_labels").map_or(Ok(2), |_| self.size("num_labels")),
        }
    }

    /// Converts the fields to one of candle's config types.
    pub fn for_candle<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        T::deserialize(&self.fields).map_err(|error| {
            Failure::BadInput(format!("{}: candle cannot use it: {error}", self.source))
        })
    }
}
