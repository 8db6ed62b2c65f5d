//! Words with `{name}` placeholders, which parameters and trials fill.

use crate::cap::Method;
use crate::models::Values;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The placeholder for a trial's own scratch folder.
pub const DIR: &str = "dir";
/// The placeholder for a trial's own TCP port.
pub const PORT: &str = "port";
/// Placeholders that each trial fills afresh, unless a parameter has the name.
const PER_TRIAL: [&str; 2] = [DIR, PORT];

/// The placeholders that each trial fills under `method`.
pub fn per_trial_names(method: Method) -> Vec<&'static str> {
    [&PER_TRIAL, method.abilities().placeholders].concat()
}

/// The length of the placeholder name that `text` starts with, or 0 if it starts with none.
pub fn name_length(text: &[u8]) -> usize {
    let is_start = text.first().is_some_and(|&byte| byte.is_ascii_alphabetic() || byte == b'_');
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    if is_start { text.iter().take_while(is_part).count() } else { 0 }
}

/// A word with placeholders. `{{name}}` is a literal `{name}`. Other braces, as in JSON or a
/// shell's `${name}`, stay as they are.
#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

/// A stretch of a template. Its text is bytes, since a command's word need not be UTF-8.
#[derive(Clone, Debug)]
enum Piece {
    Text(Vec<u8>),
    Placeholder(String),
}

impl Template {
    /// A word with no placeholders, whatever braces it holds.
    pub fn literal(word: impl AsRef<OsStr>) -> Self {
        Self(vec![Piece::Text(word.as_ref().as_bytes().to_vec())])
    }

    /// Parses a word in which any name in braces is a placeholder.
    pub fn new(word: &OsStr) -> Self {
        Self::parse(word, |name| !name.is_empty())
    }

    /// Parses a word in which only the names that each trial fills are placeholders.
    pub fn without_params(word: &OsStr, method: Method) -> Self {
        Self::parse(word, |name| {
            per_trial_names(method).iter().any(|known| known.as_bytes() == name)
        })
    }

    /// Splits `word` into text and the placeholders whose names `is_name` accepts.
    fn parse<'a>(word: &'a OsStr, is_name: impl Fn(&[u8]) -> bool) -> Self {
        // The name between `open` and `close`, and what follows them.
        let enclosed = |text: &'a [u8], open: &[u8], close: &[u8]| {
            let inside = text.strip_prefix(open)?;
            let (name, rest) = inside.split_at(name_length(inside));
            Some((name, rest.strip_prefix(close)?)).filter(|_| is_name(name))
        };
        let (mut pieces, mut text, mut rest) = (Vec::new(), Vec::new(), word.as_bytes());
        while let [first, others @ ..] = rest {
            if let Some((name, after)) = enclosed(rest, b"{{", b"}}") {
                text.extend([b"{", name, b"}"].concat());
                rest = after;
            } else if let Some((name, after)) =
                enclosed(rest, b"{", b"}").filter(|_| !text.ends_with(b"$"))
            {
                pieces.push(Piece::Text(std::mem::take(&mut text)));
                pieces.push(Piece::Placeholder(String::from_utf8_lossy(name).into_owned()));
                rest = after;
            } else {
                text.push(*first);
                rest = others;
            }
        }
        pieces.push(Piece::Text(text));
        Self(pieces)
    }

    /// The names of its placeholders that are not filled yet.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| {
            if let Piece::Placeholder(name) = piece { Some(&**name) } else { None }
        })
    }

    pub fn has_placeholder(&self) -> bool {
        self.names().next().is_some()
    }

    /// Fills the placeholders that have a value. A value is never searched for placeholders itself.
    pub fn with(&self, values: &Values) -> Self {
        let fill = |piece: &Piece| match piece {
            Piece::Placeholder(name) if values.contains_key(name) => {
                Piece::Text(values[name].clone().into())
            }
            other => other.clone(),
        };
        Self(self.0.iter().map(fill).collect())
    }

    /// The finished word, with `values` filled in. A placeholder with no value stays as written.
    pub fn fill(&self, values: &Values) -> OsString {
        let bytes = self.with(values).0.into_iter().flat_map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Placeholder(name) => format!("{{{name}}}").into(),
        });
        OsString::from_vec(bytes.collect())
    }

    /// The word as text, with its unfilled placeholders in braces.
    pub fn text(&self) -> String {
        self.fill(&Values::new()).to_string_lossy().into_owned()
    }

    /// The word that [`Self::without_params`] reads back as this one.
    pub fn retyped(&self, method: Method) -> String {
        // Plain text that would be read as a placeholder gets its braces doubled.
        let double = |name: &str| (name.to_owned(), format!("{{{{{name}}}}}"));
        let doubled: Values = per_trial_names(method).into_iter().map(double).collect();
        let escape =
            |text| Self::without_params(OsStr::from_bytes(text), method).with(&doubled).text();
        let retyped = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => escape(text),
            Piece::Placeholder(name) => format!("{{{name}}}"),
        });
        retyped.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_braces_is_a_placeholder() {
        let values =
            Values::from([("batch".into(), "8".into()), ("text".into(), "{batch}".into())]);
        let words = [
            ("--batch={batch}x{batch}", "--batch=8x8"),
            ("{text}", "{batch}"),
            ("f'{{batch}}'", "f'{batch}'"),
            (r#"{"a":{"b":{batch}}}"#, r#"{"a":{"b":8}}"#),
            ("${batch} {} {1} { batch } {batch", "${batch} {} {1} { batch } {batch"),
        ];
        for (word, filled) in words {
            assert_eq!(Template::new(word.as_ref()).fill(&values), filled);
        }
    }

    #[test]
    fn without_parameters_only_a_trials_own_names_are_special() {
        let word = "{dir}/{{port}} ${dir} {batch} {{batch}}";
        let template = Template::without_params(word.as_ref(), Method::default());
        assert_eq!(
            template.fill(&Values::from([(DIR.into(), "/a".into())])),
            "/a/{port} ${dir} {batch} {{batch}}"
        );
        assert_eq!(template.retyped(Method::default()), word);
    }
}
