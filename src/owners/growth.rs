//! Keeps a run's largest owners, and says which have grown since another run.
//!
//! An owner is a function in a file, so that moving lines changes nothing.

use super::site::file_name;
use super::{Breakdown, Run, Site};
use crate::io::size::Mib;
use crate::scenario::Metric;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

/// How many owners are kept, and how many lines of each.
const MOST_OWNERS: usize = 16;
const MOST_LINES: usize = 8;
/// Less growth than this may be rounding.
const LEAST_GROWTH: Mib = 4;
/// How many that grew are named.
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
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    /// A Python file or a native library. One outside the command's folder has only its name, which
    /// is the same on every machine.
    pub file: String,
    pub function: String,
    pub mib: u32,
    /// What its largest lines hold, to tell which of them is new. Empty if it has only one.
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
    /// Its line that has most likely grown.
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
        let of_run = |run: Run| Self {
            at_minimum: run.at_minimum().map(largest).unwrap_or_default(),
            at_peak: largest(run.at_peak()),
            folder: run.recording.header.folder.into(),
        };
        Run::read(path, gpu).map(of_run).unwrap_or_default()
    }

    /// Those that hold more than they did `before`, the most grown first. They are compared at
    /// the minimum if `metric` is that and both runs have it, and otherwise at the peak.
    pub fn grown_since(&self, before: &Self, metric: Metric) -> Vec<Grown> {
        let (now, before) = match (&self.at_minimum[..], &before.at_minimum[..]) {
            both @ ([_, ..], [_, ..]) if metric == Metric::Minimum => both,
            _ if before.at_peak.is_empty() => return Vec::new(),
            _ => (&self.at_peak[..], &before.at_peak[..]),
        };
        let most_left_out = before.get(MOST_OWNERS - 1).map_or(0, |smallest| smallest.mib);
        let grown = now.iter().filter_map(|owner| {
            let was =
                before.iter().find(|it| (&it.file, &it.function) == (&owner.file, &owner.function));
            let growth = owner.mib.checked_sub(was.map_or(most_left_out, |was| was.mib))?;
            let site = owner.site_that_grew(was.map_or(&[], Owner::line_sizes), growth)?;
            Some(Grown {
                growth_mib: growth.into(),
                mib: owner.mib.into(),
                file: site.file.clone(),
                line: site.line,
                function: site.function.clone(),
                library: site.library.clone(),
                is_lower_bound: was.is_none() && most_left_out > 0,
                path: self.folder.join(&site.file),
                place: site.words(),
            })
        });
        let grown = grown.filter(|it| it.growth_mib >= LEAST_GROWTH);
        grown.sorted_by_key(|it| Reverse(it.growth_mib)).take(MOST_NAMED).collect()
    }
}

impl Owner {
    fn line_sizes(&self) -> &[u32] {
        if self.lines.is_empty() { std::slice::from_ref(&self.mib) } else { &self.lines }
    }

    /// The line that best explains `growth`. It is none that holds just what an `earlier` line did,
    /// but one that is new or that has grown by about so much. Of equal lines, it is the last.
    fn site_that_grew(&self, earlier: &[u32], growth: u32) -> Option<&Site> {
        let (mut earlier, mut changed) = (earlier.to_vec(), Vec::new());
        for (&mib, site) in self.line_sizes().iter().zip(&self.sites) {
            match earlier.iter().position(|was| was.abs_diff(mib) <= 1) {
                Some(same) => drop(earlier.remove(same)),
                None => changed.push((mib, site)),
            }
        }
        let misfit = |mib: u32| {
            earlier.iter().chain([&0]).map(|was| mib.abs_diff(was.saturating_add(growth))).min()
        };
        changed
            .into_iter()
            .min_by_key(|&(mib, _)| misfit(mib))
            .map(|it| it.1)
            .or(self.sites.first())
    }
}

/// The largest owners in `breakdown`.
fn largest(breakdown: Breakdown) -> Vec<Owner> {
    let key = |Site { file, function, library, .. }: &Site| {
        let file = if Path::new(file).is_relative() { file } else { file_name(file) };
        (if file.is_empty() { library } else { file }.to_owned(), function.clone())
    };
    let rows = breakdown.rows.into_iter().into_group_map_by(|row| key(&row.site));
    let owner = |((file, function), rows): ((String, String), Vec<super::Row>)| {
        let by_line = rows.into_iter().into_group_map_by(|row| row.site.line).into_values();
        let lines = by_line.map(|rows| {
            let mib: Mib = rows.iter().map(|row| row.mib).sum();
            (u32::try_from(mib).unwrap_or(u32::MAX), rows[0].site.clone())
        });
        let lines = lines.sorted_by_key(|(mib, site)| (Reverse(*mib), site.line)).collect_vec();
        let mib = lines.iter().fold(0u32, |sum, line| sum.saturating_add(line.0));
        let (mut lines, sites): (Vec<_>, _) = lines.into_iter().take(MOST_LINES).unzip();
        lines.retain(|&line| line < mib);
        Owner { file, function, mib, lines, sites }
    };
    let owners = rows.into_iter().map(owner).filter(|it| !it.file.is_empty());
    let owners =
        owners.sorted_by_cached_key(|it| (Reverse(it.mib), it.file.clone(), it.function.clone()));
    owners.take(MOST_OWNERS).collect()
}

impl Grown {
    /// Such as "+128 MiB at infer.py:7 in load". The `sign` is a minus if it is seen the other way.
    pub fn words(&self, sign: char) -> String {
        let bound = if self.is_lower_bound { " or more" } else { "" };
        format!("{sign}{} MiB{bound} at {}", self.growth_mib, self.place)
    }
}
