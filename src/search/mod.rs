//! Chooses which caps to try next. It is pure: observations in, caps out, and no processes or CUDA.
//!
//! The caller gives a [`Search`] each finished run, and asks it for the [`Next`] round until there
//! is an [`Answer`]. A run's *span* is the range of caps under which each of its requests would
//! have been granted or refused alike. Where spans can be trusted, a run *covers* all of its span.
//! A *window* is a range of caps that fail although a lower one passes. A *guided* search uses the
//! spans, and a *blind* one goes only by which caps passed.
//!
//! Each file uses only those above it here:
//!
//! | file | job |
//! | --- | --- |
//! | `settings.rs` | the options of a search, and where it starts |
//! | `observation.rs` | the results of runs that go in, and the attempts that come out |
//! | `claims.rs` | lists of the spans that pass and of those that fail |
//! | `prediction.rs` | what a replay expects of every cap |
//! | `disagreement.rs` | measures how far the runs disagree |
//! | `map.rs` | works out from the runs which caps pass and which fail |
//! | `provisional.rs` | reads the answer so far off that map |
//! | `state.rs` | the [`Search`] itself: its settings and the runs so far |
//! | `prediction_trust.rs` | says how far the search may rely on its prediction |
//! | `bracket.rs` | finds a pass, and narrows the gap between it and a failure |
//! | `probes.rs` | tries caps that no run covers, since a higher cap can fail too |
//! | `round.rs` | puts a round's trials together |
//! | `answer.rs` | the final answer |
//! | `next.rs` | asks for another round, or ends the search |
//! | `forecast.rs` | estimates how many trials are left |
//! | `largest/` | a search of its own, for `fit`: chooses values of a parameter under one cap |

mod answer;
mod bracket;
mod claims;
mod disagreement;
mod forecast;
pub mod largest;
mod map;
mod next;
mod observation;
mod prediction;
mod prediction_trust;
mod probes;
mod provisional;
mod round;
mod settings;
mod state;
#[cfg(test)]
mod tests;

pub use answer::Answer;
pub use forecast::Forecast;
pub use map::Tally;
pub use next::Next;
pub use observation::{Attempt, CapBounds, Control, Observation, Reason, Span};
pub use prediction::{Predicted, Prediction};
pub use settings::{Settings, Start};
pub use state::Search;
