//! Runs a round of a case's trials, and puts each on disk and on screen as it ends.

use super::progress::Progress;
use super::rows;
use super::subject::Subject;
use super::verdict::{Purpose, Recorded};
use crate::cap::{CapMethod, Terms};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::results::{Folder, TrialFiles, TrialName};
use crate::scenario::Jobs;
use crate::system::gpu::Card;
use crate::system::interrupt;
use crate::trial::{Ending, Evidence, Runner, Trial};
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Recorder<'a> {
    pub subject: &'a Subject<'a>,
    runner: Arc<Runner<'a>>,
    pub folder: &'a mut Folder,
    /// This case's own. The folder's count includes earlier cases'.
    pub trial_count: u32,
    /// The size of its largest round.
    pub most_copies: usize,
    pub progress: Progress,
    /// The GPU that is being searched, once a trial has shown one.
    pub card: Option<&'a Card>,
    /// Those that the first control used. Empty until then.
    pub gpus: BTreeSet<u32>,
    /// Held on the GPUs that have been searched.
    pub settled_caps: BTreeMap<u32, Mib>,
    stage: Stage,
    /// From before `--resume`.
    earlier: Vec<State<Recorded>>,
    earlier_time: Duration,
    started: Instant,
}

/// Each number is a GPU's index.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    FirstControl,
    /// Whether a framework's limit does anything.
    Effect,
    Search(Option<u32>),
    Startup(Option<u32>),
    Verify,
    /// The trials of a check at its limit.
    Limit,
}

#[derive(Serialize, Deserialize)]
struct State<R> {
    stage: Stage,
    copies: usize,
    recorded: Option<R>,
}

#[derive(Clone, Copy)]
pub struct Job {
    pub purpose: Purpose,
    pub timeout: Duration,
    pub too_slow_after: Option<Duration>,
}

impl<'a> Recorder<'a> {
    pub fn new(subject: &'a Subject, folder: &'a mut Folder) -> Result<Self> {
        let entries = folder.take_earlier(&subject.case.name);
        let earlier_time = entries.last().and_then(|entry| Duration::try_from_secs_f64(entry.elapsed_s).ok());
        let earlier: Vec<State<Recorded>> =
            (entries.into_iter().map(|entry| serde_json::from_value(entry.state))).try_collect().map_err(
                |error| Failure::BadInput(format!("cannot resume in {}: {error}", folder.path.display())),
            )?;
        Ok(Self {
            subject,
            runner: Arc::new(Runner::new(&subject.machine, &subject.program)?),
            folder,
            trial_count: earlier.len() as u32,
            most_copies: earlier.iter().map(|state| state.copies).max().unwrap_or(0),
            progress: Progress::new(earlier.len()),
            card: None,
            gpus: BTreeSet::new(),
            settled_caps: BTreeMap::new(),
            stage: Stage::FirstControl,
            earlier,
            earlier_time: earlier_time.unwrap_or_default(),
            started: Instant::now(),
        })
    }

    pub fn elapsed(&self) -> Duration {
        self.earlier_time.saturating_add(self.started.elapsed())
    }

    /// Returns the stage's trials from before `--resume`.
    pub fn begin(&mut self, stage: Stage) -> Result<Vec<Recorded>> {
        interrupt::check()?;
        self.stage = stage;
        Ok(self
            .earlier
            .extract_if(.., |state| state.stage == stage)
            .filter_map(|state| state.recorded)
            .collect())
    }

    fn terms(&self, method: &mut dyn CapMethod, purpose: Purpose) -> Result<Terms> {
        let max = self.subject.case.options.max;
        let mut terms = method.impose(purpose.cap().or(max))?;
        if let Some((cap, card)) = purpose.cap().zip(self.card).filter(|_| self.gpus.len() > 1) {
            terms.library_cap = max;
            terms.gpu_caps = self.settled_caps.clone();
            terms.gpu_caps.insert(card.index, cap);
        }
        Ok(terms)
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
                let Job { purpose, timeout, too_slow_after } = *job;
                let options = &self.subject.case.options;
                let may_share = options.method.can_share_the_card() && options.jobs != Jobs::AtMost(1);
                let wants_footprint = matches!(purpose, Purpose::FirstControl) && may_share;
                let terms = self.terms(method, purpose)?;
                let TrialFiles { name, log, mut timeline } = self.folder.next_trial(position)?;
                let cannot_write = self.folder.cannot_write(&name.timeline);
                let (runner, sender, is_unwanted) = (&*runner, sender.clone(), Some(&unwanted[position]));
                let work = move || {
                    let evidence = runner.run_under(
                        &terms,
                        Trial {
                            timeout: Some(timeout),
                            too_slow_after,
                            patterns: options.patterns.clone(),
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
        // A scheduler signals every process of a job, and a workload may then exit 0 with its work undone.
        if interrupt::check().is_err() {
            (evidence.ending, evidence.startup) = (Ending::Stopped, None);
        }
        evidence.confirm_cap(method)?;
        let first_gpu = evidence.usages.first().and_then(|usage| usage.gpu_index);
        self.card = self.card.or(first_gpu.and_then(|index| self.subject.machine.card(index)));
        evidence.problem = evidence.problem.take().or(self.other_gpus(&evidence, purpose));
        let (method, gpu) = (method.method(), self.card.map(|card| card.index));
        let recorded = Recorded::new(purpose, evidence, method, gpu, copies == 1, name.log.clone());
        let row = rows::of_trial(self, &recorded, method, name, copies);
        let state =
            State { stage: self.stage, copies, recorded: recorded.says_something().then_some(&recorded) };
        self.folder.add_trial(&row, self.elapsed(), serde_json::to_value(state)?)?;
        self.trial_count += 1;
        self.progress.trial_ended(&row, &self.folder.path, self.gpus.len() > 1);
        interrupt::check()?;
        recorded.evidence.problem.clone().map_or(Ok(recorded), |problem| Err(problem.into()))
    }

    /// Each GPU is searched from what the controls did on it, so they must all use the same ones.
    fn other_gpus(&self, evidence: &Evidence, purpose: Purpose) -> Option<Failure> {
        let used: BTreeSet<_> = evidence.usages.iter().filter_map(|usage| usage.gpu_index).collect();
        let lacks_one =
            purpose.cap().is_none() && evidence.has_succeeded() && !used.is_empty() && used != self.gpus;
        (!self.gpus.is_empty() && (lacks_one || !used.is_subset(&self.gpus))).then(|| {
            Status::SeveralGpus.because(format!(
                "the workload used GPU {} at first, and then GPU {}. Make it keep to the same ones, \
                 or confine it with --gpu",
                self.gpus.iter().join(" and "),
                used.iter().join(" and ")
            ))
        })
    }
}
