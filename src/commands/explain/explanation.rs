//! All that is said of one case on one GPU.

use super::advice::{self, Advice};
use super::over_time::OverTime;
use super::paths::{self, CallPath};
use super::trying::TriedSettings;
use crate::recording::owners::{Breakdown, RecordedRun};
use crate::recording::{Frame, Language};
use crate::results::Summary;
use crate::session::measure::replayed::NoPrediction;
use anyhow::{Context, Result};
use std::path::Path;

pub struct Explanation {
    /// The case's row of the summary.
    pub summary: Summary,
    pub breakdown: Breakdown,
    /// Why a program that uses PyTorch is explained at its peak, if that was not asked for.
    pub no_prediction: Option<NoPrediction>,
    pub read_free_size: bool,
    /// Whether some of the memory was asked for by Python whose frames could not be read.
    pub lacks_python_lines: bool,
    pub advice: Vec<Advice>,
    /// What `--try` measured.
    pub tried: Option<TriedSettings>,
    pub paths: Vec<CallPath>,
    pub over_time: OverTime,
}

impl Explanation {
    /// Explains the `recording` of the case and GPU that `summary` names.
    pub fn new(summary: Summary, recording: &Path, wants_the_peak: bool) -> Result<Self> {
        let run = RecordedRun::read(recording, summary.gpu_index.context("it used no GPU")?)?;
        let (breakdown, no_prediction) =
            match (!wants_the_peak).then(|| Breakdown::at_minimum(&run)) {
                Some(Ok(breakdown)) => (breakdown, None),
                Some(Err(unusable)) => (Breakdown::at_peak(&run), NoPrediction::of(unusable)),
                None => (Breakdown::at_peak(&run), None),
            };
        anyhow::ensure!(breakdown.level > 0, "its recording shows no memory on GPU {}", run.gpu);
        let is_unread = |frames: Vec<Frame>| {
            frames.iter().any(Frame::is_the_interpreters)
                && frames.iter().all(|it| it.language != Language::Python)
        };
        Ok(Self {
            lacks_python_lines: breakdown
                .parts
                .iter()
                .any(|it| is_unread(run.stacks.frames(it.stack))),
            advice: advice::of(&run, &breakdown, &summary.environment),
            paths: paths::of(&run, &breakdown),
            over_time: OverTime::of(&run, breakdown.events),
            read_free_size: run.recording.header.read_free_size,
            tried: None,
            summary,
            breakdown,
            no_prediction,
        })
    }
}
