//! A case's name: its workload, and the value of each parameter.

use crate::io::secrets::HIDDEN;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::ops::Deref;

/// A case's name, which reads as the text of the `case` column: `resnet50[batch=8,size=224]`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct CaseName {
    text: String,
    workload: String,
    /// Each parameter's name, with its value as that may be shown.
    parameters: Vec<(String, String)>,
}

impl CaseName {
    pub fn new(workload: &str, parameters: Vec<(String, String)>) -> Self {
        let list = parameters.iter().map(|(name, value)| format!("{name}={value}")).join(",");
        let text =
            if list.is_empty() { workload.to_owned() } else { format!("{workload}[{list}]") };
        Self { text, workload: workload.to_owned(), parameters }
    }

    pub fn workload(&self) -> &str {
        &self.workload
    }

    pub fn parameters(&self) -> &[(String, String)] {
        &self.parameters
    }

    /// The name that this case shares with those that differ from it only in `parameter`.
    pub fn without(&self, parameter: &str) -> Self {
        let others = self.parameters.iter().filter(|(name, _)| name != parameter);
        Self::new(&self.workload, others.cloned().collect())
    }

    /// This name, with one more parameter.
    pub fn with(&self, parameter: &str, value: &str) -> Self {
        let more = [(parameter.to_owned(), value.to_owned())];
        Self::new(&self.workload, self.parameters.iter().cloned().chain(more).sorted().collect())
    }

    /// Whether it hides a parameter's value, because that is likely a secret key.
    pub fn hides_a_value(&self) -> bool {
        self.parameters.iter().any(|(_, label)| label.starts_with(HIDDEN))
    }

    /// A `--param` flag for each of its parameters that `wanted` accepts, given its name and shown
    /// value. `VALUE` stands for a value that is hidden.
    pub fn param_flags(&self, wanted: impl Fn(&String, &str) -> bool) -> Vec<String> {
        let given = self.parameters.iter().filter(|(name, label)| wanted(name, label));
        let flag = |(name, label): &(String, String)| {
            let value = if label.starts_with(HIDDEN) { "VALUE" } else { label };
            ["--param".into(), format!("{name}={value}")]
        };
        given.flat_map(flag).collect()
    }

    /// Whether `name`, as a user typed it, is this case or its workload.
    pub fn is_called(&self, name: &str) -> bool {
        self.text == name || self.workload == name
    }
}

/// Reads a stored `case` cell. It is the only place where a results folder has the parameters.
impl From<String> for CaseName {
    fn from(text: String) -> Self {
        let mut brackets = text.match_indices('[').map(|(at, _)| at);
        let opening = brackets.find(|&at| starts_with_a_name(&text[at + 1..]));
        match opening.zip(text.strip_suffix(']')) {
            Some((at, unclosed)) => Self::new(&text[..at], parameters_in(&unclosed[at + 1..])),
            None => Self::new(&text, Vec::new()),
        }
    }
}

/// Splits a `list` such as `batch=8,size=224` into names and values. A value may have commas of its
/// own, so a comma ends one only if a name follows it and no backslash comes before it.
fn parameters_in(list: &str) -> Vec<(String, String)> {
    let mut parameters: Vec<(String, String)> = Vec::new();
    for piece in list.split(',') {
        match parameters.last_mut() {
            Some((_, value)) if value.ends_with('\\') || !starts_with_a_name(piece) => {
                value.push(',');
                value.push_str(piece);
            }
            _ => {
                let (name, value) = piece.split_once('=').unwrap_or((piece, ""));
                parameters.push((name.into(), value.into()));
            }
        }
    }
    parameters
}

/// `value`, with a backslash before each comma that would read as the start of the next parameter.
pub fn escaped(value: &str) -> String {
    let mut pieces = value.split(',');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        text + if starts_with_a_name(piece) { "\\," } else { "," } + piece
    })
}

/// Whether `text` starts with a parameter's name and `=`.
fn starts_with_a_name(text: &str) -> bool {
    let rest =
        text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-');
    rest.len() < text.len() && rest.starts_with('=')
}

impl From<CaseName> for String {
    fn from(name: CaseName) -> Self {
        name.text
    }
}

impl Deref for CaseName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Display for CaseName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_name_is_split_at_its_parameters_and_keeps_its_text() {
        let names = [
            (
                "a[v2][batch=8,prompt=x, y,z=]]",
                "a[v2]",
                vec![("batch", "8"), ("prompt", "x, y"), ("z", "]")],
            ),
            (r"a[b=k=5\,p=1,c=2]", "a", vec![("b", r"k=5\,p=1"), ("c", "2")]),
            ("a[b=1", "a[b=1", vec![]),
            ("é[]", "é[]", vec![]),
        ];
        for (text, workload, parameters) in names {
            let name = CaseName::from(text.to_owned());
            let read =
                name.parameters().iter().map(|(name, value)| (&**name, &**value)).collect_vec();
            assert_eq!((&*name, &*name.workload, read), (text, workload, parameters));
        }
    }
}
