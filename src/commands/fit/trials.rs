//! Runs the trials that `next.rs` asks for, and takes in their results.

use super::answer::{BallastCheck, FitAnswer};
use super::next::Action;
use super::tried::{Tried, level_of};
use super::{varying, vllm};
use crate::cap::Method;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::judge::{CapTrials, FailedControl, JudgedTrial, Outcome, Purpose, Standard};
use crate::scenario::FitGoal;
use crate::search::Reason;
use crate::search::largest::Edge;
use crate::session::beyond;
use crate::session::executor::{Concurrency, Constraint, Executor, Stage, TrialSpec};
use crate::session::measure::{self, replayed};
use anyhow::Result;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::time::Duration;

/// The most values that are tried at once. More would only burden the card.
const MOST_VALUES_AT_ONCE: usize = 8;
/// The longest that a probe is ever expected to take. Its timeout is a multiple of what is
/// expected.
const LONGEST_EXPECTED: Duration = Duration::from_secs(360);

/// One case's search, while it runs.
struct Fitter<'a, 'b> {
    executor: &'b mut Executor<'a>,
    tried: Tried<'a>,
    /// How many probes may run at once. It is `None` until a probe has passed, and for a workload
    /// whose trials must run alone.
    concurrency: Option<Concurrency<'a>>,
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
    let tried = Tried { options, goal, room, values: BTreeMap::new() };
    let mut fitter = Fitter { executor, tried, concurrency: None };
    earlier.into_iter().try_for_each(|trial| fitter.add(trial))?;
    while let Some(step) = fitter.tried.next_step()? {
        fitter.take(step)?;
    }
    let edge = fitter.tried.with_search(|search| search.edge());
    let verification = options.verify.then(|| fitter.verify(edge)).transpose()?;
    let values = fitter.tried.values;
    let varies = varying::is_seen(&values);
    let largest = edge.pass.filter(|_| varies && !varying::gives_way(&values, room));
    let needs = largest.and_then(|value| varying::needs_of(&values[&value]));
    Ok(FitAnswer { edge, varies, needs, values, verification })
}

impl Fitter<'_, '_> {
    /// Runs the trials of `step`, as many at once as there is room for, and takes in their results.
    fn take(&mut self, step: Action) -> Result<()> {
        let values = match step {
            Action::Control(value) => return self.run_control(value),
            Action::Recheck(value) => vec![value],
            Action::Repeats(values) => values,
            Action::NewValues => Vec::new(),
        };
        let is_one_by_one = self.tried.any(CapTrials::was_partial);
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
            return self.tried.with_search(|search| search.next(most.min(MOST_VALUES_AT_ONCE)));
        };
        match self.tried.values.values().exactly_one().ok().and_then(level_of) {
            Some(need) => {
                vec![vllm::second_value(
                    server,
                    self.tried.goal,
                    self.tried.room.saturating_sub(need),
                )]
            }
            None => {
                self.tried.with_search(|search| search.next(most.min(vllm::MOST_VALUES_AT_ONCE)))
            }
        }
    }

    fn run_control(&mut self, value: u64) -> Result<()> {
        self.show(format!("running {value} with no cap"), 1);
        let spec = TrialSpec {
            value: Some(value),
            ..TrialSpec::control(self.tried.options, Purpose::Comparison)
        };
        let failure = match beyond::run_control(self.executor, self.recorded_if_of_use(spec)) {
            Ok(control) => return self.add(control),
            Err(error) => error.downcast::<Failure>()?,
        };
        if failure.status() != Status::CardBusy {
            return Err(failure.into());
        }
        self.tried.trials_of(value).failed_controls.push(FailedControl { trial: None, failure });
        Ok(())
    }

    fn show(&self, activity: String, trials: usize) {
        let (Edge { pass, failure }, left) =
            self.tried.with_search(|it| (it.edge(), it.trials_left()));
        let (name, range) = (&self.tried.goal.parameter, self.tried.goal.range);
        let (from, to) = (pass.unwrap_or(range.low), failure.unwrap_or(range.high));
        self.executor
            .show_activity(format!("{name} {from} to {to}, {activity}"), left + trials as u64);
    }

    /// A run of `value` under the cap.
    fn probe(&self, value: u64) -> TrialSpec {
        let controls = self.tried.values.get(&value).map_or(&[][..], |trials| &trials.controls);
        let spec = match controls {
            [] => {
                TrialSpec::at_limit(self.tried.options, self.tried.room, self.expected_time(value))
            }
            _ => TrialSpec::probe(
                self.tried.options,
                controls,
                Reason::Confirm.at(self.tried.room),
                false,
            ),
        };
        let (standard, sizes_rounds) = (
            Standard::for_a_value(self.tried.options, controls),
            !self.tried.any(CapTrials::has_passed),
        );
        self.recorded_if_of_use(TrialSpec { value: Some(value), standard, sizes_rounds, ..spec })
    }

    /// Has `spec`'s run recorded, to learn its need. That gains nothing for a program with no replay.
    fn recorded_if_of_use(&self, spec: TrialSpec) -> TrialSpec {
        let mut passes = self.tried.values.values().flat_map(CapTrials::passes);
        let has_replays = passes.next().is_none_or(|pass| pass.evidence.predicted.is_some());
        if has_replays { spec.recorded(self.tried.options) } else { spec }
    }

    /// How long `value` takes, if time grows in step with it from the highest pass.
    fn expected_time(&self, value: u64) -> Option<Duration> {
        let mut passes = self.tried.values.iter().rev();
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
            (Some(cap), _) if cap != self.tried.room => {}
            (_, Some(_)) => self.run_alone_from_now(Constraint::DriverRefusals),
            (_, None) => self.add_probe(value, trial)?,
        }
        Ok(())
    }

    fn add_control(&mut self, value: u64, mut trial: JudgedTrial) {
        replayed::add_to(&mut trial.evidence, self.executor);
        let verdict = measure::require_usable_control(&trial, self.executor)
            .and_then(|()| measure::require_figures(&trial, self.executor));
        let trials = self.tried.trials_of(value);
        match verdict {
            Ok(()) => trials.add_control(trial.evidence),
            Err(failure) => {
                trials.failed_controls.push(FailedControl { trial: Some(trial), failure })
            }
        }
    }

    fn add_probe(&mut self, value: u64, mut probe: JudgedTrial) -> Result<()> {
        replayed::add_to(&mut probe.evidence, self.executor);
        if probe.outcome == Outcome::Pass && !self.tried.any(CapTrials::has_passed) {
            let (executor, first) = (&*self.executor, &probe.evidence);
            measure::reject_unworkable_options(executor, first)?;
            let concurrency = Concurrency::new(executor.card(), executor.prepared(), first);
            self.concurrency = concurrency.map(|it| it.taking(self.tried.room));
        }
        let trials = self.tried.trials_of(value);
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
        if self.executor.highest_cap(self.executor.card())? < self.tried.room {
            return Ok(BallastCheck::NoRoom);
        }
        for value in pass.into_iter().chain(failure) {
            let is_it = |it: &&JudgedTrial| {
                (it.value, it.purpose.cap()) == (Some(value), Some(self.tried.room))
            };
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
