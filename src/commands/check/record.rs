//! What a baseline keeps of one case on one model of GPU.

use crate::io::size::{self, Mib};
use crate::judge::RecordedWork;
use crate::models::Runtime;
use crate::recording::owners::{self, Owner, Owners};
use crate::search::Needs;
use crate::trial::PeakParts;
use serde::{Deserialize, Deserializer, de};
use toml_edit::{Array, InlineTable, Value};

/// One entry of a baseline: what a search found for one case, GPU model and method.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub minimum: RecordedFigure,
    pub peak: RecordedFigure,
    /// The peak of a first run, if that needed more than later ones.
    pub first_run_mib: Option<u32>,
    /// The framework's own limit at the minimum, if the method sets such a limit.
    pub framework_mib: Option<u32>,
    /// The ranges of caps that fail above the minimum, in the caps that the method sets.
    #[serde(default)]
    pub windows: Vec<[Mib; 2]>,
    /// The samples, if the need varies. `minimum` is then the highest need that was seen.
    pub needs: Option<Needs>,
    /// The peaks of the runs with no cap, if the need varies.
    pub peaks: Option<Needs>,
    /// The part of the job that was measured, if `--for` was given.
    pub part: Option<RecordedPart>,
    pub control: RecordedWork,
    /// The driver's version. Empty for host memory.
    #[serde(default)]
    pub driver: String,
    /// What ran a model, unless that was candle.
    pub runtime: Option<Runtime>,
    /// The largest owners at the predicted minimum, and at the peak. Early baselines lack them.
    #[serde(default)]
    pub minimum_owners: Vec<Owner>,
    #[serde(default)]
    pub peak_owners: Vec<Owner>,
}

/// What `--for` measured of a job.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedPart {
    /// The value of `--for`, in seconds.
    pub for_s: f64,
    /// Whether the job's memory had levelled off by then. It is `None` if the job ended by itself.
    pub levelled_off: Option<bool>,
}

/// A minimum or a peak, with the parts of what its run held at its peak.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedFigure {
    #[serde(deserialize_with = "size")]
    pub mib: Mib,
    context: Option<u32>,
    /// Memory for kernels and stacks.
    implicit: Option<u32>,
    allocations: Option<u32>,
    /// The figure's standard deviation from run to run.
    #[serde(default, deserialize_with = "deviation")]
    pub stddev: Option<f64>,
    /// Whether `--max` or another process may have kept this peak lower than it would be with no
    /// cap.
    #[serde(default)]
    pub held_down: bool,
}

impl RecordedFigure {
    pub fn new(mib: Mib, parts: Option<PeakParts>) -> Self {
        let part = |pick: fn(PeakParts) -> Mib| parts.and_then(|parts| pick(parts).try_into().ok());
        Self {
            mib,
            context: part(|parts| parts.context),
            implicit: part(|parts| parts.implicit),
            allocations: part(|parts| parts.allocations),
            stddev: None,
            held_down: false,
        }
    }

    pub fn parts(self) -> Option<PeakParts> {
        Some(PeakParts {
            context: self.context?.into(),
            implicit: self.implicit?.into(),
            allocations: self.allocations?.into(),
        })
    }

    /// The memory that the run held: the sum of its parts, or else the figure. It is less than the
    /// figure for a program that wants room that it does not use.
    pub fn held(self) -> Mib {
        self.parts().map_or(self.mib, |parts| parts.context + parts.implicit + parts.allocations)
    }

    /// The figure and its parts as an inline TOML table.
    fn toml(self) -> Value {
        let part = |part: Option<u32>| part.map(Mib::from);
        let mut table = numbers([
            ("mib", Some(self.mib)),
            ("context", part(self.context)),
            ("implicit", part(self.implicit)),
            ("allocations", part(self.allocations)),
        ]);
        table.extend(self.stddev.map(|stddev| ("stddev", stddev)));
        table.extend(self.held_down.then_some(("held_down", true)));
        table.into()
    }
}

impl Record {
    pub fn for_s(&self) -> Option<f64> {
        self.part.map(|part| part.for_s)
    }

    pub fn owners(&self) -> Owners {
        let (at_minimum, at_peak) = (self.minimum_owners.clone(), self.peak_owners.clone());
        Owners { at_minimum, at_peak, ..Owners::default() }
    }

    /// The entry's keys and TOML values, in the file's order. A key with no value is not written.
    pub fn fields(&self) -> [(&'static str, Option<Value>); 13] {
        let RecordedWork { launches, refusals, gpus, seconds, uploaded, downloaded, size_reads } =
            self.control;
        let control = [
            ("launches", launches),
            ("refusals", refusals),
            ("gpus", gpus as u64),
            ("seconds", seconds.into()),
        ];
        let mut control = numbers(control.map(|(key, number)| (key, Some(number))));
        control.extend(size_reads.map(|reads| ("size_reads", integer(reads))));
        let ranges = [("uploaded", uploaded), ("downloaded", downloaded)].into_iter();
        control.extend(
            ranges.filter_map(|(key, ends)| Some((key, Array::from_iter(ends?.map(integer))))),
        );
        let windows: Array =
            self.windows.iter().map(|ends| Array::from_iter(ends.map(integer))).collect();
        let needs = |it: &Needs| Array::from_iter(it.all().iter().copied().map(integer)).into();
        let part = |RecordedPart { for_s, levelled_off }| {
            let mut table = InlineTable::from_iter([("for_s", for_s)]);
            table.extend(levelled_off.map(|has| ("levelled_off", has)));
            table.into()
        };
        [
            ("minimum", Some(self.minimum.toml())),
            ("peak", Some(self.peak.toml())),
            ("first_run_mib", self.first_run_mib.map(|mib| integer(mib.into()))),
            ("framework_mib", self.framework_mib.map(|mib| integer(mib.into()))),
            ("windows", (!windows.is_empty()).then(|| windows.into())),
            ("needs", self.needs.as_ref().map(needs)),
            ("peaks", self.peaks.as_ref().map(needs)),
            ("part", self.part.map(part)),
            ("driver", (!self.driver.is_empty()).then(|| self.driver.as_str().into())),
            ("runtime", self.runtime.map(|runtime| runtime.to_string().into())),
            ("minimum_owners", owners::as_toml(&self.minimum_owners)),
            ("peak_owners", owners::as_toml(&self.peak_owners)),
            // This key is required and comes last, so that an entry that was cut short is noticed.
            ("control", Some(control.into())),
        ]
    }
}

/// Makes a TOML integer, clamped to the largest that TOML has.
fn integer(number: u64) -> Value {
    i64::try_from(number).unwrap_or(i64::MAX).into()
}

/// Makes an inline table of the pairs that have a number.
fn numbers<const N: usize>(pairs: [(&str, Option<u64>); N]) -> InlineTable {
    InlineTable::from_iter(
        pairs.into_iter().filter_map(|(key, number)| Some((key, integer(number?)))),
    )
}

/// Reads a size in MiB, and rejects one that is out of range.
fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mib, D::Error> {
    match Mib::deserialize(deserializer)? {
        mib @ 1..=size::LARGEST_MIB => Ok(mib),
        _ => Err(de::Error::custom("a size is from 1 MiB to 16 TiB")),
    }
}

/// Reads a standard deviation in MiB, and rejects one that is out of range.
fn deviation<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(deserializer)? {
        stddev if (0.0..=size::LARGEST_MIB as f64).contains(&stddev) => Ok(Some(stddev)),
        _ => Err(de::Error::custom("stddev is a number of MiB, from 0")),
    }
}
