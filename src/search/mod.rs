//! Chooses which caps to try next. It is pure: observations in, caps out, and no processes or CUDA.
//!
//! The caller gives a [`Search`] each finished run, and asks it for the [`Next`] round until there
//! is an [`Answer`]. A run's *span* is the range of caps under which each of its requests would
//! have been granted or refused alike. Where spans can be trusted, a run *covers* all of its span.
//! A *window* is a range of caps that fail although a lower one passes. A *guided* search uses the
//! spans, and a *blind* one goes only by which caps passed.
//!
//! | file | job |
//! | --- | --- |
//! | `settings.rs` | the options of a search, and where it starts |
//! | `observation.rs` | the results of runs that go in, and the attempts that come out |
//! | `claims.rs` | lists of the spans that pass and of those that fail |
//! | `prediction.rs` | what a replay expects of every cap |
//! | `needs.rs` | the statistics of a need that varies |
//! | `disagreement.rs` | says whether the runs disagree |
//! | `map.rs` | works out from the runs which caps pass and which fail |
//! | `state.rs` | the [`Search`] itself: its settings and the runs so far |
//! | `prediction_trust.rs` | says how far the search may rely on its prediction |
//! | `bracket.rs` | finds a pass, and narrows the gap between it and a failure |
//! | `correction.rs` | corrects a prediction that a run has contradicted |
//! | `provisional.rs` | reads the answer so far off the map |
//! | `probes.rs` | tries caps that no run covers, since a higher cap can fail too |
//! | `round.rs` | puts a round's trials together |
//! | `sampling.rs` | takes samples in place of a bracket, if the need varies |
//! | `giving_way.rs` | spots a program that does with far less than it takes, and tells its windows from its need |
//! | `capped_samples.rs` | chooses a cap for samples, where runs with none do not show the need |
//! | `answer.rs` | the final answer |
//! | `next.rs` | asks for another round, or ends the search |
//! | `forecast.rs` | estimates how many trials are left |
//! | `largest/` | a search of its own, for `fit`: chooses values of a parameter under one cap |

mod answer;
mod bracket;
mod capped_samples;
mod claims;
mod correction;
mod disagreement;
mod forecast;
mod giving_way;
pub mod largest;
mod map;
mod needs;
mod next;
mod observation;
mod prediction;
mod prediction_trust;
mod probes;
mod provisional;
mod round;
mod sampling;
mod settings;
mod state;
#[cfg(test)]
mod tests;

pub use answer::Answer;
pub use forecast::Forecast;
pub use map::Tally;
pub use needs::Needs;
pub use next::Next;
pub use observation::{Attempt, CapBounds, Control, Observation, Reason, ReplayedNeed, Span};
pub use prediction::{Predicted, Prediction};
pub use sampling::{NeedSource, Variation};
pub use settings::{Settings, Start};
pub use state::Search;
