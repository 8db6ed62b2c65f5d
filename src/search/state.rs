//! Keeps what a search has been told: its settings, its prediction and the runs so far.

use super::map::CapMap;
use super::{Control, Observation, Prediction, Reason, Settings, Span, Start, Tally};
use crate::io::size::Mib;
use std::collections::BTreeMap;

/// One search in progress: the runs so far, from which each round is worked out afresh.
pub struct Search {
    pub(super) settings: Settings,
    pub(super) start: Start,
    pub(super) controls: Vec<Control>,
    pub(super) trials: Vec<Observation>,
    /// What a replay expects of the caps that are multiples of the step.
    pub(super) prediction: Option<Prediction>,
    /// What the replays of capped passes expect, by their caps.
    pub(super) corrections: BTreeMap<Mib, Prediction>,
    /// How many guesses have failed to halve the bracket that is being narrowed.
    pub(super) poor_guesses: u32,
}

impl Search {
    pub fn new(settings: Settings, start: Start) -> Self {
        Self {
            settings,
            start,
            controls: Vec::new(),
            trials: Vec::new(),
            prediction: None,
            corrections: BTreeMap::new(),
            poor_guesses: 0,
        }
    }

    /// Gives the search a `prediction`, whose caps it tries first.
    pub fn expect(&mut self, prediction: &Prediction) {
        self.prediction = prediction.on_the_grid(self.settings);
    }

    /// Gives the search the `prediction` from a pass under `cap`. That says nothing of higher caps.
    pub fn correct(&mut self, cap: Mib, prediction: &Prediction) {
        let windows = prediction.windows.iter().copied().filter(|window| window.to < cap).collect();
        let under_the_cap = Prediction { windows, ..prediction.clone() };
        self.corrections.extend(under_the_cap.on_the_grid(self.settings).map(|it| (cap, it)));
    }

    /// Records an uncapped run. A blind search drops its bounds.
    pub fn observe_control(&mut self, control: Control) {
        self.controls.push(Control {
            bounds: control.bounds.filter(|_| self.settings.is_guided),
            ..control
        });
    }

    /// Records a finished trial. A blind search drops its bounds.
    pub fn observe(&mut self, trial: Observation) {
        let trial =
            Observation { bounds: trial.bounds.filter(|_| self.settings.is_guided), ..trial };
        match trial.attempt.reason {
            Reason::Guess { low, high } => {
                let Span { from, to } = trial.claim(self.settings);
                let width_left =
                    if trial.passed { from.saturating_sub(low) } else { high.saturating_sub(to) };
                self.poor_guesses += u32::from(2 * width_left > high - low);
            }
            // These are tried once the brackets are closed, and may open a new one.
            Reason::Confirm | Reason::Thorough => self.poor_guesses = 0,
            Reason::Below if trial.passed => self.poor_guesses = 0,
            Reason::Above | Reason::OverThePeak if !trial.passed => self.poor_guesses = 0,
            _ => {}
        }
        self.trials.push(trial);
    }

    /// Counts the trials that ran at exactly `cap`.
    pub fn tally(&self, cap: Mib) -> Tally {
        self.map().tally(cap)
    }

    /// Works out what the runs so far say about every cap.
    pub(super) fn map(&self) -> CapMap {
        CapMap::new(self.settings, &self.controls, &self.trials, self.prediction.as_ref())
    }

    /// The starting point, with a peak raised to the highest that any control has reached.
    pub(super) fn raised_start(&self) -> Start {
        match self.start {
            Start::Peak(first) => Start::Peak(first.max(self.controls_peak())),
            guess => guess,
        }
    }

    /// The caps worth trying: from the first context to the controls' peak, or to `pass` if higher.
    pub(super) fn range(&self, pass: Mib) -> Span {
        let peak = self.controls_peak();
        let to = peak.next_multiple_of(self.settings.step).max(pass).min(self.settings.limit);
        let from = self.controls.iter().map(|control| control.first_level).min().unwrap_or(0);
        Span { from: from.clamp(1, to), to }
    }

    fn controls_peak(&self) -> Mib {
        self.controls.iter().map(|control| control.peak).max().unwrap_or(0)
    }
}
