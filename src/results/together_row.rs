//! A row of `together.csv`: one program's share of a cap that several ran within at once.

use crate::cap::Method;
use crate::io::size::Mib;
use crate::scenario::CaseName;
use crate::warnings::StoredCodes;
use serde::{Deserialize, Serialize};

/// One copy of one case, on its fullest GPU. `docs/reference/planning.md` defines each column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TogetherRow {
    pub format: u32,
    pub case: CaseName,
    pub copy: u32,
    /// The verdict on all of them together.
    pub verdict: TogetherVerdict,
    #[serde(default)]
    pub reason: String,
    pub share_mib: Mib,
    pub total_mib: Mib,
    pub peak_mib: Mib,
    pub cap_mib: Mib,
    pub margin_mib: Mib,
    /// The card that `--like` named.
    #[serde(default)]
    pub like: String,
    /// How many GPUs they used between them.
    pub gpus: u32,
    #[serde(default)]
    pub warnings: StoredCodes,
    pub method: Method,
    pub gpu_name: String,
    pub gpu_total_mib: Mib,
    #[serde(default)]
    pub driver_version: String,
    #[serde(default)]
    pub log: String,
    #[serde(default)]
    pub libraries: String,
    pub processes: Option<u32>,
    /// The `vllm serve` line that was measured, for a model on vLLM.
    #[serde(default)]
    pub serve_line: String,
}

/// Whether the programs of one run fit their cap together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TogetherVerdict {
    Fits,
    DoesNotFit,
    /// They had their memory, and one missed a `require`.
    TooSlow,
    /// The run says nothing about its cap.
    #[default]
    #[serde(other)]
    NotMeasured,
}
