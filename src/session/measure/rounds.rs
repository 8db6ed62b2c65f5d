//! Drives one search: asks it for caps, runs them in rounds, and rechecks odd failures.

use super::controls::require_usable_control;
use super::{partial, replayed, speed};
use crate::io::exit::Status;
use crate::io::words::counted;
use crate::judge::{Counted, Goal, JudgedTrial, Outcome, Purpose, Recheck, SearchState, controls};
use crate::recording::Recorded;
use crate::scenario::Options;
use crate::search::{Answer, Attempt, Next};
use crate::session::beyond;
use crate::session::executor::{
    Concurrency, Constraint, Executor, Stage, TrialSpec, UpperBound, highest_control,
    quickest_control,
};
use anyhow::Result;
use itertools::Itertools;

/// Runs a search to its end, with the controls that are still missing. There is no answer if no cap
/// passes. With no `concurrency`, trials run one at a time.
pub fn run_search<'a>(
    executor: &mut Executor<'a>,
    stage: Stage,
    concurrency: Option<Concurrency<'a>>,
    mut state: SearchState<'a>,
) -> Result<(Option<Answer>, Counted)> {
    state.add_uncounted(executor.uncounted_earlier_trials(stage));
    let earlier = executor.begin(stage)?;
    let mut rounds = Rounds { executor, concurrency, state, replayed_controls: 1 };
    earlier.into_iter().for_each(|trial| rounds.add(trial));
    while rounds.run_next()? {}
    let counted = rounds.state.into_counted();
    let answer = if let Next::Found(answer) = counted.search.next(1) { Some(answer) } else { None };
    Ok((answer, counted))
}

/// A search that is under way.
struct Rounds<'a, 'b> {
    executor: &'b mut Executor<'a>,
    concurrency: Option<Concurrency<'a>>,
    state: SearchState<'a>,
    /// How many of the controls have been replayed. Those after the first are, once they are samples.
    replayed_controls: usize,
}

impl Rounds<'_, '_> {
    /// Runs any rechecks, and then one round. `false` if there was nothing left to run.
    fn run_next(&mut self) -> Result<bool> {
        self.recheck_failures()?;
        let (options, state) = (self.executor.options(), &self.state);
        let of_size = |copies| next_round(options, state, copies);
        let round = match &self.concurrency {
            Some(concurrency) => self.executor.largest_round(concurrency, of_size)?,
            None => of_size(1),
        };
        if round.is_empty() {
            let Some(spec) = self.follow_up() else {
                return Ok(false);
            };
            self.run_alone(spec)?;
            return Ok(true);
        }
        let Counted { search, controls, .. } = state.counted();
        let mut forecast = search.forecast();
        let missing = missing_controls(options, state) as u64;
        forecast.trials_left += missing;
        forecast.if_mispredicted.iter_mut().for_each(|trials| *trials += missing);
        self.executor.show_forecast(forecast, &round, quickest_control(controls));
        match &round[..] {
            [only] => self.run_alone(only.clone())?,
            _ => self.run_together(&round)?,
        }
        Ok(true)
    }

    /// A trial that a finished search still needs, to explain its answer or to time it.
    fn follow_up(&self) -> Option<TrialSpec> {
        let (options, counted) = (self.executor.options(), self.state.counted());
        let (Goal::Minimum, Next::Found(answer)) = (self.state.goal(), counted.search.next(1))
        else {
            return None;
        };
        if answer.variation.is_some() {
            return None;
        }
        let pass = counted.pass_at(answer.minimum)?;
        let peaks = counted.passes().map(|probe| probe.trial.evidence.fullest().peak);
        let follows_free_size = pass.counts.read_free_size && peaks.unique().count() > 2;
        match controls::may_be_a_first_run(&counted.controls, pass, follows_free_size) {
            true => Some(TrialSpec::control(options, Purpose::Control)),
            // Where host memory stands in, times mean nothing.
            false if self.executor.offer().larger_card().is_some() => {
                partial::next_look_below(options, counted, &answer)
            }
            false => partial::next_look_below(options, counted, &answer)
                .or_else(|| speed::next_timing(options, counted, &answer))
                .or_else(|| speed::next_row(options, counted, &answer)),
        }
    }

    /// Runs one trial. Fails on a control that does not pass, and on a card that keeps running out.
    fn run_alone(&mut self, spec: TrialSpec) -> Result<()> {
        let trial = match (spec.purpose.cap(), self.state.goal()) {
            (None, Goal::Minimum) => self.run_control(spec)?,
            _ => self.executor.run_alone(spec)?,
        };
        // Among so many samples one may crash, so that gets a fresh control first.
        let may_be_a_fluke =
            matches!(trial.purpose, Purpose::Sample) && trial.outcome == Outcome::Error;
        if trial.purpose.cap().is_none() && !may_be_a_fluke {
            let earlier = counted(self.state.counted().controls.len() as u64, "run");
            require_usable_control(&trial, self.executor).map_err(|it| match it.status() {
                status @ Status::WorkloadFailed => {
                    status.because(it.reason().after(format!("after {earlier} that passed, ")))
                }
                _ => it,
            })?;
        }
        self.add(trial);
        Ok(())
    }

    /// Runs a control, with host memory behind the card if it runs out. The search then has that too.
    fn run_control(&mut self, spec: TrialSpec) -> Result<JudgedTrial> {
        let before = self.executor.offer();
        let control = beyond::run_control(self.executor, spec)?;
        if self.executor.offer() != before {
            let limit = self.executor.highest_cap(self.executor.card())?;
            self.state.widen(limit, self.executor.offer().outgrown());
        }
        Ok(control)
    }

    /// Takes in a trial that has ended, now or before `--resume`.
    fn add(&mut self, mut trial: JudgedTrial) {
        if trial.purpose.cap().is_some() && trial.outcome == Outcome::Pass {
            replayed::add_to(&mut trial.evidence, self.executor);
        }
        self.state.add(trial);
        self.take_stock();
    }

    /// Brings up to date what follows from the trials so far: the samples, and the upper bound.
    fn take_stock(&mut self) {
        if self.state.goal() != Goal::Minimum {
            return;
        }
        if self.state.counted().search.is_sampling() {
            let (executor, controls) = (&*self.executor, &self.state.counted().controls);
            let peak = highest_control(controls).usages[0].peak;
            let done = std::mem::replace(&mut self.replayed_controls, controls.len());
            self.concurrency = self.concurrency.take().map(|it| it.taking(peak));
            self.state.replay_controls(done, |control| replayed::add_to(control, executor));
        }
        let Counted { search, controls, .. } = self.state.counted();
        // Only then is one cap the whole answer.
        let is_the_only_cap = controls[0].usages.len() == 1
            && self.executor.options().method.abilities().caps_whole_process;
        let is_kept = is_the_only_cap && self.executor.keeps_an_upper_bound;
        let first_run = controls::first_run(controls).map_or(0, |run| run.usages[0].peak);
        self.executor.upper_bound =
            search.upper_bound().filter(|_| is_kept).map(|passed| UpperBound {
                passed,
                safe: passed.max(search.predicted_safe()).max(first_run),
                control: highest_control(controls).clone(),
            });
    }

    /// Runs several trials at once, and stops each as soon as it can no longer change the answer.
    fn run_together(&mut self, round: &[TrialSpec]) -> Result<()> {
        let (state, mut has_run_out) = (&mut self.state, false);
        let mut to_replay = Vec::new();
        let ended = self.executor.run_round(round, |trial| {
            has_run_out |= trial.shortage.is_some();
            let is_recorded = trial.evidence.recorded != Recorded::Nothing;
            if is_recorded && trial.purpose.cap().is_some() {
                to_replay.push(trial.log.clone());
            }
            state.add(trial);
            let matters = state.counted().search.matters();
            round
                .iter()
                .filter_map(|spec| spec.purpose.cap())
                .filter(|&cap| !matters(cap))
                .collect()
        });
        let executor = &*self.executor;
        self.state.replay_probes(&to_replay, |pass| replayed::add_to(pass, executor));
        self.take_stock();
        ended?;
        // The search will ask for that cap again, if it still needs it.
        if has_run_out {
            self.limit_to(round.len() / 2, Constraint::DriverRefusals);
        }
        Ok(())
    }

    /// Runs the rechecks that the judge asks for. A failure with no clear cause is blamed on its
    /// cap only if it repeats alone, while the workload still works with no cap.
    fn recheck_failures(&mut self) -> Result<()> {
        let options = self.executor.options();
        while let Some(recheck) = self.state.next_recheck()? {
            if !matches!(recheck, Recheck::Probe { needs_a_control: false, .. }) {
                self.run_alone(control(options, &self.state, Purpose::FreshControl))?;
            }
            if let Recheck::Probe { attempt, .. } = recheck {
                let controls = &self.state.counted().controls;
                self.run_alone(TrialSpec::probe(options, controls, attempt, true))?;
            }
        }
        let anomalies = &self.state.counted().anomalies;
        if anomalies.copies_collided || anomalies.copies_changed_the_traffic {
            self.limit_to(1, Constraint::Collision);
        } else if anomalies.copies_filled_the_card {
            self.limit_to(1, Constraint::DriverRefusals);
        }
        Ok(())
    }

    fn limit_to(&mut self, copies: usize, constraint: Constraint) {
        if let Some(concurrency) = &mut self.concurrency {
            concurrency.limit_to(copies, constraint);
        }
    }
}

/// The next trials, at most `copies`: missing controls, then the search's caps. Empty at the end.
fn next_round(options: &Options, state: &SearchState, copies: usize) -> Vec<TrialSpec> {
    let Counted { controls, search, .. } = state.counted();
    // A program that reads or fills the free memory would size itself to what the other trials
    // leave, so its controls run alone.
    let goes_by_what_is_free =
        controls[0].counts.read_free_size || controls[0].counts.driver_refusals > 0;
    let (missing, at_once) =
        (missing_controls(options, state), if goes_by_what_is_free { 1 } else { copies });
    let mut round = vec![control(options, state, Purpose::Control); missing.min(at_once)];
    if missing >= at_once {
        return round;
    }
    let probe = |attempt @ Attempt { cap, .. }| {
        let spec = TrialSpec::probe(options, controls, attempt, state.is_known_to_fail(cap));
        if search.wants_a_replay_at(cap) { spec.recorded(options) } else { spec }
    };
    match search.next(copies - missing) {
        Next::Round(attempts) => round.extend(attempts.into_iter().map(probe)),
        Next::Samples(count) => {
            round.extend(vec![control(options, state, Purpose::Sample); count.min(at_once)]);
        }
        Next::Found(_) | Next::NothingPasses => {}
    }
    round
}

/// A further control. It is recorded if the first could be replayed, since it may become a sample.
fn control(options: &Options, state: &SearchState, purpose: Purpose) -> TrialSpec {
    let spec = TrialSpec::control(options, purpose);
    match (&state.counted().controls[0].predicted, purpose) {
        (None, _) => spec,
        (_, Purpose::Sample) => TrialSpec { records: TrialSpec::usual_recording(options), ..spec },
        _ => spec.recorded(options),
    }
}

/// How many more controls `--repeats` asks for. Samples take their place.
fn missing_controls(options: &Options, state: &SearchState) -> usize {
    let counted = state.counted();
    let wanted = if counted.search.is_sampling() { 0 } else { options.repeats as usize };
    wanted.saturating_sub(counted.usual_controls().len())
}
