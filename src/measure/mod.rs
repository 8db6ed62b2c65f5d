//! Measures cases: runs their controls and the trials that the search asks for, and words the answer.

mod answer;
mod batch;
mod controls;
mod findings;
mod gated;
mod identity;
mod insight;
mod progress;
mod recorder;
mod rerun;
mod room;
mod rounds;
mod rows;
mod stages;
mod subject;
mod verdict;
mod warnings;

pub use batch::{measure_all, open_run};
pub use gated::hold_to;
pub use rows::unmeasured_row;
pub use subject::{Prepared, Subject, check, prepare};

use crate::cap::Method;
use crate::io::size::Mib;
use crate::search::{Answer, Search, Settings};
use crate::system::gpu::Card;
use crate::trial::{Evidence, Usage};
use findings::Oddities;
use std::path::PathBuf;

/// One case on one GPU.
pub struct Measurement<'a> {
    /// `None` for host memory.
    pub card: Option<&'a Card>,
    pub method: Method,
    /// Never empty, and each has its usage of `card` first.
    pub controls: Vec<Evidence>,
    /// What the controls ran under, for a sentence.
    pub control_terms: String,
    /// In the method's own caps.
    pub answer: Answer,
    pub figures: Figures,
    pub search: Search,
    pub settings: Settings,
    /// One of the passes at the minimum.
    pub at_minimum: Evidence,
    /// Of the nearest failure under it.
    pub failure_log: Option<PathBuf>,
    pub has_max: bool,
    pub was_crowded: bool,
    pub oddities: Oddities,
    /// The minimum with which a server gets ready.
    pub startup: Option<Mib>,
    pub verification: Option<Verification>,
}

/// The answer in whole-process memory.
#[derive(Clone, Copy)]
pub struct Figures {
    pub minimum: Mib,
    pub safe: Mib,
    pub recommended: Mib,
}

/// What ballast found under `--verify`.
#[derive(Clone, Copy)]
pub enum Verification {
    Minimum(Mib),
    /// Even with the most that could be left free.
    FailsAt(Mib),
}

impl Measurement<'_> {
    /// The control with the highest peak.
    pub fn control(&self) -> &Evidence {
        controls::highest(&self.controls)
    }

    pub fn usage(&self) -> &Usage {
        &self.control().usages[0]
    }
}
