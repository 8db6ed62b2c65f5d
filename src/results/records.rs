//! The rows of `summary.csv` and `trials.csv`. Columns may be added, but never renamed or
//! removed. An unknown value is `None`, which is written as an empty cell.

use super::{FigureCell, NeedsCell};
use crate::cap::{Device, Method};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::judge::Outcome;
use crate::scenario::{CaseName, Strategy};
use crate::search::NeedSource;
use crate::trial::{Part, Trend};
use crate::warnings::{StoredCode, StoredCodes, WarningCode};
use serde::{Deserialize, Serialize};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A row of `summary.csv`: one case's answer on one GPU. `docs/reference/results.md` defines each column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub case: CaseName,
    pub status: Status,
    pub method: Method,
    pub device: Device,
    pub gpu_index: Option<u32>,
    pub gpu_name: Option<String>,
    pub gpu_total_mib: Option<Mib>,
    pub driver_version: String,
    pub libraries: String,
    #[serde(default)]
    pub runtime: String,
    #[serde(default)]
    pub settings: String,

    pub minimum_mib: Option<Mib>,
    pub minimum_fraction: Option<f64>,
    pub safe_mib: Option<Mib>,
    pub recommended_mib: Option<Mib>,
    pub headroom_mib: Option<Mib>,
    pub framework_fraction: Option<f64>,
    pub startup_mib: Option<Mib>,
    pub ballast_minimum_mib: Option<Mib>,

    pub peak_mib: Option<Mib>,
    pub context_mib: Option<Mib>,
    /// The part of the peak that no allocation call took: kernels, stacks and the device heap.
    pub implicit_mib: Option<Mib>,
    pub allocations_mib: Option<Mib>,
    pub held_at_exit_mib: Option<Mib>,
    pub weights_mib: Option<Mib>,

    pub repeats: u32,
    pub peak_mean_mib: Option<f64>,
    pub peak_stddev_mib: Option<f64>,
    pub peak_ci_low_mib: Option<f64>,
    pub peak_ci_high_mib: Option<f64>,
    pub context_stddev_mib: Option<f64>,
    pub unsteady_mib: Option<Mib>,

    pub trials: u32,
    pub wall_s: f64,
    pub warnings: StoredCodes,

    pub search: Option<Strategy>,
    pub jobs: Option<usize>,
    #[serde(default)]
    pub windows: String,
    pub coverage: Option<f64>,
    pub recommended_passes: Option<u32>,
    pub failure_bound: Option<f64>,
    pub framework_mib: Option<Mib>,
    #[serde(default)]
    pub environment: String,
    pub max_mib: Option<Mib>,

    #[serde(default)]
    pub conditions: String,
    pub first_run_mib: Option<Mib>,
    pub partial_mib: Option<Mib>,
    pub slowdown: Option<f64>,
    #[serde(default)]
    pub figures: FigureCell,
    #[serde(default)]
    pub control_figures: FigureCell,

    pub shard: Option<u32>,
    pub shards: Option<u32>,
    pub total_cases: Option<u32>,

    pub prediction: Option<PredictionStatus>,
    pub predicted_mib: Option<Mib>,
    #[serde(default)]
    pub predicted_windows: String,
    pub predicted_to_mib: Option<Mib>,

    #[serde(default)]
    pub scenario: String,
    #[serde(default)]
    pub model: String,
    /// The number of processes that had a context at the peak.
    pub processes: Option<u32>,
    /// The most host memory that stood in for the card's.
    pub host_mib: Option<Mib>,

    #[serde(default)]
    pub needs_mib: NeedsCell,
    pub need_source: Option<NeedSource>,
    pub need_median_mib: Option<Mib>,
    pub need_stddev_mib: Option<f64>,

    pub measured_for_s: Option<f64>,
    pub levelled_at_s: Option<f64>,
    pub rising_mib_per_minute: Option<f64>,

    /// The `vllm serve` line that was measured, for a model on vLLM.
    #[serde(default)]
    pub serve_line: String,
}

/// How a case's prediction fared, or why a program that uses PyTorch has none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PredictionStatus {
    Agreed,
    Contradicted,
    TooManyEvents,
    Damaged,
    NotReproduced,
    TooLongToReplay,
    /// A value from a later version.
    #[serde(other)]
    Unknown,
}

impl Summary {
    pub fn warning_codes(&self) -> impl Iterator<Item = &StoredCode> {
        self.warnings.0.iter()
    }

    /// Whether its search was stopped, so that it has a cap that passed and no minimum.
    pub fn is_an_upper_bound(&self) -> bool {
        self.warnings.has(WarningCode::UpperBound)
    }

    /// The part of the job that was measured, unless all of it was.
    pub fn part(&self) -> Option<Part> {
        let trend = match (self.levelled_at_s, self.rising_mib_per_minute) {
            (_, Some(mib_per_minute)) => Trend::Rising { mib_per_minute },
            (Some(since), _) => Trend::Level { since },
            _ => Trend::RoseLate,
        };
        Some(Part { seconds: self.measured_for_s?, trend })
    }

    /// The row, with the cells that [`Self::part`] reads.
    pub fn with_part(self, part: Option<Part>) -> Self {
        Self {
            measured_for_s: part.map(|part| rounded(part.seconds, 1)),
            levelled_at_s: part.and_then(Part::levelled_at).map(|time| rounded(time, 1)),
            rising_mib_per_minute: part.and_then(Part::rate).map(|rate| rounded(rate, 1)),
            ..self
        }
    }

    /// Whether it is an estimate, and the whole program may need more for a reason that was seen.
    pub fn is_a_lower_bound(&self) -> bool {
        self.warnings.mark_a_lower_bound()
    }

    /// Whether it is an estimate, and one of `others` has a measured answer for the same case.
    pub fn is_settled_by<'a>(&self, mut others: impl Iterator<Item = &'a Self>) -> bool {
        let is_measured = |row: &Self| {
            row.device == Device::Cuda
                && row.recommended_mib.is_some()
                && !row.method.is_an_estimate()
        };
        self.method.is_an_estimate() && others.any(|row| row.case == self.case && is_measured(row))
    }

    /// The ranges of caps above the minimum that are known to fail, each as its two ends.
    pub fn failing_windows(&self) -> Vec<(Mib, Mib)> {
        ranges_in(&self.windows)
    }

    /// The ranges of caps that were predicted to fail, each as its two ends.
    pub fn predicted_failing_windows(&self) -> Vec<(Mib, Mib)> {
        ranges_in(&self.predicted_windows)
    }
}

/// Reads a cell such as `1644..1708;3180..3244`.
fn ranges_in(cell: &str) -> Vec<(Mib, Mib)> {
    let ends = cell.split(';').filter_map(|window| window.split_once(".."));
    ends.filter_map(|(from, to)| Some((from.trim().parse().ok()?, to.trim().parse().ok()?)))
        .collect()
}

/// A row of `trials.csv`. `docs/reference/results.md` defines each column.
#[derive(Clone, Default, Serialize)]
pub struct TrialRow {
    pub case: String,
    pub trial: u32,
    pub method: Method,
    pub gpu_index: Option<u32>,
    pub cap_mib: Option<Mib>,
    pub cap_fraction: Option<f64>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub peak_mib: Option<Mib>,
    pub context_mib: Option<Mib>,
    pub refusals: Option<u64>,
    pub wall_s: f64,
    /// The path of the trial's log. It is relative to the results folder, as is `timeline`.
    pub log: String,
    pub timeline: String,
    pub copies: usize,
    pub span_from_mib: Option<Mib>,
    pub span_to_mib: Option<Mib>,
    pub floor_mib: Option<Mib>,
    pub read_free_size: Option<bool>,
    pub ready_s: Option<f64>,
    pub reason: String,
    pub uploaded_bytes: Option<u64>,
    pub downloaded_bytes: Option<u64>,
    pub launches: Option<u64>,
    pub figures: FigureCell,
    pub lost_mib: Option<Mib>,
    pub lost_at: String,
    pub host_mib: Option<Mib>,
}

pub fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    (value * scale).round() / scale
}

/// Puts an apostrophe before `text` if a spreadsheet would run it as a formula. Text that starts
/// with an apostrophe gets another, so that a reader can always drop exactly one.
pub fn spreadsheet_text(text: &str) -> String {
    let needs_guard = text.starts_with('\'') || text.trim_start().starts_with(['=', '+', '-', '@']);
    if needs_guard { format!("'{text}") } else { text.to_owned() }
}

/// Undoes [`spreadsheet_text`].
pub fn plain_text(cell: &str) -> &str {
    cell.strip_prefix('\'').unwrap_or(cell)
}

/// A record's header line, which the csv crate writes only together with a first row.
pub fn header<Record: Default + Serialize>() -> anyhow::Result<csv::StringRecord> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.serialize(Record::default())?;
    Ok(csv::Reader::from_reader(writer.into_inner()?.as_slice()).headers()?.clone())
}
