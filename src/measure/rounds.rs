//! Drives one search: fits each round to the machine, runs it, and looks into its odd failures.

use super::controls;
use super::findings::Findings;
use super::recorder::{Job, Purpose, Recorder};
use super::room::Room;
use crate::cap::CapMethod;
use crate::search::{Answer, Attempt, Next};
use crate::size::Mib;
use crate::trial::Outcome;
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::time::Duration;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT_IN_CONTROLS: u32 = 10;
/// A neighbour may take memory for a moment. If it does so this often, the card is too busy.
const MOST_SHORTAGES: u32 = 3;

pub struct Rounds<'a, 'b> {
    recorder: &'b mut Recorder<'a>,
    capper: &'b mut dyn CapMethod,
    /// `None` where trials run one at a time.
    room: Option<Room<'a>>,
    pub findings: Findings,
    /// Caps that failed with no refusal, again after a fresh control.
    failing_caps: BTreeSet<Mib>,
    shortages: u32,
}

impl<'a, 'b> Rounds<'a, 'b> {
    pub fn new(
        recorder: &'b mut Recorder<'a>,
        capper: &'b mut dyn CapMethod,
        room: Option<Room<'a>>,
        findings: Findings,
    ) -> Self {
        Self { recorder, capper, room, findings, failing_caps: BTreeSet::new(), shortages: 0 }
    }

    /// Runs the controls that are missing too. `None` if no cap passes.
    pub fn search(&mut self) -> Result<Option<Answer>> {
        loop {
            let jobs = self.largest_round()?;
            if jobs.is_empty() {
                let end = self.findings.search.next(1);
                return Ok(if let Next::Found(answer) = end { Some(answer) } else { None });
            }
            self.recorder.progress.round_starts(self.findings.search.forecast(), &jobs);
            let findings = &mut self.findings;
            self.recorder.run_round(self.capper, &jobs, |recorded| {
                findings.add(recorded);
                let caps = jobs.iter().filter_map(|job| job.purpose.cap());
                caps.filter(|&cap| !findings.search.matters(cap)).collect()
            })?;
            self.heed_shortage(jobs.len())?;
            self.explain_failures()?;
        }
    }

    fn largest_round(&mut self) -> Result<Vec<Job>> {
        let Some(room) = &self.room else {
            return Ok(self.round(1));
        };
        let space = room.space()?;
        let fits = |round: &Vec<Job>| {
            round.iter().map(|job| room.taken_by(job.purpose.cap())).sum::<Mib>() <= space.gpu_memory
        };
        let mut rounds = (2..=space.bound.copies).rev().map(|copies| self.round(copies));
        let round = rounds.find(fits).unwrap_or_else(|| self.round(1));
        self.recorder.progress.announce_copies(room.outlook(&space, round.len()), round.len());
        Ok(round)
    }

    /// Empty once there is nothing left to run.
    fn round(&self, copies: usize) -> Vec<Job> {
        let (options, done) = (&self.recorder.subject.case.options, &self.findings.controls);
        let due = (options.repeats as usize).saturating_sub(done.len());
        let control = controls::job(options, false);
        // With no cap, such a program would size itself to what the other trials leave.
        if due > 0 && (done[0].levels.read_free_size || done[0].counts.driver_refusals > 0) {
            return vec![control];
        }
        let mut jobs = vec![control; due.min(copies)];
        if due < copies
            && let Next::Round(attempts) = self.findings.search.next(copies - due)
        {
            jobs.extend(attempts.into_iter().map(|attempt| self.probe(attempt)));
        }
        jobs
    }

    fn probe(&self, attempt: Attempt) -> Job {
        let done = &self.findings.controls;
        let (control, has_failed_here) =
            (controls::highest(done).counts, self.failing_caps.contains(&attempt.cap));
        let usual_timeout = (done[0].wall * TIMEOUT_IN_CONTROLS).max(SHORTEST_TIMEOUT);
        let timeout = self.recorder.subject.case.options.timeout.unwrap_or(usual_timeout);
        Job { purpose: Purpose::Probe { attempt, control, has_failed_here }, timeout }
    }

    /// The search will ask for that cap again, if it still needs it.
    fn heed_shortage(&mut self, copies: usize) -> Result<()> {
        let Some(shortage) = self.findings.shortage.take() else {
            return Ok(());
        };
        self.shortages += u32::from(copies == 1);
        if self.shortages == MOST_SHORTAGES {
            bail!(shortage);
        }
        self.limit_to(copies / 2, "the driver's refusals");
        Ok(())
    }

    fn limit_to(&mut self, copies: usize, cause: &str) {
        if let Some(room) = &mut self.room {
            room.limit_to(copies, cause);
        }
    }

    /// Nothing ties such a failure to its cap, unless it repeats alone while a control still passes.
    fn explain_failures(&mut self) -> Result<()> {
        let options = &self.recorder.subject.case.options;
        // The highest first: once that is known to fail, the lower ones mostly do not matter.
        self.findings.unexplained.sort_by_key(|failure| failure.purpose.cap().unwrap_or(Mib::MAX));
        while let Some(failure) = self.findings.unexplained.pop() {
            let was_alone = failure.was_alone;
            let attempt = match failure.purpose {
                Purpose::Control { .. } if was_alone => {
                    return Ok(controls::accept(failure, options).map(drop)?);
                }
                Purpose::Control { .. } => None,
                Purpose::Probe { attempt, .. } => Some(attempt),
            };
            let is_settled =
                |cap| self.failing_caps.contains(&cap) || self.findings.search.can_ignore_failure_at(cap);
            if !was_alone && attempt.is_some_and(|attempt| is_settled(attempt.cap)) {
                continue;
            }
            let control = self.recorder.run_alone(self.capper, controls::job(options, false))?;
            self.findings
                .oddities
                .fresh_control_peaks
                .push(controls::accept(control, options)?.usages[0].peak);
            let has_passed = attempt.map_or(Ok(true), |attempt| self.try_again(attempt))?;
            if has_passed && was_alone {
                self.findings.oddities.flukes += 1;
            } else if has_passed && failure.evidence.counts.driver_refusals > 0 {
                self.limit_to(1, "the driver's refusals");
            } else if has_passed {
                self.findings.forget_crowded_trials();
                self.limit_to(1, "a trial that failed beside others, and passed alone");
            }
        }
        Ok(())
    }

    fn try_again(&mut self, attempt: Attempt) -> Result<bool> {
        self.failing_caps.insert(attempt.cap);
        let job = self.probe(attempt);
        let recorded = self.recorder.run_alone(self.capper, job)?;
        let has_passed = recorded.outcome == Outcome::Pass;
        if has_passed || recorded.shortage.is_some() {
            self.failing_caps.remove(&attempt.cap);
        }
        self.findings.add(recorded);
        self.heed_shortage(1)?;
        Ok(has_passed)
    }
}
