//! Drives one search: fits each round to the machine, runs it, and looks into its odd failures.

use super::controls;
use super::findings::{Findings, Suspect};
use super::recorder::{Job, Recorder, Stage};
use super::room::Room;
use super::verdict::Purpose;
use crate::cap::CapMethod;
use crate::io::size::Mib;
use crate::scenario::Options;
use crate::search::{Answer, Attempt, Next};
use crate::trial::Evidence;
use anyhow::{Result, bail};
use std::time::Duration;

const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT_IN_CONTROLS: u32 = 10;
/// A neighbour may take memory for a moment. If it does so this often, the card is too busy.
pub const MOST_SHORTAGES: u32 = 3;

pub struct Rounds<'a, 'b> {
    recorder: &'b mut Recorder<'a>,
    capper: &'b mut dyn CapMethod,
    /// `None` where trials run one at a time.
    room: Option<Room<'a>>,
    findings: Findings,
    shortages: u32,
}

impl<'a, 'b> Rounds<'a, 'b> {
    pub fn new(
        recorder: &'b mut Recorder<'a>,
        capper: &'b mut dyn CapMethod,
        room: Option<Room<'a>>,
        findings: Findings,
    ) -> Self {
        Self { recorder, capper, room, findings, shortages: 0 }
    }

    /// Runs the controls that are missing too. There is no answer if no cap passes.
    pub fn search(mut self, stage: Stage) -> Result<(Option<Answer>, Findings)> {
        self.recorder.begin(stage)?.into_iter().for_each(|earlier| self.findings.add(earlier));
        loop {
            self.explain_failures()?;
            let jobs = self.largest_round()?;
            let Some(&first) = jobs.first() else {
                let end = self.findings.search.next(1);
                return Ok((if let Next::Found(answer) = end { Some(answer) } else { None }, self.findings));
            };
            self.recorder.progress.round_starts(self.findings.search.forecast(), &jobs);
            if jobs.len() == 1 {
                self.run_alone(first)?;
                continue;
            }
            let findings = &mut self.findings;
            self.recorder.run_round(self.capper, &jobs, |recorded| {
                findings.add(recorded);
                let caps = jobs.iter().filter_map(|job| job.purpose.cap());
                let matters = findings.search.matters();
                caps.filter(|&cap| !matters(cap)).collect()
            })?;
            // The search will ask for that cap again, if it still needs it.
            if self.findings.shortage.take().is_some() {
                self.limit_to(jobs.len() / 2, "the driver's refusals");
            }
        }
    }

    fn run_alone(&mut self, job: Job) -> Result<()> {
        let recorded = self.recorder.run_alone(self.capper, job)?;
        if job.purpose.cap().is_none() {
            controls::check(&recorded, self.recorder.subject, self.recorder.folder)?;
        }
        self.findings.add(recorded);
        if let Some(shortage) = self.findings.shortage.take() {
            self.shortages += 1;
            if self.shortages == MOST_SHORTAGES {
                bail!(shortage);
            }
            self.limit_to(1, "the driver's refusals");
        }
        Ok(())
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
        let control = controls::job(options, Purpose::Control);
        // With no cap, such a program would size itself to what the other trials leave.
        if due > 0 && (done[0].counts.read_free_size || done[0].counts.driver_refusals > 0) {
            return vec![control];
        }
        let mut jobs = vec![control; due.min(copies)];
        if due < copies
            && let Next::Round(attempts) = self.findings.search.next(copies - due)
        {
            let has_failed = |attempt: Attempt| self.findings.failing_caps.contains(&attempt.cap);
            jobs.extend(
                attempts.into_iter().map(|attempt| probe(options, done, attempt, has_failed(attempt))),
            );
        }
        jobs
    }

    fn limit_to(&mut self, copies: usize, cause: &str) {
        if let Some(room) = &mut self.room {
            room.limit_to(copies, cause);
        }
    }

    /// Nothing ties such a failure to its cap, unless it repeats alone while a control still passes.
    fn explain_failures(&mut self) -> Result<()> {
        let options = &self.recorder.subject.case.options;
        while let Some(suspect) = self.findings.next_suspect() {
            self.run_alone(controls::job(options, Purpose::FreshControl))?;
            if let Suspect::Probe(attempt) = suspect {
                self.run_alone(probe(options, &self.findings.controls, attempt, true))?;
            }
        }
        if self.findings.oddities.copies_collided {
            self.limit_to(1, "a trial that failed beside others, and passed alone");
        } else if self.findings.oddities.copies_filled_the_card {
            self.limit_to(1, "the driver's refusals");
        }
        Ok(())
    }
}

/// `controls` is never empty.
pub fn probe(options: &Options, controls: &[Evidence], attempt: Attempt, has_failed_here: bool) -> Job {
    Job {
        purpose: Purpose::Probe { attempt, control: controls::highest(controls).counts, has_failed_here },
        timeout: options.timeout.unwrap_or(usual_timeout(controls[0].wall)),
        too_slow_after: options.max_slowdown.map(|factor| controls::quickest(controls).mul_f64(factor)),
    }
}

pub fn usual_timeout(control: Duration) -> Duration {
    (control * TIMEOUT_IN_CONTROLS).max(SHORTEST_TIMEOUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_given_ten_controls_and_at_least_a_minute() {
        assert_eq!([2, 45].map(|seconds| usual_timeout(Duration::from_secs(seconds)).as_secs()), [60, 450]);
    }
}
