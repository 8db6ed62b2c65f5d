//! Puts a round's trials together, once some cap above every failure is taken or predicted to pass.

use super::bracket::{Bracket, MOST_SPARES};
use super::map::{CapMap, Trust};
use super::provisional::ProvisionalAnswer;
use super::{Attempt, Reason, Search};
use crate::io::size::Mib;
use itertools::Itertools;
use std::iter::repeat_n;

/// Idle jobs also test the predicted windows under the highest, if there are at most so many.
const SPARE_WINDOWS: usize = 2;

/// A cap at one end of a closed bracket. It must really be run, even if a span covers it.
struct BracketEnd {
    cap: Mib,
    should_pass: bool,
}

/// A cap that must be run again before the answer stands, and how many more times.
struct RunsOwed {
    cap: Mib,
    runs: usize,
}

impl Search {
    /// The trials that would finish the search if the prediction is right. `None` once its ends
    /// have all been run, or one run has contradicted it.
    pub(super) fn predicted_round(&self, map: &CapMap, jobs: usize) -> Option<Vec<Attempt>> {
        let (prediction, step) = (self.held_prediction(map)?, self.settings.step);
        let is_unrun =
            |&cap: &Mib| map.tally(cap).runs() == 0 && !self.controls_stand_for(map, cap);
        let mut unrun = prediction.ends(step).filter(is_unrun).collect_vec();
        if unrun.is_empty() {
            return None;
        }
        let (minimum, safe) = (prediction.minimum, prediction.safe());
        let recommended = self.settings.recommended(safe);
        let expected =
            ProvisionalAnswer { minimum, safe, recommended, windows: vec![], doubtful: vec![] };
        let mut rest = self.closing_trials(map, &expected);
        for cap in &unrun {
            if let Some(first) = rest.iter().position(|attempt| attempt.cap == *cap) {
                rest.remove(first);
            }
        }
        if map.reads_free_size {
            // The program may want more than it takes, which a trial at the high end shows at once.
            unrun.reverse();
            // Where to probe depends on how those ends turn out.
            rest.retain(|attempt| attempt.reason == Reason::Confirm);
        } else if prediction.doubt.is_none() && !map.believed.passes_at(minimum) {
            // If the minimum fails, the cap under it need not run. If it passes, that is news.
            unrun.sort_by_key(|&cap| cap != minimum);
        }
        let mut round = unrun.into_iter().map(|cap| Reason::Predicted.at(cap)).collect_vec();
        round.extend(rest.into_iter().map(|attempt| match attempt.reason {
            Reason::Confirm => Reason::Predicted.at(attempt.cap),
            _ => attempt,
        }));

        let mut edges = self.predicted_edges(map, prediction);
        edges.retain(|&cap| !tries(&round, cap));
        if prediction.windows.len() <= SPARE_WINDOWS + 1 && round.len() + edges.len() <= jobs {
            round.extend(edges.into_iter().map(|cap| Reason::Predicted.at(cap)));
        }
        Some(round)
    }

    /// Chooses the next trials, the most useful first. Empty once the answer stands.
    pub(super) fn round(
        &self,
        map: &CapMap,
        answer: &ProvisionalAnswer,
        jobs: usize,
    ) -> Vec<Attempt> {
        match self.open_bracket(map, answer) {
            Some(bracket) => self.narrowing_round(map, bracket, answer.safe, jobs),
            None => self.closing_round(map, answer, jobs),
        }
    }

    /// The bracket under the minimum, or else that under the safe cap, if it is wider than a step.
    fn open_bracket(&self, map: &CapMap, answer: &ProvisionalAnswer) -> Option<Bracket> {
        let step = self.settings.step;
        let brackets = [answer.minimum, answer.safe].map(|high| self.bracket_under(map, high));
        brackets.into_iter().find(|bracket| bracket.high - bracket.low > step)
    }

    /// The trials that narrow `bracket`, and then the probes that will be needed anyway.
    fn narrowing_round(
        &self,
        map: &CapMap,
        bracket: Bracket,
        safe: Mib,
        jobs: usize,
    ) -> Vec<Attempt> {
        let mut round = self.narrow(map, bracket, jobs);
        round.extend(self.probes_above(map, bracket.high, safe).into_iter().filter(is_needed));
        let guess = self.guess(map, bracket);
        if guess.is_some_and(|guess| guess.high - bracket.low <= self.settings.step) {
            round.extend(self.probes_below(map, bracket.low));
        }
        round
    }

    /// The round for when both brackets are closed: the closing trials, those of `--thorough`, and
    /// spares. Once none of the first two is left, it is a run of one end by itself, or nothing.
    fn closing_round(&self, map: &CapMap, answer: &ProvisionalAnswer, jobs: usize) -> Vec<Attempt> {
        let mut round = self.closing_trials(map, answer);
        let mut thorough = self.thorough_caps(map, answer.safe, jobs.saturating_sub(round.len()));
        thorough.retain(|&cap| !tries(&round, cap));
        round.extend(thorough.into_iter().map(|cap| Reason::Thorough.at(cap)));
        if round.is_empty() {
            let end = self.end_to_run_alone(map, answer);
            return Vec::from_iter(end.map(|cap| Reason::Confirm.at(cap)));
        }
        let mut spares = self.probes_above(map, answer.minimum, answer.safe);
        spares.retain(|probe| !tries(&round, probe.cap));
        spares.truncate(MOST_SPARES.saturating_sub(round.len()));
        round.extend(spares);
        round
    }

    /// The trials that are left once the brackets are closed: the runs that are owed, and probes.
    /// Repeats come last, since the other trials may move the answer and make them needless.
    pub(super) fn closing_trials(&self, map: &CapMap, answer: &ProvisionalAnswer) -> Vec<Attempt> {
        let &ProvisionalAnswer { minimum, safe, recommended, .. } = answer;
        let owed = self.runs_owed(map, answer);
        let (mut trials, mut repeats) = (Vec::new(), Vec::new());
        for &RunsOwed { cap, mut runs } in &owed {
            if cap != recommended && map.tally(cap).runs() == 0 {
                trials.push(Reason::Confirm.at(cap));
                runs -= 1;
            }
            repeats.extend(repeat_n(Reason::Confirm.at(cap), runs));
        }
        let mut probes = self.probes_over_the_peak(map, minimum);
        probes.extend(self.probes_below(map, minimum.saturating_sub(self.settings.step)));
        probes.extend(self.probes_above(map, minimum, safe));
        probes.retain(|probe| is_needed(probe) && owed.iter().all(|it| it.cap != probe.cap));
        [trials, probes, repeats].concat()
    }

    /// The runs that the brackets' ends, the doubtful failures and the recommended cap still need.
    fn runs_owed(&self, map: &CapMap, answer: &ProvisionalAnswer) -> Vec<RunsOwed> {
        let mut owed = Vec::new();
        for BracketEnd { cap, should_pass } in self.ends(map, answer) {
            let tally = map.tally(cap);
            let done = if should_pass { tally.passes } else { tally.runs() };
            let runs = self.settings.repeats.saturating_sub(done) as usize;
            owed.push(RunsOwed { cap, runs });
        }
        owed.extend(answer.doubtful.iter().map(|&cap| RunsOwed { cap, runs: 1 }));
        let cap = answer.recommended;
        let is_shown = match self.settings.runs_the_recommended_cap {
            true => map.tally(cap).passes > 0,
            false => map.proven.passes_at(cap),
        };
        if cap <= self.settings.limit && !is_shown {
            owed.push(RunsOwed { cap, runs: 1 });
        }
        owed.into_iter().filter(|it| it.runs > 0).unique_by(|it| it.cap).collect()
    }

    /// The ends of the brackets under the minimum and under the safe cap.
    fn ends(&self, map: &CapMap, answer: &ProvisionalAnswer) -> Vec<BracketEnd> {
        let top = |cap| BracketEnd { cap, should_pass: true };
        let under = |cap: Mib| BracketEnd {
            cap: cap.saturating_sub(self.settings.step),
            should_pass: false,
        };
        let mut ends =
            vec![top(answer.minimum), under(answer.minimum), top(answer.safe), under(answer.safe)];
        ends.retain(|end| end.cap > 0 && !self.controls_stand_for(map, end.cap));
        ends
    }

    /// An end of a bracket that has yet to run with no other trial beside it, if that may matter.
    /// A busy GPU changes what some programs need: cuDNN's benchmark mode times its algorithms.
    /// Exact spans show that the other trials made no difference, and so does agreement with a
    /// prediction, which comes from a run that was alone.
    fn end_to_run_alone(&self, map: &CapMap, answer: &ProvisionalAnswer) -> Option<Mib> {
        let mut all_bounds = self.trials.iter().filter_map(|trial| trial.bounds);
        let is_unproven = map.trust != Trust::Exact && self.trusted_prediction(map).is_none();
        let may_differ = is_unproven || all_bounds.any(|bounds| bounds.depends_on_timing);
        let mut caps = self.ends(map, answer).into_iter().map(|end| end.cap);
        caps.find(|&cap| may_differ && map.tally(cap).alone == 0)
    }
}

/// Whether `attempt` is worth running even with no job to spare.
fn is_needed(attempt: &Attempt) -> bool {
    attempt.reason != Reason::Spare
}

/// Whether `round` already has a trial of `cap`.
fn tries(round: &[Attempt], cap: Mib) -> bool {
    round.iter().any(|attempt| attempt.cap == cap)
}
