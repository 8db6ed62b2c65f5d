//! Waits for a started trial to end, and meanwhile takes readings and enforces its time limits.

use super::meeting::Meeting;
use super::monitor::{FootprintMeter, Readiness, Sample, Watch, WorkClock};
use super::process::{Tree, TreeEvent};
use super::{Ending, Program, Trial};
use crate::io::exit::Status;
use crate::system::interrupt;
use anyhow::{Result, bail};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The time between readings.
const POLL: Duration = Duration::from_millis(20);
/// The time between readings when trials run side by side, and so contend for the driver's lock.
/// Making a context still takes longer than this.
const CONCURRENT_POLL: Duration = Duration::from_millis(100);
/// The wait for an exit that may already have happened.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// How long helper processes get to exit after their command. They often outlive it by a moment.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long processes get to exit after a server's load has.
const LOAD_EXIT_GRACE: Duration = Duration::from_millis(250);
/// How often the last reading is tried while the workload keeps the ledger locked.
const LAST_READING_TRIES: u32 = 50;

/// A function that is called with each change in a trial's memory, to write its timeline.
pub type OnSample<'a> = &'a mut dyn FnMut(Sample) -> Result<()>;

/// A running trial: its process tree, and all that observes it.
pub struct Supervisor<'a, 'b> {
    pub program: &'a Program,
    pub tree: Tree,
    pub watch: Watch<'a>,
    pub clock: WorkClock<'a>,
    pub footprint_meter: Option<FootprintMeter>,
    pub trial: Trial<'b>,
    pub on_sample: OnSample<'b>,
    pub started: Instant,
    /// The wait status of the tree's first process, once it has one.
    pub exit: Option<i32>,
    /// When a server's work ended, once its GPU has stayed quiet.
    pub quiet_since: Option<Instant>,
}

impl Supervisor<'_, '_> {
    /// Waits until the command exits, or the trial must be cut short.
    pub fn until_exit(&mut self) -> Result<Ending> {
        loop {
            if let Some(status) = self.exit_within(self.poll())? {
                if let Some(meeting) = self.trial.meeting {
                    meeting.working.fetch_sub(1, Relaxed);
                }
                return Ok(Ending::Exited(status));
            }
            if let Some(ending) = self.check()? {
                return Ok(ending);
            }
        }
    }

    /// Waits until the server answers at `url`. Returns an ending only if the trial ends first. The
    /// command may exit 0 and leave a daemon as the server.
    pub fn until_ready(&mut self, url: String) -> Result<Option<Ending>> {
        let readiness = Readiness::watch(url, self.program.vllm.is_none())?;
        while !readiness.is_ready() {
            if let Some(status) = self.exit_within(POLL)?
                && (status != 0 || self.tree.is_gone(POLL)?)
            {
                return Ok(Some(Ending::ServerExited(status)));
            }
            match self.check()? {
                Some(Ending::TimedOut) => return Ok(Some(Ending::NeverReady)),
                Some(ending) => return Ok(Some(ending)),
                None => {}
            }
        }
        // A command that exits 0 before the load has left a daemon, so any such exit must be seen
        // now.
        Ok(self.exit_within(SHORTEST_WAIT)?.filter(|&status| status != 0).map(Ending::ServerExited))
    }

    /// Waits for a server's `load`, and then for the jobs that it may have queued.
    pub fn serve(&mut self, mut load: Tree) -> Result<Ending> {
        let is_a_daemon = self.exit.is_some();
        let ending = self.until_served(&mut load, is_a_daemon)?;
        load.stop()?;
        if !matches!(ending, Ending::Served(0)) {
            return Ok(ending);
        }
        match self.stay_for_the_others()? {
            Ending::Served(0) => self.until_quiet(is_a_daemon),
            ending => Ok(ending),
        }
    }

    /// Keeps a server up until the programs that share its cap have done their work too.
    pub fn stay_for_the_others(&mut self) -> Result<Ending> {
        Ok(self.meet(|meeting| &meeting.working)?.unwrap_or(Ending::Served(0)))
    }

    /// Takes this server off the `awaited` count, and waits until that is zero. Only the others'
    /// time limits run meanwhile. Returns an ending only if the trial ends first.
    pub fn meet(&mut self, awaited: fn(&Meeting) -> &AtomicUsize) -> Result<Option<Ending>> {
        let (Some(awaited), since) = (self.trial.meeting.map(awaited), Instant::now()) else {
            return Ok(None);
        };
        awaited.fetch_sub(1, Relaxed);
        while awaited.load(Relaxed) > 0 {
            match self.exit_within(POLL)? {
                Some(0) => std::thread::sleep(POLL),
                Some(status) => return Ok(Some(Ending::ServerExited(status))),
                None => {}
            }
            if let Some(Ending::Stopped) = self.check()? {
                return Ok(Some(Ending::Stopped));
            }
        }
        self.trial.timeout = self.trial.timeout.map(|limit| limit.saturating_add(since.elapsed()));
        Ok(None)
    }

    /// Waits until the server has left the GPU alone for `--settle`. A server may answer 200 at
    /// once, and do the job later. A time limit ends the trial only while the server is still at
    /// work.
    fn until_quiet(&mut self, is_a_daemon: bool) -> Result<Ending> {
        let (served, mut activity) = (Instant::now(), self.watch.activity());
        let mut quiet_since = served;
        while quiet_since.elapsed() < self.trial.settle {
            match self.exit_within(self.poll())? {
                Some(0) if !self.tree.is_gone(self.poll())? => {}
                Some(0) if is_a_daemon => return Ok(Ending::DaemonDied),
                Some(0) => break,
                Some(status) => return Ok(Ending::ServerExited(status)),
                None => {}
            }
            let cut_short = self.check()?;
            let before = std::mem::replace(&mut activity, self.watch.activity());
            let is_busy = activity.is_none() || activity != before;
            let is_overdue = self.trial.longest_queue.is_some_and(|most| served.elapsed() > most);
            match cut_short {
                Some(Ending::Stopped) => return Ok(Ending::Stopped),
                _ if !is_busy => {}
                Some(Ending::TooSlow) => return Ok(Ending::TooSlow),
                _ if cut_short.is_some() || is_overdue => return Ok(Ending::NeverQuiet),
                _ => quiet_since = Instant::now(),
            }
        }
        self.quiet_since = Some(quiet_since);
        Ok(Ending::Served(0))
    }

    /// Waits for `load`, whose exit status decides the trial unless the server crashes first. A
    /// load may ask the server to exit, but not a daemon, whose exit cannot be told from a crash.
    fn until_served(&mut self, load: &mut Tree, is_a_daemon: bool) -> Result<Ending> {
        loop {
            let event = load.wait(self.poll())?;
            if let Some(status) = self.exit_within(SHORTEST_WAIT)?.filter(|&status| status != 0) {
                return Ok(Ending::ServerExited(status));
            }
            match event {
                TreeEvent::Exited(0) if !load.is_gone(LOAD_EXIT_GRACE)? => {
                    bail!(Status::WorkloadFailed.because(
                        "the load left a process running, whose success nobody checks. Make it \
                         wait for each client and fail if one does, as curl --parallel --fail \
                         --fail-early and xargs -P do"
                    ))
                }
                TreeEvent::Exited(0) if is_a_daemon && self.tree.is_gone(LOAD_EXIT_GRACE)? => {
                    return Ok(Ending::DaemonDied);
                }
                TreeEvent::Exited(status) => return Ok(Ending::Served(status)),
                TreeEvent::Running => {}
                TreeEvent::NotStarted(error) => bail!("cannot start sh for --load: {error}"),
                TreeEvent::NeedsTerminal => bail!(
                    Status::WorkloadFailed.because("the load wants the terminal, and has none")
                ),
            }
            if let Some(ending) = self.check()? {
                return Ok(ending);
            }
        }
    }

    /// Whether the command, which has exited, left a process running for over [`EXIT_GRACE`].
    pub fn has_stragglers(&mut self) -> Result<bool> {
        let exited = Instant::now();
        while !self.tree.is_gone(POLL)? {
            self.look()?;
            if exited.elapsed() > EXIT_GRACE {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes a last reading for the processes that are about to be killed, and so cannot take their
    /// own.
    pub fn take_last_reading(&mut self) -> Result<()> {
        for _ in 0..LAST_READING_TRIES {
            if self.look()? {
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn poll(&self) -> Duration {
        if self.trial.is_concurrent { CONCURRENT_POLL } else { POLL }
    }

    /// Waits up to `patience` for the tree's first process to exit, and returns its wait status.
    fn exit_within(&mut self, patience: Duration) -> Result<Option<i32>> {
        if self.exit.is_none() {
            match self.tree.wait(patience)? {
                TreeEvent::NotStarted(error) => bail!(self.program.cannot_start(&error)),
                TreeEvent::NeedsTerminal => bail!(Status::WorkloadFailed.because(
                    "the workload wants the terminal, perhaps to ask for a password, and a trial \
                     has none"
                )),
                TreeEvent::Exited(status) => self.exit = Some(status),
                TreeEvent::Running => {}
            }
        }
        Ok(self.exit)
    }

    /// Takes a reading. Returns an ending if the trial must be cut short.
    fn check(&mut self) -> Result<Option<Ending>> {
        self.look()?;
        if let Some(footprint_meter) = &mut self.footprint_meter {
            footprint_meter.look();
        }
        let has_come_to_its_stop = self.clock.look(self.watch.held());
        if let Some(tell) = &self.trial.on_long_job {
            self.clock.long_and_level().into_iter().for_each(tell);
        }
        let is_unwanted = self.trial.is_unwanted.is_some_and(|flag| flag.load(Relaxed));
        let is_past =
            |limit: Option<Duration>| limit.is_some_and(|limit| self.started.elapsed() >= limit);
        Ok(if self.watch.problem.is_some() || interrupt::check().is_err() || is_unwanted {
            Some(Ending::Stopped)
        } else if is_past(self.trial.too_slow_after) {
            Some(Ending::TooSlow)
        } else if has_come_to_its_stop {
            Some(Ending::Reached)
        } else if is_past(self.trial.timeout) {
            Some(Ending::TimedOut)
        } else {
            None
        })
    }

    /// Takes a reading, and hands on its samples. `false` if the workload had the ledger locked.
    fn look(&mut self) -> Result<bool> {
        let Some(samples) = self.watch.look(self.started.elapsed())? else {
            return Ok(false);
        };
        samples.into_iter().try_for_each(&mut self.on_sample)?;
        Ok(true)
    }
}
