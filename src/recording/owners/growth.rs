//! Keeps a run's largest owners, and says which have grown since another run.
//!
//! An owner is a function in a file, so that moving lines changes nothing. Baselines store owners,
//! so these go by the stacks as they were recorded, and never by roles or callers.

use super::breakdown::in_whole_mib;
use super::{Breakdown, MemoryKind, RecordedRun};
use crate::io::size::Mib;
use crate::recording::{Site, file_name};
use crate::scenario::Metric;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml_edit::{Array, InlineTable, Value};

/// How many owners are kept, and how many lines of each.
const MOST_OWNERS: usize = 16;
const MOST_LINES: usize = 48;
/// The least growth that is reported. Less may be rounding.
pub const LEAST_GROWTH: Mib = 4;
/// The most owners that are named as having grown.
const MOST_NAMED: usize = 5;

/// The largest owners at each moment, the largest first. Empty where that is not known.
#[derive(Clone, Default)]
pub struct Owners {
    pub at_minimum: Vec<Owner>,
    pub at_peak: Vec<Owner>,
    /// The folder that their files are relative to.
    pub folder: PathBuf,
}

/// What one function holds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    /// A Python file or a native library. One outside the command's folder has only its name, which
    /// is the same on every machine.
    pub file: String,
    pub function: String,
    pub mib: u32,
    /// What its lines hold, in the file's order, to tell which of them is new. Empty if it has only one.
    #[serde(default)]
    pub lines: Vec<u32>,
    /// Where those lines are. A baseline does not keep that.
    #[serde(skip)]
    sites: Vec<Site>,
}

/// An owner that has grown. The fields are those of `--json`: add some, but rename none.
#[derive(Serialize)]
pub struct Grown {
    pub growth_mib: Mib,
    /// What it holds now.
    pub mib: Mib,
    /// The owner's file. Its `line` is known only where the sizes of its lines show which one grew.
    pub file: String,
    pub line: Option<u32>,
    pub function: String,
    pub library: String,
    /// Whether it may have grown by more: it was too small to be kept before.
    pub is_lower_bound: bool,
    /// The whole path of `file`.
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    place: String,
}

impl Owners {
    /// The owners on `gpu` in the recording at `path`. There are none if that cannot be read.
    pub fn read(path: &Path, gpu: u32) -> Self {
        let Ok(run) = RecordedRun::as_recorded(path, gpu) else {
            return Self::default();
        };
        Self::of(&run, Breakdown::at_minimum(&run).ok().as_ref(), Some(&Breakdown::at_peak(&run)))
    }

    /// The owners in `run`, at those of the two moments that are known.
    pub fn of(
        run: &RecordedRun,
        at_minimum: Option<&Breakdown>,
        at_peak: Option<&Breakdown>,
    ) -> Self {
        let folder = &run.recording.header.folder;
        let owners = |breakdown: &Breakdown| {
            let site = |stack| Site::of_frames(&run.stacks.frames(stack), folder);
            largest(breakdown.parts.iter().map(|it| (it.kind, site(it.stack), it.bytes)))
        };
        let [at_minimum, at_peak] =
            [at_minimum, at_peak].map(|it| it.map(owners).unwrap_or_default());
        Self { at_minimum, at_peak, folder: folder.into() }
    }

    /// The owners of `parts`, which are the bytes that each site held at a peak.
    pub fn at_one_peak(parts: Vec<(Site, u64)>, folder: PathBuf) -> Self {
        let parts = parts.into_iter().map(|(site, bytes)| (MemoryKind::Temporary, site, bytes));
        Self { at_minimum: Vec::new(), at_peak: largest(parts), folder }
    }

    /// The owners that hold more than they did `before`, the most grown first. They are compared at
    /// the minimum if `metric` is that and both runs have it, and otherwise at the peak.
    pub fn grown_since(&self, before: &Self, metric: Metric) -> Vec<Grown> {
        match (&self.at_minimum[..], &before.at_minimum[..]) {
            (now @ [_, ..], before @ [_, ..]) if metric == Metric::Minimum => {
                self.grown(now, before)
            }
            _ if before.at_peak.is_empty() => Vec::new(),
            _ => self.grown_at_peak(&before.at_peak),
        }
    }

    /// The owners that hold more at the peak than they did `before`. Here an empty `before` means
    /// that nothing was held.
    pub fn grown_at_peak(&self, before: &[Owner]) -> Vec<Grown> {
        self.grown(&self.at_peak, before)
    }

    fn grown(&self, now: &[Owner], before: &[Owner]) -> Vec<Grown> {
        let most_left_out = before.get(MOST_OWNERS - 1).map_or(0, |smallest| smallest.mib);
        let mut all = Vec::new();
        for owner in now {
            let was =
                before.iter().find(|it| (&it.file, &it.function) == (&owner.file, &owner.function));
            let growth = owner.mib.saturating_sub(was.map_or(most_left_out, |was| was.mib));
            let lines = owner.lines_that_grew(was.map_or(&[], Owner::line_sizes), growth);
            all.extend(lines.into_iter().map(|(site, growth)| Grown {
                growth_mib: growth.into(),
                mib: owner.mib.into(),
                is_lower_bound: was.is_none() && most_left_out > 0,
                path: self.folder.join(&site.file),
                place: site.words(),
                file: site.file,
                line: site.line,
                function: site.function,
                library: site.library,
            }));
        }
        let grown = all.into_iter().filter(|it| it.growth_mib >= LEAST_GROWTH);
        grown.sorted_by_key(|it| Reverse(it.growth_mib)).take(MOST_NAMED).collect()
    }
}

impl Owner {
    /// Sums up the `rows` of one function, and keeps its largest lines in the file's order.
    fn of_rows(file: String, function: String, rows: Vec<(Site, Mib)>) -> Self {
        let mut by_line = Vec::new();
        for rows in rows.into_iter().into_group_map_by(|(site, _)| site.line).into_values() {
            let mib: Mib = rows.iter().map(|(_, mib)| mib).sum();
            by_line.push((u32::try_from(mib).unwrap_or(u32::MAX), rows[0].0.clone()));
        }
        let mib = by_line.iter().fold(0u32, |sum, &(mib, _)| sum.saturating_add(mib));
        by_line.sort_by_key(|(mib, site)| (Reverse(*mib), site.line));
        by_line.truncate(MOST_LINES);
        by_line.sort_by_key(|(_, site)| site.line);
        let (mut lines, sites): (Vec<_>, _) = by_line.into_iter().unzip();
        // A line that holds everything would only repeat `mib`.
        lines.retain(|&line| line < mib);
        Self { file, function, mib, lines, sites }
    }

    /// The MiB that each of the function's lines holds.
    fn line_sizes(&self) -> &[u32] {
        if self.lines.is_empty() { std::slice::from_ref(&self.mib) } else { &self.lines }
    }

    /// Shares `growth` out among the lines that differ from the `earlier` ones. Where their sizes do
    /// not show which those are, all of it is the function's.
    fn lines_that_grew(&self, earlier: &[u32], growth: u32) -> Vec<(Site, u32)> {
        let now = self.line_sizes().iter().copied().zip(self.sites.iter().cloned()).collect();
        let (earlier, now) = without_the_unchanged(earlier.to_vec(), now);
        let is_plain = earlier.is_empty() || earlier.len() == now.len();
        match &now[..] {
            _ if growth == 0 => Vec::new(),
            [(_, only)] => vec![(only.clone(), growth)],
            [_, ..] if is_plain => {
                let each = now.into_iter().zip(earlier.into_iter().chain(std::iter::repeat(0)));
                each.map(|((mib, site), was)| (site, mib.saturating_sub(was))).collect()
            }
            _ => {
                let (file, function) = (self.file.clone(), self.function.clone());
                let own = self.sites.first().cloned().unwrap_or(Site {
                    file,
                    function,
                    ..Site::default()
                });
                vec![(Site { line: None, ..own }, growth)]
            }
        }
    }
}

/// Drops the lines that hold the same in both lists: those at the start, those at the end, and then
/// any that have only moved.
fn without_the_unchanged(
    mut earlier: Vec<u32>,
    mut now: Vec<(u32, Site)>,
) -> (Vec<u32>, Vec<(u32, Site)>) {
    // Rounding may move a line by 1 MiB.
    let is_alike = |was: &u32, line: &(u32, Site)| was.abs_diff(line.0) <= 1;
    let start = earlier.iter().zip(&now).take_while(|(was, line)| is_alike(was, line)).count();
    earlier.drain(..start);
    now.drain(..start);
    while earlier.last().zip(now.last()).is_some_and(|(was, line)| is_alike(was, line)) {
        earlier.pop();
        now.pop();
    }
    now.retain(|line| {
        let same = earlier.iter().position(|was| is_alike(was, line));
        same.map(|position| earlier.remove(position)).is_none()
    });
    (earlier, now)
}

/// Makes a TOML array with a line for each owner, if there are any.
pub fn as_toml(owners: &[Owner]) -> Option<Value> {
    let mut array = Array::new();
    for Owner { file, function, mib, lines, .. } in owners {
        let mut table = InlineTable::from_iter([("file", file), ("function", function)]);
        table.insert("mib", i64::from(*mib).into());
        let lines = Array::from_iter(lines.iter().map(|&mib| i64::from(mib)));
        table.extend((!lines.is_empty()).then_some(("lines", lines)));
        array.push_formatted(Value::from(table).decorated("\n  ", ""));
    }
    array.set_trailing_comma(true);
    array.set_trailing("\n");
    (!array.is_empty()).then(|| array.into())
}

/// The largest owners of `parts`, each of which has its size in bytes.
fn largest(parts: impl Iterator<Item = (MemoryKind, Site, u64)>) -> Vec<Owner> {
    let mut by_site = BTreeMap::<_, u64>::new();
    for (kind, site, bytes) in parts {
        *by_site.entry((kind, site)).or_default() += bytes;
    }
    let rows = in_whole_mib(by_site).into_iter();
    let rows = rows.sorted_by_cached_key(|(key, mib)| (Reverse(*mib), key.clone()));
    let key = |Site { file, function, library, .. }: &Site| {
        let file = if Path::new(file).is_relative() { file } else { file_name(file) };
        (if file.is_empty() { library } else { file }.to_owned(), function.clone())
    };
    let rows = rows.map(|((_, site), mib)| (site, mib)).into_group_map_by(|(site, _)| key(site));
    let owner = |((file, function), rows)| Owner::of_rows(file, function, rows);
    let owners = rows.into_iter().map(owner).filter(|it| !it.file.is_empty());
    let owners =
        owners.sorted_by_cached_key(|it| (Reverse(it.mib), it.file.clone(), it.function.clone()));
    owners.take(MOST_OWNERS).collect()
}

impl Grown {
    /// The growth in words, such as "+128 MiB at infer.py:7 in load". Pass a minus as `sign` if the
    /// two runs were swapped to find what shrank.
    pub fn words(&self, sign: char) -> String {
        let bound = if self.is_lower_bound { " or more" } else { "" };
        format!("{sign}{} MiB{bound} at {}", self.growth_mib, self.place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each fixture's `explain.csv` was written before `explain` knew roles, backward lines or callers.
    #[test]
    fn owners_are_those_that_an_earlier_version_put_in_a_baseline() {
        for name in ["own_loop", "helper_fn"] {
            let folder =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/training").join(name);
            let mut earlier = BTreeMap::<_, u32>::new();
            for row in csv::Reader::from_path(folder.join("explain.csv")).unwrap().deserialize() {
                let row: BTreeMap<String, String> = row.unwrap();
                let file = if row["file"].is_empty() { &row["library"] } else { &row["file"] };
                let sum = earlier.entry((file.clone(), row["function"].clone())).or_default();
                *sum += row["mib"].parse::<u32>().unwrap();
            }
            earlier.retain(|(file, _), _| !file.is_empty());
            let owners = Owners::read(&folder.join("logs/trial-001.events.gz"), 0).at_minimum;
            let now = owners.into_iter().map(|it| ((it.file, it.function), it.mib));
            assert_eq!(BTreeMap::from_iter(now), earlier, "{name}");
        }
    }
}
