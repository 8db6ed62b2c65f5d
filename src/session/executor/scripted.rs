//! A fake machine for unit tests, where a closure says what each trial shows.
//!
//! The executor, its journal and all above it are the real ones. No process starts, and no time
//! passes, so a timeout or a collision is one line of a script.

use super::Executor;
use super::progress::Progress;
use super::runner::{ReadyTrial, TrialRunner};
use crate::cap::{CapMethod, CapSetup, Method};
use crate::io::size::Mib;
use crate::results::{Folder, Identity};
use crate::scenario::{
    Case, CaseChoices, LimitChoices, Request, RunPlan, SearchChoices, TrialChoices,
};
use crate::session::PreparedCase;
use crate::system::gpu::{Card, Machine};
use crate::trial::janitor::Janitor;
use crate::trial::samples::{crashes, passes};
use crate::trial::{Ending, Evidence, Footprint, Program, Scratch, Trial};
use anyhow::Result;
use clap::Parser;
use indicatif::ProgressBar;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tempfile::TempDir;

/// The size of the machine's one card, unless a test chooses another.
pub const CARD: Mib = 8192;

/// A trial that a script is asked about.
#[derive(Clone, Copy, Debug)]
pub struct ScriptedRun {
    pub cap: Option<Mib>,
    /// The cap, or else the size of the card.
    pub room: Mib,
    pub method: Method,
    /// How many trials its round has.
    pub copies: usize,
    /// How many trials have had the same cap and value before it.
    pub earlier: usize,
    pub timeout: Duration,
    /// The time that `--max-slowdown` allows it.
    pub too_slow_after: Option<Duration>,
    /// The value of the parameter that `fit` varies.
    pub value: Option<u64>,
}

/// One case, with a results folder that lasts from one executor to the next.
pub struct Scripted {
    pub case: Case,
    card: Mib,
    folder: TempDir,
    runs: RefCell<Vec<ScriptedRun>>,
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    search: SearchChoices,
    #[command(flatten)]
    trial: TrialChoices,
    #[command(flatten)]
    limit: LimitChoices,
}

#[derive(Parser)]
struct ScriptedCase {
    #[command(flatten)]
    cases: CaseChoices,
}

impl Scripted {
    /// A case with these `flags`, as `check` takes them.
    pub fn new(flags: &str) -> Self {
        let mut request = Request::default();
        request.workload.command = vec!["scripted".into()];
        Self::of(request, flags)
    }

    /// A case of `fit` with this `cap`, whose parameter `n` has a `range` such as `1..512`.
    pub fn to_fit(cap: Mib, range: &str, flags: &str) -> Self {
        let words = ["minvram", "--param", &format!("n={range}"), "--", "scripted", "{n}"];
        let ScriptedCase { cases } = ScriptedCase::parse_from(words);
        Self::of(Request { fit_cap: Some(cap), ..cases.into() }, flags)
    }

    fn of(mut request: Request, flags: &str) -> Self {
        let Flags { search, trial, limit } =
            Flags::parse_from(["minvram"].into_iter().chain(flags.split_whitespace()));
        (request.choices.search, request.choices.trial) = (search, trial);
        request.choices.limit = limit;
        let case = RunPlan::new(request).unwrap().cases.remove(0);
        Self { case, card: CARD, folder: TempDir::new().unwrap(), runs: RefCell::default() }
    }

    pub fn with_card(self, card: Mib) -> Self {
        Self { card, ..self }
    }

    /// Gives `job` an executor whose trials go as `script` says. A second call resumes the first.
    pub fn run<T>(
        &self,
        script: impl Fn(ScriptedRun) -> Evidence,
        job: impl FnOnce(Executor) -> T,
    ) -> T {
        let mut folder =
            Folder::claim(Some(self.folder.path().into()), "", Some(true), &[]).unwrap();
        folder.begin(&Identity::default()).unwrap();
        let prepared = PreparedCase {
            case: &self.case,
            program: Program::default(),
            model: None,
            offer: crate::cards::Offer::new(self.case.options.max, false),
            machine: Rc::new(Machine::idle(1, self.card)),
        };
        self.runs.borrow_mut().clear();
        let runner = Rc::new(ScriptedRunner {
            script,
            card: self.card,
            runs: &self.runs,
            method: Cell::default(),
        });
        let progress = Progress::new(ProgressBar::hidden(), drop);
        job(Executor::with_runner(&prepared, &mut folder, runner, progress).unwrap())
    }

    /// The trials that the last executor ran, in order.
    pub fn runs(&self) -> Vec<ScriptedRun> {
        self.runs.borrow().clone()
    }

    /// Their caps. A control has none.
    pub fn caps(&self) -> Vec<Option<Mib>> {
        self.runs().iter().map(|run| run.cap).collect()
    }
}

impl ScriptedRun {
    /// What a program that needs exactly `mib` does in this trial.
    pub fn needs(self, mib: Mib) -> Evidence {
        if mib <= self.room {
            return passes(mib);
        }
        let mut evidence = crashes();
        let is_the_driver = self.cap.is_none() || self.method.abilities().lets_the_driver_refuse;
        let counts = &mut evidence.counts;
        *if is_the_driver { &mut counts.driver_refusals } else { &mut counts.cap_refusals } = 1;
        (counts.last_request_refused, counts.launches_since_refusal) = (true, 0);
        let levels = &mut evidence.usages[0].levels;
        (levels.lowest_denied, levels.last_denied) = (Some(mib), Some(mib));
        evidence
    }
}

struct ScriptedRunner<'a, Script> {
    script: Script,
    card: Mib,
    runs: &'a RefCell<Vec<ScriptedRun>>,
    /// The method that was opened last.
    method: Cell<Method>,
}

impl<Script: Fn(ScriptedRun) -> Evidence> TrialRunner for ScriptedRunner<'_, Script> {
    fn open_method<'c>(
        &self,
        method: Method,
        _: Option<&'c Card>,
    ) -> Result<Box<dyn CapMethod + 'c>> {
        self.method.set(method);
        Ok(Box::new(PassedOn(method, self.card)))
    }

    fn prepare(&self, _: &Trial) -> Result<Scratch> {
        Scratch::new(&Program::default(), Janitor::absent()?.into())
    }

    /// The trials end in the order in which they were given.
    fn run_together(
        &self,
        trials: Vec<ReadyTrial>,
        on_end: &mut dyn FnMut(usize, Result<Evidence>),
    ) {
        let copies = trials.len();
        for (position, ReadyTrial { setup, trial, .. }) in trials.into_iter().enumerate() {
            let cap = setup.library_cap;
            let value = trial.values.get("n").map(|text| text.parse().unwrap());
            let is_alike = |run: &&ScriptedRun| (run.cap, run.value) == (cap, value);
            let run = ScriptedRun {
                cap,
                room: cap.unwrap_or(self.card),
                method: self.method.get(),
                copies,
                earlier: self.runs.borrow().iter().filter(is_alike).count(),
                timeout: trial.timeout.unwrap(),
                too_slow_after: trial.too_slow_after,
                value,
            };
            self.runs.borrow_mut().push(run);
            let mut evidence = (self.script)(run);
            evidence.footprint = trial.wants_footprint.then(Footprint::default);
            if trial.is_unwanted.is_some_and(|flag| flag.load(Relaxed)) {
                evidence.ending = Ending::Stopped;
            }
            on_end(position, Ok(evidence));
        }
    }
}

/// Stands for any method, and only passes its caps, up to the card's size, on to the script.
struct PassedOn(Method, Mib);

impl CapMethod for PassedOn {
    fn method(&self) -> Method {
        self.0
    }

    fn highest_cap(&self, _: Option<&Card>) -> Mib {
        self.1
    }

    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup> {
        Ok(CapSetup { library_cap: cap, ..CapSetup::default() })
    }

    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
}
