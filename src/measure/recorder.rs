//! Runs a case's trials one by one, and puts each on disk and on screen as it ends.

use super::progress::Progress;
use super::subject::Subject;
use crate::cap::CapMethod;
use crate::exit::{Failure, Status};
use crate::gpu::Card;
use crate::interrupt;
use crate::results::{self, Folder, TrialRow, rounded};
use crate::size::Mib;
use crate::trial::{self, Counts, Evidence, Outcome, Runner, Trial};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::time::Duration;

pub struct Recorder<'a> {
    pub subject: &'a Subject<'a>,
    runner: Runner<'a>,
    pub folder: &'a mut Folder,
    /// This case's own. The folder's count includes earlier cases'.
    pub trial_count: u32,
    pub progress: Progress,
    /// The GPU that the case uses, once a trial has shown which.
    pub card: Option<&'a Card>,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Control {
        max: Option<Mib>,
    },
    Probe {
        cap: Mib,
        control: Counts,
        /// This cap has just failed with no refusal, and a fresh control has passed since.
        has_failed_here: bool,
    },
}

pub struct Recorded {
    pub evidence: Evidence,
    pub outcome: Outcome,
    log: PathBuf,
}

impl Recorded {
    pub fn log_tail(&self) -> String {
        results::log_tail(&self.log)
    }
}

impl<'a> Recorder<'a> {
    pub fn new(subject: &'a Subject, folder: &'a mut Folder) -> Result<Self> {
        let runner = Runner::new(&subject.machine, &subject.program)?;
        Ok(Self { subject, runner, folder, trial_count: 0, progress: Progress::new(), card: None })
    }

    /// A trial that is void or interrupted is recorded, and then returned as an error.
    pub fn run(
        &mut self,
        method: &mut dyn CapMethod,
        purpose: Purpose,
        timeout: Duration,
    ) -> Result<Recorded> {
        let (imposed, cap, control) = match purpose {
            Purpose::Control { max } => (max, None, None),
            Purpose::Probe { cap, control, .. } => (Some(cap), Some(cap), Some(control)),
        };
        let mut files = self.folder.next_trial()?;
        let cannot_write = || self.folder.cannot_write(&files.timeline_name);
        let on_sample = &mut |sample| files.timeline.serialize(sample).with_context(cannot_write);
        let mut evidence = self
            .runner
            .run(method, Trial { cap: imposed, timeout: Some(timeout), log: Some(files.log), on_sample })?;
        files.timeline.flush().with_context(cannot_write)?;

        evidence.problem = evidence.problem.take().or(self.settle_card(&evidence));
        if cap.is_some() {
            evidence.void_if_the_card_ran_out(method.method(), control.as_ref());
        }
        let outcome = match (trial::judge(&evidence, control.as_ref()), purpose) {
            (Outcome::Error, Purpose::Probe { has_failed_here: true, .. }) if evidence.problem.is_none() => {
                Outcome::TooSmall
            }
            // Every other trial is held against the control, so it must not be a fall back itself.
            (Outcome::Pass, Purpose::Control { .. }) if evidence.counts.gave_up() => Outcome::Degraded,
            (outcome, _) => outcome,
        };
        let usage = evidence.usages.first().filter(|_| evidence.usages.len() == 1);
        let row = TrialRow {
            case: self.subject.case.name.clone(),
            trial: files.number,
            method: method.method(),
            gpu_index: self.card.map(|card| card.index),
            cap_mib: cap,
            cap_fraction: cap.zip(self.card).map(|(cap, card)| card.fraction(cap)),
            outcome,
            exit_code: evidence.exit_code(),
            peak_mib: usage.map(|usage| usage.peak),
            context_mib: usage.and_then(|usage| Some(usage.shares?.context)),
            refusals: (!evidence.is_partial).then_some(evidence.counts.refusals()),
            wall_s: rounded(evidence.wall.as_secs_f64(), 3),
            log: files.log_name,
            timeline: files.timeline_name,
        };
        self.trial_count += 1;
        self.folder.add_trial(&row)?;
        self.progress.trial_ended(&row);
        interrupt::check()?;
        match evidence.problem {
            Some(problem) => Err(problem.into()),
            None => Ok(Recorded { evidence, outcome, log: self.folder.path.join(row.log) }),
        }
    }

    /// Takes the first GPU that is used as the case's own, and objects to any other.
    fn settle_card(&mut self, evidence: &Evidence) -> Option<Failure> {
        for index in evidence.usages.iter().filter_map(|usage| usage.gpu_index) {
            self.card = self.card.or(self.subject.machine.card(index));
            if let Some(card) = self.card.filter(|card| card.index != index) {
                return Some(Status::SeveralGpus.because(format!(
                    "the workload uses GPUs {} and {index}, and find measures one. Confine it with --gpu",
                    card.index
                )));
            }
        }
        None
    }
}
