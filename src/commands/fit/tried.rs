//! Holds one case's trials so far, by value, and shows them to the search that chooses values.

use super::varying;
use crate::io::size::Mib;
use crate::judge::{CapTrials, JudgedTrial, Question, median_figures, values_in_doubt};
use crate::ledger::{MIB, PAGE};
use crate::scenario::{FitGoal, Options};
use crate::search::largest::{Largest, LevelLimit, Sighting};
use itertools::Itertools;
use std::collections::BTreeMap;

/// The share of a bound by which a program's own figure is taken to vary.
const FIGURE_NOISE: f64 = 0.02;

/// What a case asks, and the values that have been tried for it.
pub struct Tried<'a> {
    pub options: &'a Options,
    pub goal: &'a FitGoal,
    /// The cap of every probe.
    pub room: Mib,
    pub values: BTreeMap<u64, CapTrials<'a>>,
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

impl<'a> Tried<'a> {
    pub fn trials_of(&mut self, value: u64) -> &mut CapTrials<'a> {
        self.values.entry(value).or_insert_with(|| CapTrials::new(self.options, Question::Value))
    }

    pub fn any(&self, test: impl Fn(&CapTrials<'a>) -> bool) -> bool {
        self.values.values().any(test)
    }

    /// Builds the search afresh from the trials so far, and passes it to `read`. The search aims at
    /// these limits: the cap, and each `--require` with a fixed number.
    pub fn with_search<T>(&self, read: impl FnOnce(Largest) -> T) -> T {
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
        let varies = varying::is_seen(&self.values);
        // A lucky run takes less than one of a smaller value did.
        let fallen = if varies {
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
            let is_too_tight = varies && varying::is_too_tight(&self.values, value, self.room);
            Sighting { value, passed: trials.has_passed() && !is_too_tight, levels }
        };
        read(Largest {
            range: self.goal.range,
            limits: &limits,
            seen: &known.map(sighting).collect_vec(),
        })
    }
}

/// Estimates the memory that a value needs, from its trials. A value that failed may need more.
pub fn level_of(trials: &CapTrials) -> Option<Mib> {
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
