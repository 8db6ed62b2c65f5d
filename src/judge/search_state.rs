//! Sorts ended trials into those that the search may count, and those that it may not count yet.
//!
//! A failure with no refusal may have any cause, and so may other traffic. Only a recheck ties it
//! to its cap. The state depends only on the trials and their order, so a resumed run rebuilds it.

use super::counted::{Anomalies, Counted, Probe};
use super::outcome::{Flaw, Outcome};
use super::standard::Standard;
use super::trial::{JudgedTrial, Purpose, Standing};
use super::{bounds, controls, variation};
use crate::cap::Method;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::scenario::Options;
use crate::search::{Attempt, Next, Observation, Reason, Search, Settings, Start};
use crate::trial::Evidence;
use itertools::Itertools;
use std::collections::BTreeSet;

/// One search, with the trials that it has had.
pub struct SearchState<'a> {
    counted: Counted,
    options: &'a Options,
    settings: Settings,
    goal: Goal,
    /// How many runs it has been given, those that do not count included.
    runs: usize,
    /// The controls that failed beside other trials, until a fresh one has passed.
    failed_controls: Vec<JudgedTrial>,
}

/// What a search is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// What the whole workload needs.
    Minimum,
    /// The minimum under ballast, which is expected to be this one.
    Verify(Mib),
}

/// What must run alone before the search can go on.
pub enum Recheck {
    Control,
    /// This cap again, with or without a fresh control before it.
    Probe {
        attempt: Attempt,
        needs_a_control: bool,
    },
}

impl<'a> SearchState<'a> {
    pub fn new(
        options: &'a Options,
        settings: Settings,
        goal: Goal,
        controls: Vec<Evidence>,
    ) -> Self {
        let (search, anomalies) = (Search::new(settings, Start::Peak(0)), Anomalies::default());
        let runs = controls.len();
        let counted = Counted { search, controls, probes: Vec::new(), anomalies };
        let mut state =
            Self { counted, options, settings, goal, runs, failed_controls: Vec::new() };
        state.rebuild();
        state
    }

    /// Lets `replay` add a prediction to each control but the first `done`.
    pub fn replay_controls(&mut self, done: usize, replay: impl FnMut(&mut Evidence)) {
        self.counted.controls.iter_mut().skip(done).for_each(replay);
        self.rebuild();
    }

    /// Lets `replay` add a prediction to each pass with one of these `logs`.
    pub fn replay_probes(&mut self, logs: &[String], replay: impl FnMut(&mut Evidence)) {
        let probes = self.counted.probes.iter_mut();
        let wanted = probes.filter(|probe| probe.has_passed() && logs.contains(&probe.trial.log));
        wanted.map(|probe| &mut probe.trial.evidence).for_each(replay);
        self.rebuild();
    }

    pub fn counted(&self) -> &Counted {
        &self.counted
    }

    pub fn into_counted(self) -> Counted {
        self.counted
    }

    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// Whether `cap` has failed its recheck, so that another failure there needs none.
    pub fn is_known_to_fail(&self, cap: Mib) -> bool {
        self.confirmed_failures().any(|probe| probe.cap() == cap)
    }

    /// Charges so many `runs` that showed nothing to the trials that samples may take.
    pub fn add_uncounted(&mut self, runs: usize) {
        self.runs += runs;
        self.rebuild();
    }

    /// Lets the search try caps up to `limit`, now that a control has `outgrown` the real card.
    pub fn widen(&mut self, limit: Mib, outgrown: Option<Mib>) {
        self.settings = Settings { limit, outgrown, ..self.settings };
        self.rebuild();
    }

    /// Takes in a trial that has ended.
    pub fn add(&mut self, trial: JudgedTrial) {
        self.runs += 1;
        let was_squeezed = !trial.was_alone && trial.evidence.counts.driver_refusals > 0;
        match trial.purpose {
            _ if trial.outcome == Outcome::Stopped || trial.shortage.is_some() => {}
            Purpose::Probe { attempt, .. } => self.add_probe(attempt, trial),
            _ if trial.outcome != Outcome::Pass || was_squeezed => self.failed_controls.push(trial),
            purpose => {
                if matches!(purpose, Purpose::FreshControl) {
                    let failures = std::mem::take(&mut self.failed_controls);
                    failures.iter().for_each(|failure| self.note_that_it_passed_alone(failure));
                }
                self.counted.controls.push(trial.evidence);
            }
        }
        self.rebuild();
    }

    /// The next thing to look into, if there is any. Fails if only the first control did the job.
    pub fn next_recheck(&mut self) -> Result<Option<Recheck>, Failure> {
        let (first, later) = (&self.counted.controls[0], &self.counted.controls[1..]);
        if !self.failed_controls.is_empty() {
            return Ok(Some(Recheck::Control));
        }
        // The samples that are still to come are controls too.
        if matches!(self.counted.search.next(1), Next::Samples(_)) {
            return Ok(None);
        }
        if controls::may_skip_finished_work(self.options, first, later)?
            || self.lacks_controls()
            || self.may_vary()
        {
            return Ok(Some(Recheck::Control));
        }
        let probe = match self.counted.search.is_sampling() {
            true => self.unsure_failure_above_the_samples(),
            false => self.next_held_back().or_else(|| self.provisional_to_recheck()),
        };
        let Some(probe) = probe else {
            return Ok(None);
        };
        let Probe { attempt, trial, .. } = &self.counted.probes[probe];
        // A pass that ran alone after the failure has shown that the workload still works. For a
        // failure by its traffic any pass will do, since the controls have just been repeated.
        let works = |it: &Probe| it.has_passed() && it.trial.was_alone;
        let needs_a_control = match trial.difference() {
            None => !self.counted.probes[probe..].iter().any(works),
            Some(_) => self.counted.passes().next().is_none(),
        };
        Ok(Some(Recheck::Probe { attempt: *attempt, needs_a_control }))
    }

    fn method(&self) -> Method {
        if matches!(self.goal, Goal::Verify(_)) {
            Method::GROUND_TRUTH
        } else {
            self.options.method
        }
    }

    fn standard(&self) -> Standard {
        Standard::new(self.options, &self.counted.controls)
    }

    fn confirmed_failures(&self) -> impl Iterator<Item = &Probe> {
        self.counted.failures().filter(|probe| probe.trial.is_a_recheck() && probe.trial.was_alone)
    }

    fn add_probe(&mut self, attempt: Attempt, trial: JudgedTrial) {
        if trial.is_a_recheck() && trial.was_alone {
            self.settle(attempt.cap, trial.outcome == Outcome::Pass);
        }
        // A look well under the samples is meant to fail. Held back, it would be run again and again.
        let is_a_look = attempt.reason == Reason::Below && self.counted.search.is_sampling();
        let is_a_sample = attempt.reason.is_of_sampling() && trial.may_have_wanted_room();
        let standing = match is_a_sample || (is_a_look && trial.was_alone) {
            true => Standing::Counted,
            false => trial.standing(self.confirmed_failures().next().is_some()),
        };
        let controls_before = self.counted.controls.len();
        self.counted.probes.push(Probe { attempt, trial, standing, controls_before });
    }

    /// Settles the unexplained failures at `cap`, now that their recheck has run. `has_passed` says
    /// how it went.
    fn settle(&mut self, cap: Mib, has_passed: bool) {
        let is_open = |probe: &mut Probe| probe.cap() == cap && probe.standing != Standing::Counted;
        for failure in Vec::from_iter(self.counted.probes.extract_if(.., is_open)) {
            // One such failure is a fluke. A second shows that the room which it wants varies.
            let is_by_chance =
                failure.trial.may_have_wanted_room() && self.counted.anomalies.flukes > 0;
            if has_passed && !is_by_chance {
                self.note_that_it_passed_alone(&failure.trial);
            } else if has_passed || failure.standing == Standing::Provisional {
                self.counted.probes.push(Probe { standing: Standing::Counted, ..failure });
            }
        }
    }

    /// Records what it means that `failure` did not repeat, and drops the trials that this puts in
    /// doubt. Where copies collide, a pass among them may have passed by doing less.
    fn note_that_it_passed_alone(&mut self, failure: &JudgedTrial) {
        let Counted { probes, anomalies, .. } = &mut self.counted;
        match (failure.was_alone, failure.difference()) {
            (true, Some(_)) => anomalies.traffic_flukes += 1,
            (true, None) => anomalies.flukes += 1,
            _ if failure.evidence.counts.driver_refusals > 0 => {
                anomalies.copies_filled_the_card = true;
            }
            (false, Some(_)) => {
                anomalies.copies_changed_the_traffic = true;
                anomalies.traffic_flukes += 1;
                probes.retain(|probe| probe.trial.was_alone || probe.standing == Standing::Counted);
            }
            (false, None) => {
                anomalies.copies_collided = true;
                let is_sure = |it: &Probe| it.standing == Standing::Counted && !it.has_passed();
                probes.retain(|probe| probe.trial.was_alone || is_sure(probe));
            }
        }
    }

    /// Whether some trial's verdict rests on too few controls. A search adds two signs of its own
    /// that traffic varies by itself: a difference that did not repeat, and a finished search in
    /// which only one cap showed a difference.
    fn lacks_controls(&self) -> bool {
        let Counted { probes, anomalies, search, .. } = &self.counted;
        let differing = probes.iter().filter(|probe| probe.trial.difference().is_some());
        let caps = differing.map(Probe::cap).unique().count();
        let is_thin = caps == 1 && matches!(search.next(1), Next::Found(_));
        let trials = probes.iter().map(|probe| (probe.cap(), &probe.trial.evidence));
        self.standard().lacks_controls_for(trials, anomalies.traffic_flukes + usize::from(is_thin))
    }

    /// Whether it takes another control to tell if the work varies. A program that reads the free
    /// size asks for other blocks under a cap, so its passes say that only if it did as predicted.
    fn may_vary(&self) -> bool {
        let Counted { controls, search, .. } = &self.counted;
        let is_as_predicted = matches!(search.next(1), Next::Found(answer)
            if answer.predicted.as_ref().is_some_and(|it| it.has_held));
        let passes = self.counted.passes().map(|probe| &probe.trial.evidence);
        let passes = passes.filter(|pass| is_as_predicted || !pass.counts.read_free_size);
        self.goal == Goal::Minimum && variation::wants_a_control(controls, passes)
    }

    /// The position of the highest failure with no known cause that would raise a varying need.
    fn unsure_failure_above_the_samples(&self) -> Option<usize> {
        let Counted { search, probes, .. } = &self.counted;
        let windows = search.windows();
        let is_in_a_window = |it: &Probe| windows.iter().any(|window| window.contains(it.cap()));
        let changes_nothing = |probe: &Probe| {
            // A failure in a window leaves the need under it open.
            let is_as_high = |it: &Probe| {
                let is_comparable = is_in_a_window(probe) || !is_in_a_window(it);
                it.standing == Standing::Counted && it.cap() >= probe.cap() && is_comparable
            };
            search.can_ignore_failure_at(probe.cap()) || self.counted.failures().any(is_as_high)
        };
        let all = probes.iter().enumerate();
        let unsure = all.filter(|(_, it)| it.standing != Standing::Counted && !changes_nothing(it));
        unsure.max_by_key(|(_, probe)| probe.cap()).map(|(position, _)| position)
    }

    /// The position of the highest failure that is held back and could change the answer. Once that
    /// is known to fail, the lower ones cannot.
    fn next_held_back(&mut self) -> Option<usize> {
        loop {
            let all = self.counted.probes.iter().enumerate();
            let held = all.filter(|(_, probe)| probe.standing == Standing::HeldBack);
            let (position, &Probe { attempt, .. }) = held.max_by_key(|(_, probe)| probe.cap())?;
            match attempt.reason {
                Reason::Confirm | Reason::Predicted => return Some(position),
                _ if !self.counted.search.can_ignore_failure_at(attempt.cap) => {
                    return Some(position);
                }
                // Otherwise the search would ask for that cap again.
                Reason::Below | Reason::Thorough => {
                    self.counted.probes[position].standing = Standing::Provisional;
                }
                _ => drop(self.counted.probes.remove(position)),
            }
            self.rebuild();
        }
    }

    /// The position of a provisional failure that the answer rests on, or that the search would repeat.
    fn provisional_to_recheck(&self) -> Option<usize> {
        let Counted { search, probes, .. } = &self.counted;
        let under = |cap| self.counted.failure_under(cap).map(Probe::cap);
        let caps: Vec<_> = match search.next(1) {
            Next::NothingPasses => under(Mib::MAX).into_iter().collect(),
            Next::Samples(_) => Vec::new(),
            Next::Round(round) => {
                let repeats = round.iter().filter(|attempt| attempt.reason == Reason::Confirm);
                repeats.map(|attempt| attempt.cap).collect()
            }
            Next::Found(answer) => {
                let tops = answer.windows.iter().map(|window| window.to + 1);
                tops.chain([answer.minimum, answer.safe]).filter_map(under).collect()
            }
        };
        let is_sure = |cap| {
            self.counted.failures().any(|it| it.cap() == cap && it.standing == Standing::Counted)
        };
        probes.iter().rposition(|probe| {
            probe.standing == Standing::Provisional
                && caps.contains(&probe.cap())
                && !is_sure(probe.cap())
        })
    }

    /// Builds the search afresh from all the trials. A new control can show that the first one was
    /// special, or change whether a trial did the whole job. Such a trial is dropped, so that its
    /// cap runs again.
    fn rebuild(&mut self) {
        let (method, standard) = (self.method(), self.standard());
        let Counted { search, controls, probes, .. } = &mut self.counted;
        probes.retain_mut(|Probe { trial, .. }| {
            let (outcome, flaw) = standard.judge(&trial.evidence);
            if !flaw.iter().chain(&trial.flaw).any(Flaw::is_partial_job) {
                return true;
            }
            trial.flaw = flaw;
            outcome == trial.outcome
        });

        let is_own = self.goal == Goal::Minimum;
        let (work_varies, usual) =
            (is_own && variation::work_varies(controls), controls::usual(controls));
        let first_run = controls::first_run(controls).filter(|_| is_own);
        let first_run = first_run.map_or(0, |run| bounds::peak_as_cap(&run.usages[0], method));
        let start =
            if let Goal::Verify(mib) = self.goal { Start::Guess(mib) } else { Start::Peak(0) };
        let counted =
            usual.len() + probes.iter().filter(|it| it.standing != Standing::HeldBack).count();
        let most_trials = self.settings.most_trials.saturating_sub(self.runs - counted);
        *search =
            Search::new(Settings { first_run, work_varies, most_trials, ..self.settings }, start);
        // The recording of a first run says nothing of later ones.
        if let Some(prediction) =
            controls[0].predicted.as_ref().filter(|_| is_own && first_run == 0)
        {
            search.expect(prediction);
        }
        usual.iter().for_each(|run| search.observe_control(bounds::of_control(run, method)));

        let passing: BTreeSet<_> =
            probes.iter().filter(|it| it.has_passed()).map(Probe::cap).collect();
        for probe in probes {
            // A cap that has passed too calls for a recheck at once.
            if probe.standing == Standing::Provisional && passing.contains(&probe.cap()) {
                (probe.standing, probe.attempt.reason) = (Standing::HeldBack, Reason::Confirm);
            }
            let (attempt, passed) = (probe.attempt, probe.has_passed());
            let JudgedTrial { was_alone, bounds, ref evidence, .. } = probe.trial;
            let peak = evidence.usages.first().map_or(0, |it| bounds::peak_as_cap(it, method));
            if probe.standing != Standing::HeldBack {
                search.observe(Observation { attempt, passed, was_alone, peak, bounds });
            }
            if let Some(prediction) = evidence.predicted.as_ref().filter(|_| passed) {
                search.correct(attempt.cap, prediction);
            }
        }
    }
}
