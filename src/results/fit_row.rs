//! A row of `fit.csv`: the largest value of a parameter that fits one cap.

use super::{FigureCell, NeedsCell};
use crate::cap::{Device, Method};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::scenario::CaseName;
use crate::warnings::StoredCodes;
use serde::{Deserialize, Serialize};

/// One case's answer. `docs/reference/fit.md` defines each column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FitRow {
    pub format: u32,
    pub case: CaseName,
    pub parameter: String,
    pub largest: Option<u64>,
    pub trials: u32,
    pub status: Status,
    /// The lowest value above `largest` that was run and does not fit.
    pub next: Option<u64>,
    pub limited_by: Option<LimitedBy>,
    #[serde(default)]
    pub reason: String,
    pub peak_mib: Option<Mib>,
    #[serde(default)]
    pub figures: FigureCell,
    #[serde(default)]
    pub warnings: StoredCodes,
    /// The values under `largest` that were seen to fail, with semicolons between them.
    #[serde(default)]
    pub smaller_failures: String,
    pub ballast: Option<BallastVerdict>,

    pub low: u64,
    pub high: u64,
    pub step: u64,
    pub cap_mib: Mib,
    pub margin_mib: Mib,
    /// The card that `--like` named.
    #[serde(default)]
    pub like: String,
    pub repeats: u32,
    #[serde(default)]
    pub conditions: String,

    pub method: Method,
    pub device: Device,
    pub gpu_name: Option<String>,
    pub gpu_total_mib: Option<Mib>,
    #[serde(default)]
    pub driver_version: String,
    #[serde(default)]
    pub runtime: String,
    #[serde(default)]
    pub scenario: String,
    #[serde(default)]
    pub model: String,
    pub wall_s: f64,
    pub shard: Option<u32>,
    pub shards: Option<u32>,
    pub total_cases: Option<u32>,
    #[serde(default)]
    pub libraries: String,
    pub processes: Option<u32>,
    /// The most host memory that stood in for the card's, at the largest value.
    pub host_mib: Option<Mib>,
    /// The samples at the largest value, if its need varies.
    #[serde(default)]
    pub needs_mib: NeedsCell,
    pub measured_for_s: Option<f64>,
    pub levelled_at_s: Option<f64>,
    /// The `vllm serve` line that was measured, for a model on vLLM.
    #[serde(default)]
    pub serve_line: String,
}

impl FitRow {
    /// The name of the case with its largest value.
    pub fn name_of_the_largest(&self) -> CaseName {
        self.case.with(&self.parameter, &or_empty(self.largest))
    }
}

/// Whether `--verify` saw the same at both ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BallastVerdict {
    Agrees,
    Differs,
}

/// What keeps the value from being larger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitedBy {
    Memory,
    /// The next value exits 0 without doing the whole job.
    WholeJob,
    /// It misses `--require` or `--max-slowdown`.
    Requirement,
    /// It fails with no cap too.
    NotMemory,
    /// The whole range fits.
    Range,
    /// A value from a later version.
    #[serde(other)]
    Unknown,
}

impl LimitedBy {
    /// The cause, in words that complete "limited by ...".
    pub fn words(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::WholeJob => "memory: more does only a part of the job",
            Self::Requirement => "speed",
            Self::NotMemory => "the program, not memory",
            Self::Range => "the range: more may fit",
            Self::Unknown => "another cause",
        }
    }
}
