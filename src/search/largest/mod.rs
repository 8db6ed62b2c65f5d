//! Chooses the values that `fit` tries, to find the largest that passes.
//!
//! `guess.rs` estimates where a limit will be reached. `choose.rs` follows that guess only as far
//! as it can without taking many more trials than bisection would.

mod choose;
mod guess;

pub use choose::{Edge, Largest, Sighting};
#[cfg(test)]
pub use choose::{SPARE_TRIALS, bisection_trials};
pub use guess::LevelLimit;
