//! The trait behind which trials really run, and its implementation with real processes.

use crate::cap::{CapMethod, CapSetup, Method};
use crate::results::Timeline;
use crate::system::gpu::Card;
use crate::trial::{Evidence, Runner, Scratch, Trial};
use anyhow::{Error, Result};
use std::sync::mpsc;
use std::thread;

/// One trial, with all that it takes to start it.
pub struct ReadyTrial<'a> {
    pub setup: CapSetup,
    pub scratch: Scratch,
    pub trial: Trial<'a>,
    pub timeline: Timeline,
}

/// What an executor needs of the machine.
pub trait TrialRunner {
    /// Gets `method` ready to cap trials on `card`.
    fn open_method<'c>(
        &self,
        method: Method,
        card: Option<&'c Card>,
    ) -> Result<Box<dyn CapMethod + 'c>>;

    /// Makes a trial's folder and port, and runs `--prepare`.
    fn prepare(&self, trial: &Trial) -> Result<Scratch>;

    /// Runs `trials` at the same time. As each ends, `on_end` gets its position and its evidence.
    fn run_together(
        &self,
        trials: Vec<ReadyTrial>,
        on_end: &mut dyn FnMut(usize, Result<Evidence>),
    );
}

impl TrialRunner for Runner<'_> {
    fn open_method<'c>(
        &self,
        method: Method,
        card: Option<&'c Card>,
    ) -> Result<Box<dyn CapMethod + 'c>> {
        method.open(card)
    }

    fn prepare(&self, trial: &Trial) -> Result<Scratch> {
        Runner::prepare(self, trial)
    }

    fn run_together(
        &self,
        trials: Vec<ReadyTrial>,
        on_end: &mut dyn FnMut(usize, Result<Evidence>),
    ) {
        let (sender, endings) = mpsc::channel();
        thread::scope(|scope| {
            for (position, ReadyTrial { setup, scratch, trial, mut timeline }) in
                trials.into_iter().enumerate()
            {
                let sender = sender.clone();
                let work = move || {
                    let evidence =
                        self.run_under(&setup, scratch, trial, &mut |sample| timeline.add(sample));
                    let evidence =
                        evidence.and_then(|evidence| timeline.finish().map(|()| evidence));
                    // The receiver lives until every sender is gone.
                    let _ = sender.send((position, evidence));
                };
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
                    on_end(
                        position,
                        Err(Error::new(error).context("cannot start a trial's thread")),
                    );
                    break;
                }
            }
            drop(sender);
            endings.iter().for_each(|(position, evidence)| on_end(position, evidence));
        })
    }
}
