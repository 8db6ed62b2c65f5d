//! What the journal keeps of each trial, and how `--resume` gets the earlier trials back.

use crate::cards::Offer;
use crate::io::exit::Failure;
use crate::judge::JudgedTrial;
use crate::results::Folder;
use crate::scenario::Options;
use crate::session::prepared::spare_host_memory;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// The part of a measurement that a trial belongs to. Each number is a GPU's index.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    FirstControl,
    /// The test of whether a framework's limit does anything.
    Effect,
    Search(Option<u32>),
    Verify,
    /// The trials of `check` at its limit.
    Limit,
    /// The trials of `fit`.
    Fit,
}

/// What the journal keeps of one trial.
#[derive(Serialize, Deserialize)]
pub struct JournalState<T> {
    pub stage: Stage,
    pub copies: usize,
    pub offer: Offer,
    /// The trial, or `None` if a resumed run must not count it.
    pub trial: Option<T>,
}

/// One case's trials from before `--resume`.
pub struct EarlierTrials {
    states: Vec<JournalState<JudgedTrial>>,
    /// How long the case had run.
    pub time: Duration,
}

impl EarlierTrials {
    /// Takes those of `case` out of `folder`'s journal.
    pub fn take_from(folder: &mut Folder, case: &str) -> Result<Self, Failure> {
        let entries = folder.take_earlier(case);
        let time =
            entries.last().and_then(|entry| Duration::try_from_secs_f64(entry.elapsed_s).ok());
        let states = entries.into_iter().map(|entry| serde_json::from_value(entry.state));
        let states = states.try_collect().map_err(|error| {
            Failure::BadInput(format!("cannot resume in {}: {error}", folder.path.display()))
        })?;
        Ok(Self { states, time: time.unwrap_or_default() })
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    /// The size of their largest round.
    pub fn most_copies(&self) -> usize {
        self.states.iter().map(|state| state.copies).max().unwrap_or(0)
    }

    /// The offer that the last trial which counts had. Fails if it can no longer be made.
    pub fn offer_to_go_on_with(
        &self,
        options: &Options,
        folder: &Path,
    ) -> Result<Option<Offer>, Failure> {
        let offer = self.states.iter().rfind(|state| state.trial.is_some()).map(|it| it.offer);
        if matches!(offer, Some(Offer::Beyond(_))) && spare_host_memory(options) == 0 {
            return Err(Failure::BadInput(format!(
                "cannot resume in {}: its trials had host memory behind the card, and there is now \
                 none for that. See --host-memory",
                folder.display()
            )));
        }
        Ok(offer)
    }

    /// How many trials of `stage` do not count.
    pub fn uncounted_in(&self, stage: Stage) -> usize {
        self.states.iter().filter(|state| state.stage == stage && state.trial.is_none()).count()
    }

    /// Takes out the trials of `stage`, and returns those that count.
    pub fn take_those_of(&mut self, stage: Stage) -> Vec<JudgedTrial> {
        let of_the_stage = self.states.extract_if(.., |state| state.stage == stage);
        of_the_stage.filter_map(|state| state.trial).collect()
    }
}
