//! Runs a round of a case's trials, and puts each on disk and on screen as it ends.

use super::insight;
use super::progress::Progress;
use super::subject::Subject;
use crate::cap::CapMethod;
use crate::exit::{Failure, Status};
use crate::gpu::Card;
use crate::interrupt;
use crate::results::{self, Folder, TrialFiles, TrialName, TrialRow, rounded};
use crate::search::{Attempt, Insight};
use crate::size::Mib;
use crate::trial::{self, Counts, Evidence, Outcome, Runner, Trial};
use anyhow::{Context, Result};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

pub struct Recorder<'a> {
    pub subject: &'a Subject<'a>,
    runner: Arc<Runner<'a>>,
    pub folder: &'a mut Folder,
    /// This case's own. The folder's count includes earlier cases'.
    pub trial_count: u32,
    /// The size of its largest round.
    pub most_copies: usize,
    pub progress: Progress,
    /// The GPU that the case uses, once a trial has shown which.
    pub card: Option<&'a Card>,
}

#[derive(Clone, Copy)]
pub struct Job {
    pub purpose: Purpose,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Control {
        max: Option<Mib>,
        wants_footprint: bool,
    },
    Probe {
        attempt: Attempt,
        control: Counts,
        /// This cap has failed with no refusal, and a fresh control has passed since.
        has_failed_here: bool,
    },
}

pub struct Recorded {
    pub purpose: Purpose,
    pub evidence: Evidence,
    pub outcome: Outcome,
    pub insight: Option<Insight>,
    pub was_alone: bool,
    /// The real driver refused it, so it says nothing about its cap.
    pub shortage: Option<Failure>,
    log: PathBuf,
}

impl Purpose {
    /// `None` for a control.
    pub fn cap(self) -> Option<Mib> {
        if let Self::Probe { attempt, .. } = self { Some(attempt.cap) } else { None }
    }
}

impl Recorded {
    pub fn log_tail(&self) -> String {
        results::log_tail(&self.log)
    }
}

impl<'a> Recorder<'a> {
    pub fn new(subject: &'a Subject, folder: &'a mut Folder) -> Result<Self> {
        let runner = Arc::new(Runner::new(&subject.machine, &subject.program)?);
        Ok(Self {
            subject,
            runner,
            folder,
            trial_count: 0,
            most_copies: 0,
            progress: Progress::new(),
            card: None,
        })
    }

    pub fn run_alone(&mut self, method: &mut dyn CapMethod, job: Job) -> Result<Recorded> {
        let mut ended = None;
        self.run_round(method, &[job], |recorded| {
            ended = Some(recorded);
            Vec::new()
        })?;
        ended.context("a trial ended without a result")
    }

    /// Runs `jobs` at the same time. `on_end` gets each as it ends, and returns the caps whose trials
    /// to stop. A trial that is void or interrupted is recorded, stops the others, and is the error.
    pub fn run_round(
        &mut self,
        method: &mut dyn CapMethod,
        jobs: &[Job],
        mut on_end: impl FnMut(Recorded) -> Vec<Mib>,
    ) -> Result<()> {
        interrupt::check()?;
        self.most_copies = self.most_copies.max(jobs.len());
        let runner = Arc::clone(&self.runner);
        let unwanted: Vec<_> = jobs.iter().map(|_| AtomicBool::new(false)).collect();
        let (sender, endings) = mpsc::channel();
        thread::scope(|scope| {
            let mut start = |(position, job): (usize, &Job)| -> Result<()> {
                let Job { purpose, timeout } = *job;
                let (imposed, wants_footprint) = match purpose {
                    Purpose::Control { max, wants_footprint } => (max, wants_footprint),
                    Purpose::Probe { attempt, .. } => (Some(attempt.cap), false),
                };
                let terms = method.impose(imposed)?;
                let TrialFiles { name, log, mut timeline } = self.folder.next_trial(position)?;
                let cannot_write = self.folder.cannot_write(&name.timeline);
                let (runner, sender, is_unwanted) = (&*runner, sender.clone(), Some(&unwanted[position]));
                let work = move || {
                    let evidence = runner.run_under(
                        terms,
                        Trial {
                            timeout: Some(timeout),
                            log: Some(log),
                            on_sample: Some(&mut |sample| {
                                timeline.serialize(sample).context(cannot_write.clone())
                            }),
                            is_unwanted,
                            is_in_a_crowd: jobs.len() > 1,
                            wants_footprint,
                        },
                    );
                    let flushed = timeline.flush().context(cannot_write);
                    // The receiver lives until every sender is gone.
                    let _ = sender.send((
                        purpose,
                        name,
                        evidence.and_then(|evidence| flushed.map(|()| evidence)),
                    ));
                };
                thread::Builder::new()
                    .spawn_scoped(scope, work)
                    .map(drop)
                    .context("cannot start a trial's thread")
            };
            let mut result = jobs.iter().enumerate().try_for_each(&mut start);
            drop(sender);
            let mut stale_caps = Vec::new();
            loop {
                for (job, flag) in jobs.iter().zip(&unwanted) {
                    let is_stale = job.purpose.cap().is_some_and(|cap| stale_caps.contains(&cap));
                    flag.fetch_or(is_stale || result.is_err(), Relaxed);
                }
                let Ok((purpose, name, evidence)) = endings.recv() else {
                    return result;
                };
                match evidence.and_then(|evidence| self.record(method, purpose, name, evidence, jobs.len())) {
                    Ok(recorded) => stale_caps = on_end(recorded),
                    Err(error) => result = result.and(Err(error)),
                }
            }
        })
    }

    fn record(
        &mut self,
        method: &mut dyn CapMethod,
        purpose: Purpose,
        name: TrialName,
        mut evidence: Evidence,
        copies: usize,
    ) -> Result<Recorded> {
        evidence.confirm_cap(method)?;
        evidence.problem = evidence.problem.take().or(self.settle_card(&evidence));
        let (method, cap, was_alone) = (method.method(), purpose.cap(), copies == 1);
        let (outcome, shortage) = match purpose {
            // Every other trial is held against the control, so it must not be a fall back itself.
            Purpose::Control { .. } => match trial::judge(&evidence, None) {
                Outcome::Pass if evidence.counts.gave_up() => (Outcome::Degraded, None),
                outcome => (outcome, None),
            },
            Purpose::Probe { control, has_failed_here, .. } => {
                let outcome = trial::judge(&evidence, Some(&control));
                // A request that the driver refuses with no cap too is a part of the program.
                let is_usual =
                    outcome == Outcome::Pass && evidence.counts.driver_refusals <= control.driver_refusals;
                let shortage = trial::card_ran_out(method, &evidence.counts).filter(|_| !is_usual);
                match outcome {
                    Outcome::Stopped => (outcome, None),
                    _ if shortage.is_some() || evidence.problem.is_some() => (Outcome::Error, shortage),
                    Outcome::Error | Outcome::TooSmall if has_failed_here => (Outcome::TooSmall, None),
                    // It got over its refusals, so another copy may be what it died of.
                    Outcome::TooSmall if !was_alone && !evidence.counts.ended_short() => {
                        (Outcome::Error, None)
                    }
                    _ => (outcome, None),
                }
            }
        };
        let insight = insight::of(&evidence, method, outcome);
        let usage = evidence.usages.first().filter(|_| evidence.usages.len() == 1);
        let row = TrialRow {
            case: self.subject.case.name.clone(),
            trial: name.number,
            method,
            gpu_index: self.card.map(|card| card.index),
            cap_mib: cap,
            cap_fraction: cap.zip(self.card).map(|(cap, card)| card.fraction(cap)),
            outcome,
            exit_code: evidence.exit_code(),
            peak_mib: usage.map(|usage| usage.peak),
            context_mib: usage.and_then(|usage| Some(usage.shares?.context)),
            refusals: (!evidence.is_partial).then_some(evidence.counts.refusals()),
            wall_s: rounded(evidence.wall.as_secs_f64(), 3),
            log: name.log,
            timeline: name.timeline,
            copies,
            span_from_mib: insight.map(|insight| insight.span.from),
            span_to_mib: insight.map(|insight| insight.span.to).filter(|&to| to < Mib::MAX),
            floor_mib: insight.and_then(|insight| insight.floor),
            read_free_size: insight.map(|insight| insight.read_free_size),
        };
        self.trial_count += 1;
        self.folder.add_trial(&row)?;
        self.progress.trial_ended(&row);
        interrupt::check()?;
        let log = self.folder.path.join(row.log);
        match evidence.problem {
            Some(problem) => Err(problem.into()),
            None => Ok(Recorded { purpose, evidence, outcome, insight, was_alone, shortage, log }),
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
