//! Stops a job that runs for hours: a control after so long at work, and other trials where it got to.
//!
//! Progress is counted in launches. The library holds the program at the very launch that the ledger
//! names, so every run of a steady job stops at the same point, and can be compared to the byte.

use super::trend::{Part, Reading, Readings};
use crate::ledger::Ledger;
use std::time::{Duration, Instant};

/// A job counts as at work for this long after each use of the GPU.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// `--for` is suggested once a job has been at work for this long, and is looked at again this often.
const LONG_JOB: Duration = Duration::from_secs(60);

/// Where a trial is stopped, if it gets that far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// At its first launch after so long at work on the GPU.
    After(Duration),
    /// At this launch.
    AtLaunch(u64),
}

/// Follows how long a job has been at work, and what it held meanwhile.
pub struct WorkClock<'a> {
    ledger: &'a Ledger,
    stop: Option<Stop>,
    at_work: Duration,
    readings: Readings,
    /// The ledger's count of activity, and when that last changed.
    activity: (u64, Instant),
    last_look: Instant,
    /// The time at work at which to ask next whether this is a long job. `None` once it was.
    next_question: Option<Duration>,
}

impl<'a> WorkClock<'a> {
    /// Call this before the workload starts.
    pub fn new(ledger: &'a Ledger, stop: Option<Stop>) -> Self {
        if let Some(Stop::AtLaunch(launch)) = stop {
            ledger.last_launch.set(launch);
        }
        let now = Instant::now();
        Self {
            ledger,
            stop,
            at_work: Duration::ZERO,
            readings: Readings::default(),
            activity: (0, now),
            last_look: now,
            next_question: Some(LONG_JOB),
        }
    }

    /// Takes a reading of a job that holds `held` bytes. Returns whether it has come to its stop.
    pub fn look(&mut self, held: u64) -> bool {
        let (ledger, work, now) = (self.ledger, self.ledger.work(0), Instant::now());
        let passed = now - std::mem::replace(&mut self.last_look, now);
        let (launches, last_launch) = (work.launches.get(), ledger.last_launch.get());
        if work.activity() != self.activity.0 || ledger.waiting.get() > 0 {
            self.activity = (work.activity(), now);
        }
        if launches > 0 && now - self.activity.1 < LONGEST_PAUSE {
            self.at_work += passed;
            self.readings.add(Reading {
                time: self.at_work.as_secs_f64(),
                peak: ledger.accounts.iter().map(|account| account.peak.get()).sum(),
                held,
                tensors: Some(ledger.lowest_tensors.take()).filter(|&bytes| bytes > 0),
            });
        }
        if last_launch == 0 && matches!(self.stop, Some(Stop::After(time)) if self.at_work >= time)
        {
            ledger.last_launch.set(launches + 1);
        }
        ledger.is_held.get() != 0
    }

    pub fn part(&self) -> Part {
        self.readings.part(self.at_work)
    }

    /// The part so far, the first time that it shows a long job whose memory is level.
    pub fn long_and_level(&mut self) -> Option<Part> {
        self.next_question.filter(|&due| self.stop.is_none() && self.at_work >= due)?;
        let part = Some(self.part()).filter(|part| part.levelled_at().is_some());
        self.next_question = part.is_none().then_some(self.at_work + LONG_JOB);
        part
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cap::CapSetup;
    use crate::trial::LedgerFile;

    #[test]
    fn a_level_job_is_called_long_once_after_a_minute_and_never_under_for() {
        let file = LedgerFile::new(&CapSetup::default(), &[]).unwrap();
        let answers = |stop| {
            let mut clock = WorkClock::new(&file.ledger, stop);
            [59, 60, 200].map(|seconds| {
                clock.at_work = Duration::from_secs(seconds);
                clock.long_and_level().is_some()
            })
        };
        assert_eq!(answers(None), [false, true, false]);
        assert_eq!(answers(Some(Stop::After(Duration::from_secs(300)))), [false; 3]);
    }
}
