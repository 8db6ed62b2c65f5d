//! A parameter and its values.

use super::naming;
use super::template::name_length;
use itertools::Itertools;

/// A parameter of a workload, with the values that its cases take.
#[derive(Clone)]
pub struct Param {
    pub name: String,
    pub values: Vec<String>,
}

impl Param {
    /// Makes a parameter. Rejects a bad name, an empty list, and a value that is there twice.
    pub fn new(name: &str, values: Vec<String>) -> Result<Self, String> {
        if name.is_empty() || name_length(name.as_bytes()) != name.len() {
            return Err(format!(
                "{name:?} is no parameter's name: use a letter, then letters, digits, _ or -"
            ));
        }
        if values.is_empty() {
            return Err(format!("the parameter {name} has no values"));
        }
        if let Some(value) = values.iter().duplicates().next() {
            let value = naming::of_value(name, value, false);
            return Err(format!("the parameter {name} has the value {value:?} twice"));
        }
        Ok(Self { name: name.to_owned(), values })
    }

    /// Reads `NAME=A,B`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, values) = text.split_once('=').ok_or("write NAME=A,B, such as batch=1,8")?;
        let values: Vec<_> = values.split(',').map(|value| value.trim().to_owned()).collect();
        if values.iter().any(String::is_empty) {
            return Err("a value is empty".into());
        }
        Self::new(name.trim(), values)
    }
}
