//! Drives one search: asks it for caps, runs them in rounds, and rechecks odd failures.

use super::controls::require_usable_control;
use super::{partial, speed};
use crate::judge::{Counted, Goal, Purpose, Recheck, SearchState, controls};
use crate::scenario::Options;
use crate::search::{Answer, Next};
use crate::session::executor::{
    Concurrency, Constraint, Executor, Stage, TrialSpec, quickest_control,
};
use crate::trial::Evidence;
use anyhow::Result;

/// Runs a search to its end, with the controls that are still missing. There is no answer if no cap
/// passes. With no `concurrency`, trials run one at a time.
pub fn run_search<'a>(
    executor: &mut Executor<'a>,
    stage: Stage,
    concurrency: Option<Concurrency<'a>>,
    mut state: SearchState<'a>,
) -> Result<(Option<Answer>, Counted)> {
    executor.begin(stage)?.into_iter().for_each(|earlier| state.add(earlier));
    let mut rounds = Rounds { executor, concurrency, state, has_begun: false };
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
    /// Whether any round has run yet.
    has_begun: bool,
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
        let forecast = search.forecast();
        if !std::mem::replace(&mut self.has_begun, true) {
            let trials = forecast.trials_left + missing_controls(options, controls) as u64;
            self.executor.show_cost(trials, round.len(), quickest_control(controls));
        }
        self.executor.show_forecast(forecast, &round);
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
        match controls::may_be_a_first_run(&counted.controls, counted.pass_at(answer.minimum)?) {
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
        let trial = self.executor.run_alone(spec)?;
        if trial.purpose.cap().is_none() {
            require_usable_control(&trial, self.executor)?;
        }
        self.state.add(trial);
        Ok(())
    }

    /// Runs several trials at once, and stops each as soon as it can no longer change the answer.
    fn run_together(&mut self, round: &[TrialSpec]) -> Result<()> {
        let (state, mut has_run_out) = (&mut self.state, false);
        self.executor.run_round(round, |trial| {
            has_run_out |= trial.shortage.is_some();
            state.add(trial);
            let matters = state.counted().search.matters();
            round
                .iter()
                .filter_map(|spec| spec.purpose.cap())
                .filter(|&cap| !matters(cap))
                .collect()
        })?;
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
                self.run_alone(TrialSpec::control(options, Purpose::FreshControl))?;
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
    let missing = missing_controls(options, controls);
    let control = TrialSpec::control(options, Purpose::Control);
    // A program that reads or fills the free memory would size itself to what the other trials
    // leave, so its controls run alone.
    if missing > 0 && (controls[0].counts.read_free_size || controls[0].counts.driver_refusals > 0)
    {
        return vec![control];
    }
    let mut round = vec![control; missing.min(copies)];
    if missing < copies
        && let Next::Round(attempts) = search.next(copies - missing)
    {
        for attempt in attempts {
            round.push(TrialSpec::probe(
                options,
                controls,
                attempt,
                state.is_known_to_fail(attempt.cap),
            ));
        }
    }
    round
}

/// How many more controls `--repeats` asks for.
fn missing_controls(options: &Options, controls: &[Evidence]) -> usize {
    (options.repeats as usize).saturating_sub(controls::usual(controls).len())
}
