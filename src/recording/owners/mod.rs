//! Works out from a recording who holds the memory at one moment. It runs nothing.
//!
//! | file | job |
//! | --- | --- |
//! | `holdings.rs` | lists each tensor and block with its lifetime, and finds the peak |
//! | `breakdown.rs` | accounts for every MiB at the moment, in rows that add up |
//! | `growth.rs` | keeps the largest owners, and says which have grown since |

mod breakdown;
mod growth;
mod holdings;

pub use breakdown::{Basis, Breakdown, Kind, Part, Row};
pub use growth::{Grown, LEAST_GROWTH, Owner, Owners, as_toml};
pub use holdings::{Holding, Use};

use crate::ledger::StackId;
use crate::recording::replay::{self, Unusable};
use crate::recording::{Recording, Site, Stacks};
use anyhow::{Context, Result, bail};
use std::path::Path;

/// What one recorded run did on one GPU.
pub struct Run {
    pub recording: Recording,
    pub stacks: Stacks,
    pub gpu: u32,
    /// In the order in which they were made.
    pub holdings: Vec<Holding>,
}

impl Run {
    pub fn read(path: &Path, gpu: u32) -> Result<Self> {
        let mut recording =
            Recording::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let Some(stacks) = recording.stacks.take() else {
            bail!("{} has no stacks: an earlier version of minvram recorded it", path.display());
        };
        Ok(Self { holdings: holdings::list(&recording.events, gpu), recording, stacks, gpu })
    }

    /// Where the request with this `stack` was made.
    pub fn site(&self, stack: StackId) -> Site {
        Site::of_frames(&self.stacks.frames(stack), &self.recording.header.folder)
    }

    /// Who holds the memory at the moment that sets the predicted minimum.
    pub fn at_minimum(&self) -> Result<Breakdown, Unusable> {
        let Recording { header, events, .. } = &self.recording;
        let moment = replay::tightest_moment(events, &header.pytorch_settings, self.gpu)?;
        Ok(Breakdown::of(self, &moment, Basis::PredictedMinimum))
    }

    pub fn at_peak(&self) -> Breakdown {
        Breakdown::of(self, &holdings::peak(self), Basis::Peak)
    }
}
