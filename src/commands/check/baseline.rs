//! The baseline file: TOML, with a table for each case, GPU model and method.

use super::Record;
use crate::cap::Method;
use crate::io::baseline_file::{self, BaselineFile, Kind};
use crate::io::exit::Failure;
use crate::io::secrets;
use crate::io::words::or_empty;
use crate::models::Runtime;
use crate::scenario::{CaseName, Metric};
use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

const KIND: Kind = Kind { command: "minvram check", update_flag: "--update", section: "case" };

/// A baseline file that has been read: the figures that later checks are held to.
pub struct Baseline(BaselineFile<Contents>);

/// An entry that a baseline lacks. It displays as the reason and the fix.
#[derive(Debug)]
pub struct MissingEntry {
    path: PathBuf,
    key: Key,
    /// The GPU models and methods that the baseline does have for that case.
    others: Vec<(String, Method)>,
    /// The entry's runtime, if that is not the case's. A command or a model on candle names none.
    other_runtime: Option<Option<Runtime>>,
    /// The `--for` that the entry was measured with, if that is not the case's.
    other_for_s: Option<Option<f64>>,
}

/// What identifies an entry: a case, a model of GPU and a method.
#[derive(Clone, Debug)]
pub struct Key {
    pub case: String,
    /// See [`crate::scenario::Case::former_name`].
    pub former_case: Option<String>,
    /// NVML's name for the card, or `cpu`.
    pub gpu: String,
    pub method: Method,
    /// The runtime of a model, or `None` for candle and for a command. An entry with another
    /// runtime does not apply.
    pub runtime: Option<Runtime>,
    /// The value of `--for`, in seconds. An entry with another does not apply either.
    pub for_s: Option<f64>,
}

/// The parsed file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "format")]
    _format: i64,
    /// The records by case, then GPU, then method.
    #[serde(default)]
    case: BTreeMap<String, RecordsByGpu>,
}

type RecordsByGpu = BTreeMap<String, BTreeMap<Method, Record>>;

impl Contents {
    /// The name under which an older version stored the case in this file. Such a name may contain
    /// a secret key that has changed since, so keys are hidden before names are compared.
    fn former_name(&self, key: &Key) -> Option<&String> {
        let former = key.former_case.as_ref()?;
        let without_keys = |name: &String| {
            let name = CaseName::from(name.clone());
            (secrets::hide_keys(name.workload()), name.parameters().to_vec())
        };
        let wanted = without_keys(former);
        let alike = self.case.keys().filter(|name| without_keys(name) == wanted);
        alike.min_by_key(|&name| name != former)
    }

    /// The case's records by GPU. Its former name is looked up first, since several former names
    /// may map to one present name.
    fn of_case(&self, key: &Key) -> Option<&RecordsByGpu> {
        self.case.get(self.former_name(key).unwrap_or(&key.case))
    }

    fn entry(&self, key: &Key) -> Option<&Record> {
        self.of_case(key)?.get(&key.gpu)?.get(&key.method)
    }
}

impl Baseline {
    /// Reads the baseline. For an update the file may be missing or empty, but must be writable.
    pub fn open(path: &Path, is_for_update: bool) -> Result<Self, Failure> {
        BaselineFile::open(&KIND, path, is_for_update).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The entry for `key`, if there is one that can be held against `metric`.
    pub fn record(&self, key: &Key, metric: Metric) -> Option<&Record> {
        let record = self.0.contents.entry(key).filter(|record| record.runtime == key.runtime);
        record.filter(|record| !record.level(metric).held_down && record.for_s() == key.for_s)
    }

    /// Explains why the baseline does not apply to `key`. `None` if it has that entry.
    pub fn missing_entry(&self, key: &Key, metric: Metric) -> Option<MissingEntry> {
        let gpus = self.0.contents.of_case(key).into_iter().flatten();
        let others =
            gpus.flat_map(|(gpu, methods)| methods.keys().map(|&method| (gpu.clone(), method)));
        let missing = || MissingEntry {
            path: self.0.path.clone(),
            key: key.clone(),
            others: others.collect(),
            other_runtime: (self.0.contents.entry(key))
                .map(|it| it.runtime)
                .filter(|&it| it != key.runtime),
            other_for_s: self
                .0
                .contents
                .entry(key)
                .map(Record::for_s)
                .filter(|&it| it != key.for_s),
        };
        self.record(key, metric).is_none().then(missing)
    }

    /// Writes `records` to the file, keeping all other entries and the comments. A case's entries
    /// under its former name get its present one, which takes any secret out of the file.
    pub fn update(&self, records: &[(Key, Record)]) -> Result<()> {
        self.0.update(|current, document| {
            for (key, record) in records {
                let mut record = Record { runtime: key.runtime, ..record.clone() };
                // Keep the old run time if it is within a factor of two. It only sets a timeout, and
                // would otherwise be in every diff.
                let (old, new) =
                    (current.entry(key).map(|old| old.control.seconds), record.control.seconds);
                record.control.seconds =
                    old.filter(|&old| old.div_ceil(2) <= new && new / 2 <= old).unwrap_or(new);
                if let Some(former) = current.former_name(key) {
                    let taken = format!(
                        "this case is now called {}, and so is another in the baseline. Give it a \
                         --name, and delete its old entry",
                        key.case
                    );
                    ensure!(!current.case.contains_key(&key.case), Failure::BadInput(taken));
                    baseline_file::rename(document, KIND.section, former, &key.case)?;
                }
                let path = [KIND.section, &key.case, &key.gpu, key.method.name()];
                baseline_file::write(document, &path, &record.fields())?;
            }
            Ok(())
        })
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
        if let Some(recorded) = self.other_runtime {
            let one = |own: Option<Runtime>, other: Option<Runtime>| match own {
                Some(runtime) => format!("with {runtime}"),
                None => format!("without {}", or_empty(other)),
            };
            let (then, now) = (one(recorded, self.key.runtime), one(self.key.runtime, recorded));
            return write!(
                out,
                "the baseline {file} has it as measured {then}, and it now runs {now}. Choose the \
                 same --runtime, or record it again with --update"
            );
        }
        if let Some(seconds) = self.other_for_s {
            let then = seconds.map_or("no --for".into(), |seconds| format!("--for {seconds}s"));
            return write!(
                out,
                "the baseline {file} has it as measured with {then}. Use the same, or record it again \
                 with --update"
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
