//! The baseline file: TOML, with a table for each case, GPU model and method.

use super::Record;
use crate::cap::Method;
use crate::io::atomic_file::AtomicFile;
use crate::io::exit::Failure;
use crate::io::text_file::{self, Place};
use crate::scenario::Metric;
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use toml_edit::{DocumentMut, Item, Table};

/// The version of the file's format that is read and written.
const FORMAT: i64 = 1;
/// The largest baseline file that is read or written.
const LARGEST_MIB: u64 = 16;
const HEADING: &str = "# Written by `minvram check --update`. Sizes are MiB.\n";
/// How the lines start that git leaves around a merge conflict.
const CONFLICT_MARKS: [&str; 4] = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];

/// A baseline file, as it was read.
pub struct Baseline {
    pub path: PathBuf,
    contents: Contents,
    /// The file's text, which an update edits so that its comments are kept.
    text: String,
}

/// An entry that a baseline lacks. It displays as the reason and the fix.
#[derive(Debug)]
pub struct MissingEntry {
    path: PathBuf,
    key: Key,
    /// The GPU models and methods that the baseline does have for that case.
    others: Vec<(String, Method)>,
}

/// What identifies an entry: a case, a model of GPU and a method.
#[derive(Clone, Debug)]
pub struct Key {
    pub case: String,
    /// NVML's name for the card, or `cpu`.
    pub gpu: String,
    pub method: Method,
}

/// The parsed file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "format")]
    _format: i64,
    /// The records by case, then GPU, then method.
    #[serde(default)]
    case: BTreeMap<String, BTreeMap<String, BTreeMap<Method, Record>>>,
}

impl Baseline {
    /// Reads the baseline. For an update the file may be missing or empty, but must be writable.
    pub fn open(path: &Path, is_for_update: bool) -> Result<Self, Failure> {
        let name = path.display();
        let text = match path.try_exists() {
            Ok(false) if is_for_update => String::new(),
            Ok(false) => {
                return Err(Failure::BadInput(format!(
                    "there is no baseline {name}: record one with --update"
                )));
            }
            _ => text_file::read(path, LARGEST_MIB)?,
        };
        let contents = match text.trim().is_empty() {
            true if is_for_update => Contents::default(),
            true => {
                return Err(
                    Place::new(&name.to_string(), 1).error("it is empty: fill it with --update")
                );
            }
            false => parse(&name.to_string(), &text)?,
        };
        if is_for_update {
            AtomicFile::new(path).map_err(|error| Failure::BadInput(format!("{error:#}")))?;
        }
        Ok(Self { path: path.to_owned(), contents, text })
    }

    /// The entry for `key`, if there is one that can be held against `metric`.
    pub fn record(&self, key: &Key, metric: Metric) -> Option<&Record> {
        self.entry(key).filter(|record| !record.level(metric).held_down)
    }

    fn entry(&self, Key { case, gpu, method }: &Key) -> Option<&Record> {
        self.contents.case.get(case)?.get(gpu)?.get(method)
    }

    /// Explains why the baseline does not apply to `key`. `None` if it has that entry.
    pub fn missing_entry(&self, key: &Key, metric: Metric) -> Option<MissingEntry> {
        let gpus = self.contents.case.get(&key.case).into_iter().flatten();
        let others =
            gpus.flat_map(|(gpu, methods)| methods.keys().map(|&method| (gpu.clone(), method)));
        let missing =
            || MissingEntry { path: self.path.clone(), key: key.clone(), others: others.collect() };
        self.record(key, metric).is_none().then(missing)
    }

    /// Writes `records` to the file, keeping all other entries and the comments.
    pub fn update(&self, records: &[(Key, Record)]) -> Result<()> {
        let draft = AtomicFile::new(&self.path)?;
        // Lock and read again, since another shard may have written since this run read the file. A
        // failure to lock is ignored: some network file systems have no locks.
        let _lock = File::open(draft.folder()).inspect(|folder| drop(folder.lock()));
        let current = Self::open(&self.path, true)?;
        let start = format!("{HEADING}format = {FORMAT}\n");
        let text = if current.text.trim().is_empty() { &start } else { &current.text };
        let mut document: DocumentMut = text.parse()?;
        for (key, record) in records {
            let mut record = record.clone();
            // Keep the old run time if it is within a factor of two. It only sets a timeout, and
            // would otherwise be in every diff.
            let (old, new) =
                (current.entry(key).map(|old| old.control.seconds), record.control.seconds);
            record.control.seconds =
                old.filter(|&old| old.div_ceil(2) <= new && new / 2 <= old).unwrap_or(new);
            write(
                table_at(&mut document, &["case", &key.case, &key.gpu, key.method.name()])?,
                &record,
            );
        }
        if let Some(cases) = document.get_mut("case").and_then(Item::as_table_mut) {
            sort(cases, &mut 0);
        }
        let mut text = document.to_string();
        if current.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        anyhow::ensure!(
            text.len() as u64 <= LARGEST_MIB << 20,
            "a baseline is at most {LARGEST_MIB} MiB"
        );
        if fs::read(&self.path).is_ok_and(|old| old == text.as_bytes()) {
            Ok(())
        } else {
            draft.finish(&text)
        }
    }
}

impl Display for MissingEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let file = self.path.display();
        if self.others.is_empty() {
            return write!(
                out,
                "the baseline {file} does not have this case. Add it with --update"
            );
        }
        if self.others.contains(&(self.key.gpu.clone(), self.key.method)) {
            return write!(
                out,
                "the baseline {file} has only a peak that --max or a neighbour may have held down. \
                 Record it with --update, on a quiet card and with no --max"
            );
        }
        let entry = |gpu: &str, method: Method| format!("{gpu} by {}", method.name());
        write!(
            out,
            "the baseline {file} has it only for {}, which does not apply to {}. Add an entry \
             with --update on this machine",
            self.others.iter().map(|(gpu, method)| entry(gpu, *method)).join(" and "),
            entry(&self.key.gpu, self.key.method)
        )
    }
}

/// Parses a baseline. An error names its line, and tells a merge conflict from other damage.
fn parse(name: &str, text: &str) -> Result<Contents, Failure> {
    if let Some(index) =
        text.lines().position(|line| CONFLICT_MARKS.iter().any(|mark| line.starts_with(mark)))
    {
        return Err(Place::new(name, index + 1).error(
            "this is an unresolved merge conflict. Keep either side, then run check with --update",
        ));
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
fn table_at<'a>(document: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut Table> {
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

/// Writes `record` into `table` in the order of its fields, keeping the comment after each value.
fn write(table: &mut Table, record: &Record) {
    let fields = record.fields();
    let order = |key: &str| fields.iter().position(|(name, _)| *name == key);
    for (key, value) in fields.clone() {
        match (value, table.get_mut(key).and_then(Item::as_value_mut)) {
            (None, _) => drop(table.remove(key)),
            (Some(value), Some(old)) => *old = value.decorated(" ", comment_after(old)),
            (Some(value), None) => drop(table.insert(key, Item::Value(value))),
        }
    }
    table.sort_values_by(|left, _, right, _| order(left).cmp(&order(right)));
}

/// The comment that follows `value` on its line, with the space before it.
fn comment_after(value: &toml_edit::Value) -> String {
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
    inner.sort_by_cached_key(|(key, _)| (crate::io::words::natural_order(key), key.clone()));
    inner.into_iter().for_each(|(_, table)| sort(table, position));
}
