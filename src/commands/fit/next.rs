//! Decides what to run next, until the largest value has surely passed and the next has surely failed.
//!
//! The search takes each probe (a run under the cap) at face value. Only the largest pass and the
//! next failure are looked into, with controls and second tries, unless a probe has been seen to
//! mislead. The next step depends only on the trials so far, so a resumed run goes on from the same
//! point.

use super::tried::Tried;
use super::varying;
use crate::io::exit::Failure;
use crate::judge::{CapTrials, NextRun};
use crate::search::largest::Edge;
use std::iter::repeat_n;

/// So many passes with no failure are a sign of a program that does less to fit.
const SUSPICIOUS_PASSES: usize = 5;

/// What to run next.
pub enum Action {
    Control(u64),
    /// A probe with nothing beside it.
    Recheck(u64),
    /// As many of these probes as there is room for.
    Repeats(Vec<u64>),
    NewValues,
}

impl Tried<'_> {
    /// Decides what to run. `None` once the answer is sure.
    pub fn next_step(&self) -> Result<Option<Action>, Failure> {
        let (edge, wanted) = self.with_search(|search| (search.edge(), search.next(1).pop()));
        let varies = varying::is_seen(&self.values);
        let are_close =
            edge.pass.zip(edge.failure).is_some_and(|(it, next)| varying::are_close(it, next));
        let wanted = wanted.filter(|_| !(varies && are_close));
        let is_closed = wanted.is_none();
        let too_tight = (edge.failure)
            .filter(|&value| varies && varying::is_too_tight(&self.values, value, self.room));
        if let Some(value) = too_tight.filter(|&value| self.may_only_seem_too_tight(value)) {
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
        if let Some(value) = edge.failure.filter(|_| too_tight.is_none()) {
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

    /// Whether it takes a control to tell if `value` is too tight, or only fills the room that it finds.
    fn may_only_seem_too_tight(&self, value: u64) -> bool {
        let trials = &self.values[&value];
        varying::may_have_given_way(trials)
            && !trials.has_had_a_control()
            && !varying::gives_way(&self.values, self.room)
    }

    /// Puts the `value` that `failure` came from at the start of its message.
    fn at(&self, value: u64, failure: &Failure) -> Failure {
        let start = format!("with {}={value}, ", self.goal.parameter);
        failure.status().because(failure.reason().after(start))
    }
}
