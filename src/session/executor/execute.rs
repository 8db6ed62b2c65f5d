//! Runs one case's trials, and puts each on disk and on screen as it ends.

use super::concurrency::{Concurrency, Constraint, CopyLimit};
use super::full_disk::{NoRoomForResults, is_a_full_disk};
use super::journal::{EarlierTrials, JournalState, Stage};
use super::progress::Progress;
use super::row::trial_row;
use super::runner::{ReadyTrial, TrialRunner};
use super::spec::TrialSpec;
use super::stops::Stops;
use crate::cap::{CapMethod, CapSetup, HostBacking, Method};
use crate::cards::{LargerCard, Offer};
use crate::io::exit::{self, Failure, Status};
use crate::io::size::Mib;
use crate::judge::{JudgedTrial, Purpose, Shortages, Surroundings};
use crate::recording::Recorded;
use crate::results::{Folder, TrialFiles, TrialName};
use crate::scenario::{Jobs, Options, Values};
use crate::search::Forecast;
use crate::session::identity::{FileStamps, changed_files, file_stamps};
use crate::session::prepared::{PreparedCase, spare_host_memory};
use crate::system::gpu::Card;
use crate::system::interrupt;
use crate::trial::{Ending, Evidence, Part, Runner, Trial};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How many times as long a trial may take when host memory stands in for the card's.
const SLOWDOWN_ON_THE_HOST: u32 = 20;

/// Runs the trials of one case.
pub struct Executor<'a> {
    prepared: &'a PreparedCase<'a>,
    runner: Rc<dyn TrialRunner + 'a>,
    folder: &'a mut Folder,
    progress: Progress,
    /// The method that caps the next trials.
    method: Method,
    /// The open form of `method`, once a trial has needed it. Ballast holds the card for as long as
    /// this lives.
    open_method: Option<Box<dyn CapMethod + 'a>>,
    /// The GPU that caps apply to, once a trial has shown one.
    card: Option<&'a Card>,
    /// The GPUs that the first control used. Empty until they are known.
    gpus: BTreeSet<u32>,
    /// The cap that stays on each GPU that has already been searched, by the GPU's index.
    settled_caps: BTreeMap<u32, Mib>,
    /// What a control may use. It grows when one has run out of memory.
    offer: Offer,
    /// The least that the case needs, if its controls have shown that by running out for good.
    pub least_need: Option<Mib>,
    /// The last run with no cap, whatever came of it.
    pub last_control: Option<Evidence>,
    /// The part of the job that the last control which the clock stopped had done.
    pub part: Option<Part>,
    /// What a search that is under way has shown so far.
    pub upper_bound: Option<UpperBound>,
    stops: Stops,
    stage: Stage,
    /// The trials from before `--resume` that [`Self::begin`] has not yet handed to their stage.
    earlier: EarlierTrials,
    /// The cost so far. Its `time` covers only what ran before `--resume`; `started` gives the
    /// rest.
    cost: Cost,
    started: Instant,
    /// The stamps of the case's files, kept until its first trial has ended. A file that changes in
    /// that trial is an output, which `--resume` must not take for an edited input.
    files_at_start: FileStamps,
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
            part: None,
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

    /// The path of `run`'s recording, if it left one.
    pub fn recording_of(&self, run: &Evidence) -> Option<PathBuf> {
        let Recorded::File(name) = &run.recorded else {
            return None;
        };
        Some(self.folder.beside_logs(name))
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

    /// Runs one trial with no other beside it, and again if the card runs out below its cap.
    pub fn run_alone(&mut self, spec: TrialSpec) -> Result<JudgedTrial> {
        let mut shortages = Shortages::default();
        loop {
            let mut ended = None;
            self.run_round(std::slice::from_ref(&spec), |trial| {
                ended = Some(trial);
                Vec::new()
            })?;
            let trial = ended.context("a trial ended without a result")?;
            if !shortages.call_for_a_retry(&trial)? {
                return Ok(trial);
            }
        }
    }

    /// Runs `round`'s trials at the same time. `on_end` gets each as it ends, and returns the caps
    /// whose trials to stop. A trial that is void or interrupted is recorded, and then the others
    /// are stopped and its problem is returned as the error.
    pub fn run_round(
        &mut self,
        round: &[TrialSpec],
        mut on_end: impl FnMut(JudgedTrial) -> Vec<Mib>,
    ) -> Result<()> {
        interrupt::check()?;
        let stops = round.iter().map(|_| AtomicBool::new(false)).collect_vec();
        let (mut names, mut trials) = (Vec::new(), Vec::new());
        for (position, (spec, stop)) in round.iter().zip(&stops).enumerate() {
            if self.prepared.program.prepare.is_some() {
                // Ballast would otherwise still hold the card.
                self.opened()?.impose(None)?;
            }
            let scratch = self.runner.prepare(&self.trial_of(spec))?;
            let setup = self.cap_setup(spec.purpose)?;
            let TrialFiles { name, log, timeline, recording } = self.folder.next_trial(position)?;
            let trial = Trial {
                log: Some(log),
                is_unwanted: Some(stop),
                is_concurrent: round.len() > 1,
                recording: spec.records.map(|detail| (recording, detail)),
                ..self.trial_of(spec)
            };
            names.push(name);
            trials.push(ReadyTrial { setup, scratch, trial, timeline });
        }
        self.cost.most_copies = self.cost.most_copies.max(round.len());

        let mut first_error = None;
        Rc::clone(&self.runner).run_together(trials, &mut |position, evidence| {
            let (spec, name) = (&round[position], names[position].clone());
            let mut stale_caps = Vec::new();
            match evidence.and_then(|evidence| self.record(spec, name, evidence, round.len())) {
                Ok(trial) => stale_caps = on_end(trial),
                Err(error) => _ = first_error.get_or_insert(error),
            }
            for (spec, stop) in round.iter().zip(&stops) {
                let is_stale = spec.purpose.cap().is_some_and(|cap| stale_caps.contains(&cap));
                stop.fetch_or(is_stale || first_error.is_some(), Relaxed);
            }
        });
        first_error.map_or(Ok(()), Err)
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
    fn opened(&mut self) -> Result<&mut (dyn CapMethod + 'a)> {
        let card = self.card.or(self.prepared.machine.cards.first());
        let method = match self.open_method.take() {
            Some(method) => method,
            None => self.runner.open_method(self.method, card)?,
        };
        Ok(&mut **self.open_method.insert(method))
    }

    /// Imposes a trial's cap. With several GPUs, it holds only on the one that is being searched.
    fn cap_setup(&mut self, purpose: Purpose) -> Result<CapSetup> {
        let offered = self.offer.cap();
        let mut setup = self.opened()?.impose(purpose.cap().or(offered))?;
        if let Some((cap, card)) = purpose.cap().zip(self.card).filter(|_| self.gpus.len() > 1) {
            setup.library_cap = offered;
            setup.gpu_caps = self.settled_caps.clone();
            setup.gpu_caps.insert(card.index, cap);
        }
        setup.host_backing = self.larger_card_for(purpose).map(|card| HostBacking {
            gpu: card.gpu,
            most: spare_host_memory(self.options()),
            most_on_the_card: self.options().max,
            kept_free: card.kept_free,
        });
        Ok(setup)
    }

    /// The larger card that a trial runs on, if its cap is more than the real card has room for.
    fn larger_card_for(&self, purpose: Purpose) -> Option<LargerCard> {
        let card =
            self.offer.larger_card().filter(|_| self.method.abilities().can_use_host_memory)?;
        purpose.cap().is_none_or(|cap| cap > card.room).then_some(card)
    }

    /// The settings of `spec`'s trial that do not depend on the other trials in its round.
    fn trial_of(&self, spec: &TrialSpec) -> Trial<'static> {
        let options = self.options();
        let may_share =
            options.method.abilities().can_share_the_card && options.jobs != Jobs::AtMost(1);
        // A timeout that comes from a control's own time allows for host memory already.
        let follows_a_control =
            matches!(spec.purpose, Purpose::Probe { .. }) && options.timeout.is_none();
        let is_slower = self.larger_card_for(spec.purpose).is_some() && !follows_a_control;
        let slowdown = if is_slower { SLOWDOWN_ON_THE_HOST } else { 1 };
        Trial {
            timeout: Some(spec.timeout.saturating_mul(slowdown)),
            too_slow_after: spec.too_slow_after,
            stop: self.stops.next(spec.value, options.r#for),
            on_long_job: (self.cost.trials == 0 && options.ready_url.is_none())
                .then(|| self.progress.suggester_of_for()),
            keeps_a_failure: spec.purpose.cap().is_none(),
            keeps_an_unfinished_run: spec.keeps_an_unfinished_run,
            wants_footprint: spec.sizes_rounds && may_share,
            values: Values::from_iter(self.varied(spec)),
            ..Trial::of(options)
        }
    }

    /// The name of the parameter that `fit` varies, and its value in `spec`.
    fn varied(&self, spec: &TrialSpec) -> Option<(String, String)> {
        Some((self.prepared.case.fit.as_ref()?.parameter.clone(), spec.value?.to_string()))
    }

    /// Judges a trial that has ended, and writes it to the folder and the screen.
    fn record(
        &mut self,
        spec: &TrialSpec,
        name: TrialName,
        mut evidence: Evidence,
        copies: usize,
    ) -> Result<JudgedTrial> {
        // A scheduler signals all of a job's processes, and a workload may then exit 0 unfinished.
        if interrupt::check().is_err() {
            (evidence.ending, evidence.startup) = (Ending::Stopped, None);
        }
        evidence.confirm_cap(self.opened()?)?;
        if self.card.is_none() {
            self.aim_at(evidence.usages.first().and_then(|usage| usage.gpu_index));
        }
        evidence.problem = evidence.problem.take().or(self.change_of_gpus(&evidence, spec.purpose));
        let gpu = self.card.map(|card| card.index);
        let surroundings = Surroundings { method: self.method, gpu, was_alone: copies == 1 };
        let trial = JudgedTrial {
            value: spec.value,
            log: name.log.clone(),
            ..JudgedTrial::new(evidence, spec.purpose, &spec.standard, surroundings)
        };
        let case = self.prepared.case;
        let row =
            trial_row(&trial, &case.name_at(spec.value), name, self.method, self.card, copies);
        let state = JournalState {
            stage: self.stage,
            offer: self.offer,
            copies,
            trial: trial.counts_on_resume().then_some(&trial),
        };
        let written = changed_files(std::mem::take(&mut self.files_at_start)).collect();
        let state = serde_json::to_value(state)?;
        self.folder.add_trial(&case.name, &row, self.cost().time, written, state)?;
        self.cost.trials += 1;
        self.note_how_far_it_got(&trial);
        self.progress.trial_ended(
            &row,
            &trial,
            self.varied(spec),
            &self.folder.path,
            self.gpus.len() > 1,
        );
        interrupt::check()?;
        trial.evidence.problem.clone().map_or(Ok(trial), |problem| Err(problem.into()))
    }

    fn note_how_far_it_got(&mut self, trial: &JudgedTrial) {
        self.stops.add(trial);
        if trial.purpose.cap().is_none() {
            self.part = trial.evidence.part.or(self.part);
            self.last_control = Some(trial.evidence.clone());
        }
    }

    /// The error for a trial that used other GPUs than the first control. Each GPU is searched from
    /// what the controls did on it, so they must all use the same ones. A trial under a cap that
    /// moves to another GPU is only degraded, unless `--allow-partial` would let it pass.
    fn change_of_gpus(&self, evidence: &Evidence, purpose: Purpose) -> Option<Failure> {
        let used: BTreeSet<_> =
            evidence.usages.iter().filter_map(|usage| usage.gpu_index).collect();
        let lacks_one = purpose.cap().is_none()
            && evidence.has_succeeded()
            && !used.is_empty()
            && used != self.gpus;
        let adds_one = !used.is_subset(&self.gpus)
            && (purpose.cap().is_none() || self.options().allow_partial);
        (!self.gpus.is_empty() && (lacks_one || adds_one)).then(|| {
            Status::SeveralGpus.because(format!(
                "the workload used GPU {} at first, and then GPU {}. Make it keep to the same \
                 ones, or confine it with --gpu",
                self.gpus.iter().join(" and "),
                used.iter().join(" and ")
            ))
        })
    }
}
