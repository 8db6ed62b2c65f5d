//! A baseline's file: TOML that people keep in git, and that an update edits in place.

use super::atomic_file::AtomicFile;
use super::exit::Failure;
use super::text_file::{self, Place};
use super::words;
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use toml_edit::{DocumentMut, Item, Table, Value};

/// The version of the format that is read and written.
const FORMAT: i64 = 1;
/// The largest file that is read or written.
const LARGEST_MIB: u64 = 16;
/// The starts of the lines that git leaves around a merge conflict.
const CONFLICT_MARKS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// A kind of baseline: that of `check`, or that of the pytest plugin.
pub struct Kind {
    /// The command that writes it, such as `minvram check`.
    pub command: &'static str,
    /// The flag with which that command writes it.
    pub update_flag: &'static str,
    /// The table that has the entries.
    pub section: &'static str,
}

/// A baseline file, as it was read.
pub struct BaselineFile<T> {
    pub path: PathBuf,
    pub contents: T,
    kind: &'static Kind,
    /// The file's text, which an update edits so that its comments are kept.
    text: String,
}

impl<T: DeserializeOwned + Default> BaselineFile<T> {
    /// Reads the file. For an update it may be missing or empty, but must be writable.
    pub fn open(kind: &'static Kind, path: &Path, is_for_update: bool) -> Result<Self, Failure> {
        let (name, flag) = (path.display().to_string(), kind.update_flag);
        let text = match path.try_exists() {
            Ok(false) if is_for_update => String::new(),
            Ok(false) => {
                return Err(Failure::BadInput(format!(
                    "there is no baseline {name}: record one with {flag}"
                )));
            }
            _ => text_file::read(path, LARGEST_MIB)?,
        };
        let contents = match text.trim().is_empty() {
            true if is_for_update => T::default(),
            true => {
                return Err(Place::new(&name, 1).error(format!("it is empty: fill it with {flag}")));
            }
            false => parse(kind, &name, &text)?,
        };
        if is_for_update {
            // A draft that is dropped at once shows that the file can be written.
            AtomicFile::new(path).map_err(|error| Failure::BadInput(format!("{error:#}")))?;
        }
        Ok(Self { path: path.to_owned(), contents, kind, text })
    }

    /// Lets `edit` change the file as it is now, and then writes that with its entries in order.
    pub fn update(&self, edit: impl FnOnce(&T, &mut DocumentMut) -> Result<()>) -> Result<()> {
        let Kind { command, update_flag, section } = self.kind;
        let draft = AtomicFile::new(&self.path)?;
        // Lock and read again, since another shard may have written since this run read the file. A
        // failure to lock is ignored: some network file systems have no locks.
        let _lock = File::open(draft.folder()).inspect(|folder| drop(folder.lock()));
        let current = Self::open(self.kind, &self.path, true)?;
        let start =
            format!("# Written by `{command} {update_flag}`. Sizes are MiB.\nformat = {FORMAT}\n");
        let text = if current.text.trim().is_empty() { &start } else { &current.text };
        let mut document: DocumentMut = text.parse()?;
        edit(&current.contents, &mut document)?;
        if let Some(entries) = document.get_mut(section).and_then(Item::as_table_mut) {
            sort(entries, &mut 0);
        }
        let mut text = document.to_string();
        if current.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        anyhow::ensure!(
            text.len() as u64 <= LARGEST_MIB << 20,
            "a baseline is at most {LARGEST_MIB} MiB"
        );
        let is_unchanged = fs::read(&self.path).is_ok_and(|old| old == text.as_bytes());
        if is_unchanged { Ok(()) } else { draft.finish(&text) }
    }
}

/// Parses a baseline. An error names its line, and tells a merge conflict from other damage.
fn parse<T: DeserializeOwned>(kind: &Kind, name: &str, text: &str) -> Result<T, Failure> {
    if let Some(index) =
        text.lines().position(|line| CONFLICT_MARKS.iter().any(|mark| line.starts_with(mark)))
    {
        return Err(Place::new(name, index + 1).error(format!(
            "this is an unresolved merge conflict. Keep either side, then run {} with {}",
            kind.command, kind.update_flag
        )));
    }
    let damaged = |error: toml::de::Error| {
        let place = Place::at(name, text, error.span().unwrap_or_default().start);
        place.error(format!("the baseline is damaged: {}", error.message()))
    };
    // The format's number is read first, since another format may change the shape of the rest.
    let top = toml::de::DeTable::parse(text).map_err(damaged)?;
    let Some(format) = top.get_ref().get("format") else {
        return Err(Place::new(name, 1).error("this is no baseline: it has no `format = 1` line"));
    };
    let place = Place::at(name, text, format.span().start);
    match format.get_ref().as_integer().and_then(|number| number.as_str().parse::<i64>().ok()) {
        Some(FORMAT) => toml::from_str(text).map_err(damaged),
        Some(newer) if newer > FORMAT => Err(place.newer_format(newer, FORMAT)),
        _ => Err(place.error(format!("the baseline is damaged: format must be {FORMAT}"))),
    }
}

/// Finds the table at `path`, and creates any that are missing on the way.
pub fn table_at<'a>(document: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut Table> {
    path.iter().try_fold(document.as_table_mut(), |table, key| {
        let item = table.entry(key).or_insert_with(|| {
            let mut table = Table::new();
            table.set_implicit(true);
            Item::Table(table)
        });
        // A formatter may have written it inline.
        *item = std::mem::take(item).into_table().map_or_else(|item| item, Item::Table);
        item.as_table_mut().with_context(|| format!("the baseline's {key:?} is no table"))
    })
}

/// Moves the entries of `section` that are under the name `old` to `new`.
pub fn rename(document: &mut DocumentMut, section: &str, old: &str, new: &str) -> Result<()> {
    let section = table_at(document, &[section])?;
    if let Some(entries) = section.remove(old) {
        section.insert(new, entries);
    }
    Ok(())
}

/// Writes `fields` into the table at `path` in their order, keeping the comment after each value.
/// A field with no value is removed.
pub fn write(
    document: &mut DocumentMut,
    path: &[&str],
    fields: &[(&str, Option<Value>)],
) -> Result<()> {
    let table = table_at(document, path)?;
    let order = |key: &str| fields.iter().position(|(name, _)| *name == key);
    for (key, value) in fields.iter().cloned() {
        match (value, table.get_mut(key).and_then(Item::as_value_mut)) {
            (None, _) => drop(table.remove(key)),
            (Some(value), Some(old)) => *old = value.decorated(" ", comment_after(old)),
            (Some(value), None) => drop(table.insert(key, Item::Value(value))),
        }
    }
    table.sort_values_by(|left, _, right, _| order(left).cmp(&order(right)));
    Ok(())
}

/// The comment that follows `value` on its line, with the space before it.
fn comment_after(value: &Value) -> String {
    value.decor().suffix().and_then(|suffix| suffix.as_str()).unwrap_or_default().to_owned()
}

/// Sorts the tables inside `table` by name, at every depth. Tables are printed in the order of
/// their positions, so it numbers them on from `position`.
fn sort(table: &mut Table, position: &mut isize) {
    *position += 1;
    table.set_position(Some(*position));
    let mut inner: Vec<_> = table
        .iter_mut()
        .filter_map(|(key, item)| Some((key.get().to_owned(), item.as_table_mut()?)))
        .collect();
    inner.sort_by_cached_key(|(key, _)| (words::natural_order(key), key.clone()));
    inner.into_iter().for_each(|(_, table)| sort(table, position));
}
