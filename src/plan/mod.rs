//! Works out from results folders which cards the cases fit, for `plan` and the reports.
//!
//! A *target* is a card, a MIG slice or a bare size to plan for. Each file uses only those above
//! it:
//!
//! | file | job |
//! | --- | --- |
//! | `choices.rs` | the options |
//! | `targets.rs` | chooses the targets |
//! | `need.rs` | the memory that one replica needs, and how that carries over to another card |
//! | `demand.rs` | gathers each case's needs and failures from its rows |
//! | `card_fit.rs` | judges one case on one target |
//! | `together_run.rs` | what a run of `run --together` proves or rules out |
//! | `packing.rs`, `mix.rs` | bin packing, and with it all the cases on one model of card |
//! | `curve.rs`, `sweep.rs` | fit a curve to a sweep, and estimate how far its parameter can grow |
//! | `largest_values.rs` | what the runs of `minvram fit` say of each target |
//! | `capacity.rs` | gathers all that into a [`CapacityPlan`] |
//! | `words/`, `rows.rs`, `emit.rs` | give it as text and tables, as CSV, and as lines for a scheduler |
//! | `steps.rs` | reads the folders, makes the plan and prints it |

mod capacity;
mod card_fit;
mod choices;
mod curve;
mod demand;
mod emit;
mod largest_values;
mod mix;
mod need;
mod packing;
mod rows;
pub mod steps;
mod sweep;
mod targets;
mod together_run;
pub mod words;

pub use capacity::{BestCard, CapacityPlan};
pub use card_fit::{CardFit, PlanBasis, PlanVerdict};
pub use choices::PlanChoices;
pub use curve::NeedCurve;
pub use demand::Demand;
pub use mix::{CardPart, Mix};
pub use need::Need;
pub use sweep::Sweep;
