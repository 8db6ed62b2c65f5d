//! Holds what one case's trials share: the method, the card, the folder and the cost so far.

use super::concurrency::{Concurrency, Constraint, CopyLimit};
use super::full_disk::{NoRoomForResults, is_a_full_disk};
use super::journal::{EarlierTrials, Stage};
use super::progress::Progress;
use super::runner::TrialRunner;
use super::spec::TrialSpec;
use super::stops::Stops;
use crate::cap::{CapMethod, Method};
use crate::cards::Offer;
use crate::io::exit::{self, Failure};
use crate::io::size::Mib;
use crate::judge::JudgedTrial;
use crate::recording::Recorded;
use crate::results::Folder;
use crate::scenario::Options;
use crate::search::Forecast;
use crate::session::identity::{FileStamps, file_stamps};
use crate::session::prepared::PreparedCase;
use crate::system::gpu::Card;
use crate::system::interrupt;
use crate::trial::{Evidence, Part, Runner};
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Runs the trials of one case.
pub struct Executor<'a> {
    pub(super) prepared: &'a PreparedCase<'a>,
    pub(super) runner: Rc<dyn TrialRunner + 'a>,
    pub(super) folder: &'a mut Folder,
    pub(super) progress: Progress,
    /// The method that caps the next trials.
    pub(super) method: Method,
    /// The open form of `method`, once a trial has needed it. Ballast holds the card for as long as
    /// this lives.
    open_method: Option<Box<dyn CapMethod + 'a>>,
    /// The GPU that caps apply to, once a trial has shown one.
    pub(super) card: Option<&'a Card>,
    /// The GPUs that the first control used. Empty until they are known.
    pub(super) gpus: BTreeSet<u32>,
    /// The cap that stays on each GPU that has already been searched, by the GPU's index.
    pub(super) settled_caps: BTreeMap<u32, Mib>,
    /// What a control may use. It grows when one has run out of memory.
    pub(super) offer: Offer,
    /// The least that the case needs, if its controls have shown that by running out for good.
    pub least_need: Option<Mib>,
    /// The last run with no cap, whatever came of it.
    pub last_control: Option<Evidence>,
    /// The path of its log, within the results folder.
    last_controls_log: String,
    /// The part of the job that the last control which the clock stopped had done.
    pub part: Option<Part>,
    /// Whether the command stores an `upper_bound` if it is interrupted.
    pub keeps_an_upper_bound: bool,
    /// What a search that is under way has shown so far.
    pub upper_bound: Option<UpperBound>,
    pub(super) stops: Stops,
    pub(super) stage: Stage,
    /// The trials from before `--resume` that [`Self::begin`] has not yet handed to their stage.
    earlier: EarlierTrials,
    /// The cost so far. Its `time` covers only what ran before `--resume`; `started` gives the
    /// rest.
    pub(super) cost: Cost,
    started: Instant,
    /// The stamps of the case's files, kept until its first trial has ended. A file that changes in
    /// that trial is an output, which `--resume` must not take for an edited input.
    pub(super) files_at_start: FileStamps,
}

/// A cap that has passed, before the search has narrowed it to the minimum.
#[derive(Clone)]
pub struct UpperBound {
    pub passed: Mib,
    /// That cap, or any higher one that is predicted to be safe.
    pub safe: Mib,
    pub control: Evidence,
}

/// What a case's trials have cost, those from before `--resume` included.
#[derive(Clone, Copy)]
pub struct Cost {
    pub trials: u32,
    /// The size of the largest round.
    pub most_copies: usize,
    pub time: Duration,
}

impl<'a> Executor<'a> {
    /// An executor that starts real processes, and writes to `folder`.
    pub fn new(prepared: &'a PreparedCase, folder: &'a mut Folder) -> Result<Self> {
        let runner = Runner::new(&prepared.machine, &prepared.program)?;
        Self::with_runner(prepared, folder, Rc::new(runner), Progress::on_stderr())
    }

    /// An executor that runs its trials through `runner`.
    pub(super) fn with_runner(
        prepared: &'a PreparedCase,
        folder: &'a mut Folder,
        runner: Rc<dyn TrialRunner + 'a>,
        progress: Progress,
    ) -> Result<Self> {
        let earlier = EarlierTrials::take_from(folder, &prepared.case.name)?;
        progress.resumes_from(earlier.count());
        let last_offer = earlier.offer_to_go_on_with(&prepared.case.options, &folder.path)?;
        Ok(Self {
            prepared,
            runner,
            folder,
            progress,
            method: prepared.case.options.method,
            open_method: None,
            files_at_start: if earlier.count() == 0 {
                file_stamps(prepared.case)
            } else {
                [].into()
            },
            card: None,
            gpus: BTreeSet::new(),
            settled_caps: BTreeMap::new(),
            offer: last_offer.unwrap_or(prepared.offer),
            least_need: None,
            last_control: None,
            last_controls_log: String::new(),
            part: None,
            keeps_an_upper_bound: false,
            upper_bound: None,
            stops: Stops::default(),
            stage: Stage::FirstControl,
            cost: Cost {
                trials: earlier.count() as u32,
                most_copies: earlier.most_copies(),
                time: earlier.time,
            },
            earlier,
            started: Instant::now(),
        })
    }

    pub fn prepared(&self) -> &'a PreparedCase<'a> {
        self.prepared
    }

    pub fn options(&self) -> &'a Options {
        &self.prepared.case.options
    }

    /// The GPU that caps apply to. `None` for host memory, and until a trial has used a GPU.
    pub fn card(&self) -> Option<&'a Card> {
        self.card
    }

    pub fn offer(&self) -> Offer {
        self.offer
    }

    /// Makes `offer` what the next controls may use, and so the highest cap that can be tried.
    pub fn set_offer(&mut self, offer: Offer) {
        self.offer = offer;
    }

    /// Tells the user something, above any progress bar.
    pub fn note(&self, line: String) {
        self.progress.note(line);
    }

    pub fn cost(&self) -> Cost {
        Cost { time: self.cost.time.saturating_add(self.started.elapsed()), ..self.cost }
    }

    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    /// The path of a trial's `log`.
    pub fn log_path(&self, log: &str) -> PathBuf {
        self.folder.path.join(log)
    }

    /// What the last run with no cap printed, or nothing if its log cannot be read.
    pub fn output_of_the_last_control(&self) -> String {
        let bytes = std::fs::read(self.log_path(&self.last_controls_log)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The path of `run`'s recording, if it left one.
    pub fn recording_of(&self, run: &Evidence) -> Option<PathBuf> {
        let Recorded::File(name) = &run.recorded else {
            return None;
        };
        Some(self.folder.beside_logs(name))
    }

    /// How many trials of `stage` ran before `--resume` and do not count. Ask before it begins.
    pub fn uncounted_earlier_trials(&self, stage: Stage) -> usize {
        self.earlier.uncounted_in(stage)
    }

    /// Starts `stage`, and returns its trials from before `--resume`.
    pub fn begin(&mut self, stage: Stage) -> Result<Vec<JudgedTrial>> {
        interrupt::check()?;
        self.stage = stage;
        let earlier = self.earlier.take_those_of(stage);
        earlier.iter().for_each(|trial| self.note_how_far_it_got(trial));
        Ok(earlier)
    }

    /// Makes any later trial void unless it keeps to `gpus`, which are those of the first control.
    pub fn expect_gpus(&mut self, gpus: BTreeSet<u32>) {
        self.gpus = gpus;
    }

    /// Applies the next caps to the GPU with this index, or for `None` to host memory.
    pub fn aim_at(&mut self, gpu: Option<u32>) {
        self.card = gpu.and_then(|index| self.prepared.machine.card(index));
    }

    /// Keeps `cap` on the present GPU while others are searched.
    pub fn settle_at(&mut self, cap: Mib) {
        self.settled_caps.extend(self.card.map(|card| (card.index, cap)));
    }

    /// Caps the next trials by `method`, opened afresh on the present GPU.
    pub fn use_method(&mut self, method: Method) {
        (self.method, self.open_method) = (method, None);
    }

    /// The highest cap that can be tried on `card`, within `--max`.
    pub fn highest_cap(&mut self, card: Option<&Card>) -> Result<Mib> {
        let real = self.opened()?.highest_cap(card);
        let can_offer_more = self.method.abilities().can_use_host_memory;
        Ok(if can_offer_more { self.offer } else { self.prepared.offer }.size(real))
    }

    /// The largest round that the machine has room for. `round(n)` makes one of at most `n` trials.
    pub fn largest_round(
        &mut self,
        concurrency: &Concurrency,
        round: impl Fn(usize) -> Vec<TrialSpec>,
    ) -> Result<Vec<TrialSpec>> {
        let (round, limit) = match self.offer {
            Offer::Beyond(_) => (round(1), CopyLimit::new(1, Constraint::StandIn)),
            _ => concurrency.largest_round(round)?,
        };
        self.progress.announce_copies(limit, round.len());
        Ok(round)
    }

    /// Shows how far a search has come, before its next `round`. One trial takes the time `each`.
    pub fn show_forecast(&mut self, forecast: Forecast, round: &[TrialSpec], each: Duration) {
        self.progress.announce_cost(&forecast, round.len(), each);
        self.progress.round_starts(forecast, round, self.upper_bound.as_ref().map(|it| it.passed));
    }

    /// Shows the cap of a trial that is no part of a search.
    pub fn show_cap(&self, cap: Mib) {
        self.progress.trial_starts(cap);
    }

    /// Shows what `fit` is about to do, and how many trials it expects from here.
    pub fn show_activity(&self, activity: String, trials_left: u64) {
        self.progress.activity_starts(activity, trials_left);
    }

    /// Ends the case, and sorts any error in `result` by how far it reaches. The inner error ends
    /// only this case. The outer one, an interruption or a full disk, ends the run.
    pub fn finish<T>(&mut self, result: Result<T>) -> Result<Result<T, Failure>> {
        self.progress.clear();
        self.open_method = None;
        match result {
            Err(error) if error.chain().any(is_a_full_disk) => {
                bail!(NoRoomForResults {
                    cause: format!("{error:#}"),
                    folder: self.folder.path.clone()
                })
            }
            Err(error) if matches!(error.downcast_ref(), Some(Failure::Interrupted(_))) => {
                Err(error)
            }
            other => Ok(other.map_err(exit::failure)),
        }
    }

    /// The present method, which is opened on first use. Until a trial has shown which GPU is used,
    /// it is opened on the first GPU.
    pub(super) fn opened(&mut self) -> Result<&mut (dyn CapMethod + 'a)> {
        let card = self.card.or(self.prepared.machine.cards.first());
        let method = match self.open_method.take() {
            Some(method) => method,
            None => self.runner.open_method(self.method, card)?,
        };
        Ok(&mut **self.open_method.insert(method))
    }

    pub(super) fn note_how_far_it_got(&mut self, trial: &JudgedTrial) {
        self.stops.add(trial);
        if trial.purpose.cap().is_none() {
            self.part = trial.evidence.part.or(self.part);
            self.last_control = Some(trial.evidence.clone());
            self.last_controls_log.clone_from(&trial.log);
        }
    }
}
