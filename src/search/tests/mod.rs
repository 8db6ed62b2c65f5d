//! Tests of the search against the simulated programs of `programs.rs`.
//!
//! `examples.rs` checks particular programs, and `properties.rs` what must hold for random ones.
//! `predictions.rs` does both for a search that starts from a prediction, and `largest.rs` for
//! that of `fit`. `varying.rs` has the programs whose need varies.

mod examples;
mod largest;
mod predictions;
mod programs;
mod properties;
mod varying;

use super::Settings;

/// The default options, on a card of 80 GB.
const DEFAULTS: Settings = Settings {
    step: 2,
    repeats: 3,
    limit: 81_079,
    margin: 200,
    first_run: 0,
    outgrown: None,
    is_guided: true,
    is_thorough: false,
    budget: None,
    runs_the_recommended_cap: false,
    work_varies: false,
    most_trials: 30,
};
const ONCE: Settings = Settings { repeats: 1, ..DEFAULTS };
const BLIND: Settings = Settings { is_guided: false, ..DEFAULTS };
