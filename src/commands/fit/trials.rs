//! Runs one case's trials, until the largest value has surely passed and the next has surely failed.
//!
//! The search takes each probe (a run under the cap) at face value. Only the largest pass and the
//! next failure are looked into, with controls and second tries, unless a probe has been seen to
//! mislead. The next step depends only on the trials so far, so a resumed run goes on from the same
//! point.

use super::answer::{BallastCheck, FitAnswer};
use super::{varying, vllm};
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::judge::{
    CapTrials, FailedControl, JudgedTrial, NextRun, Outcome, Purpose, Question, Standard,
    median_figures, values_in_doubt,
};
use crate::ledger::{MIB, PAGE};
use crate::scenario::{FitGoal, Options};
use crate::search::Reason;
use crate::search::largest::{Edge, Largest, LevelLimit, Sighting};
use crate::session::beyond;
use crate::session::executor::{Concurrency, Constraint, Executor, Stage, TrialSpec};
use crate::session::measure::{self, replayed};
use anyhow::Result;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::time::Duration;

/// The most values that are tried at once. More would only burden the card.
const MOST_VALUES_AT_ONCE: usize = 8;
/// So many passes with no failure are a sign of a program that does less to fit.
const SUSPICIOUS_PASSES: usize = 5;
/// The share of a bound by which a program's own figure is taken to vary.
const FIGURE_NOISE: f64 = 0.02;
/// The longest that a probe is ever expected to take. Its timeout is a multiple of what is
/// expected.
const LONGEST_EXPECTED: Duration = Duration::from_secs(360);

/// One case's search, while it runs.
struct Fitter<'a, 'b> {
    executor: &'b mut Executor<'a>,
    options: &'a Options,
    goal: &'a FitGoal,
    /// The cap of every probe.
    room: Mib,
    values: BTreeMap<u64, CapTrials<'a>>,
    /// How many probes may run at once. It is `None` until a probe has passed, and for a workload
    /// whose trials must run alone.
    concurrency: Option<Concurrency<'a>>,
}

/// A `--require` that holds a figure to a fixed number.
struct FigureBound<'a> {
    name: &'a str,
    bound: f64,
    /// The factor, 1 or -1, that turns the bound into an upper one, as the search needs.
    sign: f64,
}

impl FigureBound<'_> {
    fn limit(&self) -> LevelLimit {
        LevelLimit { level: self.sign * self.bound, precision: FIGURE_NOISE * self.bound.abs() }
    }
}

/// What to run next.
enum Action {
    Control(u64),
    /// A probe with nothing beside it.
    Recheck(u64),
    /// As many of these probes as there is room for.
    Repeats(Vec<u64>),
    NewValues,
}

/// Finds the largest value of `goal` that fits `room`.
pub fn search<'a>(
    executor: &mut Executor<'a>,
    goal: &'a FitGoal,
    room: Mib,
) -> Result<FitAnswer<'a>> {
    let (options, earlier) = (executor.options(), executor.begin(Stage::Fit)?);
    if !beyond::offer_if_there_is_room(executor, room)? {
        let cause = format!("the card and the host together have no room for {room} MiB just now");
        anyhow::bail!(Status::CardBusy.because(cause));
    }
    let values = BTreeMap::new();
    let mut fitter = Fitter { executor, options, goal, room, values, concurrency: None };
    earlier.into_iter().try_for_each(|trial| fitter.add(trial))?;
    while let Some(step) = fitter.next_step()? {
        fitter.take(step)?;
    }
    let edge = fitter.with_search(|search| search.edge());
    let verification = options.verify.then(|| fitter.verify(edge)).transpose()?;
    let varies = varying::is_seen(&fitter.values);
    let gives_way = varying::gives_way(&fitter.values, room);
    Ok(FitAnswer { edge, varies, gives_way, values: fitter.values, verification })
}

impl<'a> Fitter<'a, '_> {
    /// Decides what to run. `None` once the answer is sure.
    fn next_step(&self) -> Result<Option<Action>, Failure> {
        let (edge, wanted) = self.with_search(|search| (search.edge(), search.next(1).pop()));
        let varies = varying::is_seen(&self.values);
        let are_close =
            edge.pass.zip(edge.failure).is_some_and(|(it, next)| varying::are_close(it, next));
        let wanted = wanted.filter(|_| !(varies && are_close));
        let is_closed = wanted.is_none();
        if let Some(value) = edge.failure.filter(|&value| self.may_only_seem_too_tight(value)) {
            return Ok(Some(Action::Control(value)));
        }
        if let Some(value) = edge.pass.filter(|_| varies) {
            let missing = varying::missing_samples(&self.values[&value], self.options, is_closed);
            if missing > 0 {
                return Ok(Some(Action::Repeats(vec![value; missing])));
            }
        }
        let is_suspicious = edge.failure.is_none()
            && self.values.len() >= SUSPICIOUS_PASSES
            && !self.any(CapTrials::has_had_a_control)
            && edge.pass.is_some_and(|value| self.values[&value].may_know_its_cap());
        let doubts_passes = is_closed || is_suspicious || self.any(CapTrials::was_partial);
        if let Some(value) = edge.pass.filter(|_| doubts_passes) {
            // A larger value that copies less may have skipped work because it found the lowest
            // value's output files. So the lowest value is then looked into too.
            let low = self.goal.range.low;
            let has_copied_less = |it: &CapTrials| it.has_copied_less_than(&self.values[&low]);
            let lowest = (is_closed && self.any(has_copied_less)).then_some(low);
            for value in lowest.into_iter().chain([value]) {
                if let Some(action) = self.ask_the_judge(value)? {
                    return Ok(Some(action));
                }
            }
        }
        if let Some(value) = edge.failure.filter(|&value| !self.is_too_tight(value)) {
            let trials = &self.values[&value];
            if trials.has_passed() {
                // This value passed, and counts as failing only because its peak fell: see
                // `values_in_doubt`.
                return Ok(Some(
                    wanted.map_or(Action::Control(value), |it| self.first_step_at(it)),
                ));
            }
            if let Some(control) = trials.broken_control().filter(|_| value == self.goal.range.low)
            {
                return Err(self.at(value, &control.failure));
            }
            // Traffic that varies by itself must not send the search the wrong way.
            let is_steady = self.any(|it| it.was_partial() && !it.lacks_controls());
            let may_mislead =
                self.any(CapTrials::was_misjudged) || (!is_steady && trials.lacks_controls());
            if (is_closed || may_mislead)
                && let Some(action) = self.ask_the_judge(value)?
            {
                return Ok(Some(action));
            }
        }
        Ok(match wanted {
            Some(value) => Some(self.first_step_at(value)),
            None => {
                let repeats = self.missing_repeats(edge);
                if repeats.is_empty() { None } else { Some(Action::Repeats(repeats)) }
            }
        })
    }

    /// What must run before the verdict on `value` is sure.
    fn ask_the_judge(&self, value: u64) -> Result<Option<Action>, Failure> {
        let step = self.values[&value].next_step().map_err(|failure| self.at(value, &failure))?;
        Ok(step.map(|step| match step {
            NextRun::Control => Action::Control(value),
            NextRun::Recheck => Action::Recheck(value),
        }))
    }

    /// The first step for a value that the search wants. It is a control if the value already has a
    /// pass that was kept from the search for lack of one, or if its speed is to be compared with a
    /// control's.
    fn first_step_at(&self, value: u64) -> Action {
        let wants_a_control = match self.values.get(&value) {
            Some(trials) => !trials.has_had_a_control(),
            None => self.options.is_timed_against_a_control(),
        };
        if wants_a_control { Action::Control(value) } else { Action::NewValues }
    }

    /// The probes that `--repeats` still asks for at both ends of `edge`.
    fn missing_repeats(&self, Edge { pass, failure }: Edge) -> Vec<u64> {
        let missing =
            |value, runs| repeat_n(value, (self.options.repeats as usize).saturating_sub(runs));
        let passes = pass.map(|value| missing(value, self.values[&value].passes().count()));
        let failures = failure.map(|value| missing(value, self.values[&value].probes.len()));
        passes.into_iter().chain(failures).flatten().collect()
    }

    /// Whether `value` has only passed, but varies too much for the room that it leaves.
    fn is_too_tight(&self, value: u64) -> bool {
        varying::is_seen(&self.values) && varying::is_too_tight(&self.values, value, self.room)
    }

    /// Whether it takes a control to tell if `value` is too tight, or only fills the room that it finds.
    fn may_only_seem_too_tight(&self, value: u64) -> bool {
        let trials = &self.values[&value];
        self.is_too_tight(value)
            && varying::may_have_given_way(trials)
            && !trials.has_had_a_control()
            && !varying::gives_way(&self.values, self.room)
    }

    fn trials_of(&mut self, value: u64) -> &mut CapTrials<'a> {
        self.values.entry(value).or_insert_with(|| CapTrials::new(self.options, Question::Value))
    }

    fn any(&self, test: impl Fn(&CapTrials<'a>) -> bool) -> bool {
        self.values.values().any(test)
    }

    /// Puts the `value` that `failure` came from at the start of its message.
    fn at(&self, value: u64, failure: &Failure) -> Failure {
        let start = format!("with {}={value}, ", self.goal.parameter);
        failure.status().because(failure.reason().after(start))
    }

    /// Builds the search afresh from the trials so far, and passes it to `read`. The search aims at
    /// these limits: the cap, and each `--require` with a fixed number.
    fn with_search<T>(&self, read: impl FnOnce(Largest) -> T) -> T {
        let page = PAGE / MIB;
        // The limit lies halfway between the highest level that is granted and the lowest that is
        // refused.
        let memory =
            LevelLimit { level: (self.room / page * page + 1) as f64, precision: page as f64 };
        let required = self.options.require.iter();
        let bounds = required
            .filter_map(|requirement| {
                let (bound, sign) = requirement.fixed_bound()?;
                Some(FigureBound { name: &requirement.name, bound, sign })
            })
            .collect_vec();
        let limits =
            [memory].into_iter().chain(bounds.iter().map(FigureBound::limit)).collect_vec();

        // Once the program is known to adapt, a pass that may have done so shows nothing yet.
        let adapts = self.any(CapTrials::was_partial);
        let is_open = |it: &CapTrials| {
            adapts && it.has_passed() && it.may_know_its_cap() && !it.has_had_a_control()
        };
        // A lucky run takes less than one of a smaller value did.
        let fallen = if varying::is_seen(&self.values) {
            Default::default()
        } else {
            values_in_doubt(&self.values, self.goal.range.step)
        };
        let known = (self.values.iter())
            .filter(|(value, it)| fallen.contains(value) || !(it.probes.is_empty() || is_open(it)));
        let sighting = |(&value, trials): (&u64, &CapTrials)| {
            if fallen.contains(&value) {
                return Sighting { value, passed: false, levels: vec![None; limits.len()] };
            }
            let figures = median_figures(trials.probes.iter().map(|probe| &probe.evidence));
            let figures = bounds.iter().map(|it| Some(it.sign * figures.get(it.name)?));
            let levels =
                [level_of(trials).map(|mib| mib as f64)].into_iter().chain(figures).collect();
            Sighting { value, passed: trials.has_passed() && !self.is_too_tight(value), levels }
        };
        read(Largest {
            range: self.goal.range,
            limits: &limits,
            seen: &known.map(sighting).collect_vec(),
        })
    }

    /// Runs the trials of `step`, as many at once as there is room for, and takes in their results.
    fn take(&mut self, step: Action) -> Result<()> {
        let values = match step {
            Action::Control(value) => return self.run_control(value),
            Action::Recheck(value) => vec![value],
            Action::Repeats(values) => values,
            Action::NewValues => Vec::new(),
        };
        let is_one_by_one = self.any(CapTrials::was_partial);
        let choose = |most: usize| match values.is_empty() {
            true => self.new_values(most),
            false => values.iter().copied().take(most).collect(),
        };
        let round = |most| choose(most).into_iter().map(|value| self.probe(value)).collect_vec();
        let rounds = (1..=MOST_VALUES_AT_ONCE.max(values.len())).map(round).collect_vec();
        let round = match self.concurrency.as_ref().filter(|_| !is_one_by_one) {
            Some(concurrency) => (self.executor)
                .largest_round(concurrency, |most| rounds[most.min(rounds.len()) - 1].clone())?,
            None => rounds[0].clone(),
        };
        let list = round.iter().filter_map(|spec| spec.value).unique().join(", ");
        self.show(format!("trying {list}"), round.len());
        if let [only] = &round[..] {
            let trial = self.executor.run_alone(only.clone())?;
            return self.add(trial);
        }
        let mut ended = Vec::new();
        self.executor.run_round(&round, |trial| {
            ended.push(trial);
            Vec::new()
        })?;
        ended.into_iter().try_for_each(|trial| self.add(trial))
    }

    /// Up to `most` values that have not been tried, the most useful first.
    fn new_values(&self, most: usize) -> Vec<u64> {
        let Some(server) = &self.executor.prepared().program.vllm else {
            return self.with_search(|search| search.next(most.min(MOST_VALUES_AT_ONCE)));
        };
        match self.values.values().exactly_one().ok().and_then(level_of) {
            Some(need) => {
                vec![vllm::second_value(server, self.goal, self.room.saturating_sub(need))]
            }
            None => self.with_search(|search| search.next(most.min(vllm::MOST_VALUES_AT_ONCE))),
        }
    }

    fn run_control(&mut self, value: u64) -> Result<()> {
        self.show(format!("running {value} with no cap"), 1);
        let spec = TrialSpec {
            value: Some(value),
            ..TrialSpec::control(self.options, Purpose::Comparison)
        };
        let failure = match beyond::run_control(self.executor, self.recorded_if_of_use(spec)) {
            Ok(control) => return self.add(control),
            Err(error) => error.downcast::<Failure>()?,
        };
        if failure.status() != Status::CardBusy {
            return Err(failure.into());
        }
        self.trials_of(value).failed_controls.push(FailedControl { trial: None, failure });
        Ok(())
    }

    fn show(&self, activity: String, trials: usize) {
        let (Edge { pass, failure }, left) = self.with_search(|it| (it.edge(), it.trials_left()));
        let (name, range) = (&self.goal.parameter, self.goal.range);
        let (from, to) = (pass.unwrap_or(range.low), failure.unwrap_or(range.high));
        self.executor
            .show_activity(format!("{name} {from} to {to}, {activity}"), left + trials as u64);
    }

    /// A run of `value` under the cap.
    fn probe(&self, value: u64) -> TrialSpec {
        let controls = self.values.get(&value).map_or(&[][..], |trials| &trials.controls);
        let spec = match controls {
            [] => TrialSpec::at_limit(self.options, self.room, self.expected_time(value)),
            _ => TrialSpec::probe(self.options, controls, Reason::Confirm.at(self.room), false),
        };
        let (standard, sizes_rounds) =
            (Standard::for_a_value(self.options, controls), !self.any(CapTrials::has_passed));
        self.recorded_if_of_use(TrialSpec { value: Some(value), standard, sizes_rounds, ..spec })
    }

    /// Has `spec`'s run recorded, to learn its need. That gains nothing for a program with no replay.
    fn recorded_if_of_use(&self, spec: TrialSpec) -> TrialSpec {
        let mut passes = self.values.values().flat_map(CapTrials::passes);
        let has_replays = passes.next().is_none_or(|pass| pass.evidence.predicted.is_some());
        if has_replays { spec.recorded(self.options) } else { spec }
    }

    /// How long `value` takes, if time grows in step with it from the highest pass.
    fn expected_time(&self, value: u64) -> Option<Duration> {
        let mut passes = self.values.iter().rev();
        let (&known, pass) = passes.find_map(|(value, it)| Some((value, it.passes().next()?)))?;
        let (time, factor) = (pass.evidence.wall, (value as f64 / known.max(1) as f64).max(1.0));
        Some(time.mul_f64(factor).min(LONGEST_EXPECTED).max(time))
    }

    /// Takes in a trial that has ended, now or before `--resume`.
    fn add(&mut self, mut trial: JudgedTrial) -> Result<()> {
        let Some(value) = trial.value else {
            return Ok(());
        };
        if self.executor.card().is_none() {
            self.executor.aim_at(trial.evidence.usages.first().and_then(|usage| usage.gpu_index));
        }
        match (trial.purpose.cap(), trial.shortage.take()) {
            (None, _) => self.add_control(value, trial),
            // This trial is from before `--resume`, with another `--margin`.
            (Some(cap), _) if cap != self.room => {}
            (_, Some(_)) => self.run_alone_from_now(Constraint::DriverRefusals),
            (_, None) => self.add_probe(value, trial)?,
        }
        Ok(())
    }

    fn add_control(&mut self, value: u64, mut trial: JudgedTrial) {
        replayed::add_to(&mut trial.evidence, self.executor);
        let verdict = measure::require_usable_control(&trial, self.executor)
            .and_then(|()| measure::require_figures(&trial, self.executor));
        let trials = self.trials_of(value);
        match verdict {
            Ok(()) => trials.add_control(trial.evidence),
            Err(failure) => {
                trials.failed_controls.push(FailedControl { trial: Some(trial), failure })
            }
        }
    }

    fn add_probe(&mut self, value: u64, mut probe: JudgedTrial) -> Result<()> {
        replayed::add_to(&mut probe.evidence, self.executor);
        if probe.outcome == Outcome::Pass && !self.any(CapTrials::has_passed) {
            let (executor, first) = (&*self.executor, &probe.evidence);
            measure::reject_unworkable_options(executor, first)?;
            let concurrency = Concurrency::new(executor.card(), executor.prepared(), first);
            self.concurrency = concurrency.map(|it| it.taking(self.room));
        }
        let trials = self.trials_of(value);
        trials.add_probe(probe);
        if trials.has_passed() && trials.failures().any(|failure| !failure.was_alone) {
            self.run_alone_from_now(Constraint::Collision);
        }
        Ok(())
    }

    fn run_alone_from_now(&mut self, constraint: Constraint) {
        self.concurrency.iter_mut().for_each(|concurrency| concurrency.limit_to(1, constraint));
    }

    /// Runs both ends of `edge` again, with the rest of the card really held.
    fn verify(&mut self, Edge { pass, failure }: Edge) -> Result<BallastCheck> {
        let earlier = self.executor.begin(Stage::Verify)?;
        self.executor.use_method(Method::GROUND_TRUTH);
        if self.executor.highest_cap(self.executor.card())? < self.room {
            return Ok(BallastCheck::NoRoom);
        }
        for value in pass.into_iter().chain(failure) {
            let is_it =
                |it: &&JudgedTrial| (it.value, it.purpose.cap()) == (Some(value), Some(self.room));
            self.show(format!("trying {value} under ballast"), 1);
            let outcome = match earlier.iter().find(is_it) {
                Some(trial) => trial.outcome,
                None => self.executor.run_alone(self.probe(value))?.outcome,
            };
            let has_passed = outcome == Outcome::Pass;
            if has_passed != (Some(value) == pass) {
                return Ok(BallastCheck::Differs { value, has_passed });
            }
        }
        Ok(BallastCheck::Agrees)
    }
}

/// Estimates the memory that a value needs, from its trials. A value that failed may need more.
fn level_of(trials: &CapTrials) -> Option<Mib> {
    let need = |probe: &JudgedTrial| {
        let usages = probe.evidence.usages.iter();
        usages.map(|usage| usage.levels.last_denied.unwrap_or(0).max(usage.peak)).max()
    };
    match trials.has_passed() {
        true => varying::level_of(trials),
        false if trials.was_partial() => trials.controls.iter().map(|it| it.fullest().peak).min(),
        false => trials.failures().filter_map(need).max(),
    }
}
