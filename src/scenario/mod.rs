//! Turns flags and scenario files into the cases to measure.
//!
//! The command line and each part of a file become a `WorkloadEntry`. A workload's entries are merged,
//! and its parameters expanded into [`Case`]s. Every mistake is found here, before any trial.
//!
//! | file | job |
//! | --- | --- |
//! | `run_plan.rs` | the outline: makes a [`RunPlan`], with all the cases of one run |
//! | `file.rs`, `entry.rs` | read a scenario file into entries |
//! | `matrix.rs`, `params.rs` | merge a workload's entries, and expand its parameters |
//! | `range.rs` | the range of a parameter that `fit` searches |
//! | `case.rs`, `case_name.rs`, `naming.rs` | a case, its name, and how the parts of that name are chosen |
//! | `options.rs`, `option_macro.rs`, `option_values.rs` | a case's options, their macro, and their parsers |
//! | `figures.rs` | the values of `--measure` and `--require` |
//! | `conditions.rs` | the options that say what a pass is, as the summary stores them |
//! | `case_choices.rs` | the arguments that name the cases |
//! | `run_choices.rs`, `shard.rs` | the options of a whole run |
//! | `estimating.rs` | the choice to estimate cases with no GPU |
//! | `template.rs` | words with `{name}` placeholders |
//! | `shells.rs`, `containers.rs` | find shell scripts and container clients in a command |

mod case;
mod case_choices;
mod case_name;
mod conditions;
mod containers;
mod entry;
mod estimating;
mod figures;
mod file;
mod matrix;
mod naming;
mod option_macro;
mod option_values;
mod options;
mod params;
mod range;
mod run_choices;
mod run_plan;
mod shard;
mod shells;
mod template;

pub use crate::models::Values;
pub use case::{Case, Server, Workload};
pub use case_choices::CaseChoices;
pub use case_name::CaseName;
pub use estimating::{EstimateChoice, Estimating};
pub use figures::{Measure, Requirement, number_in};
pub use option_values::{Jobs, MOST_JOBS, Metric, Strategy, Tolerance, parse_timeout};
pub use options::{
    Choices, DEFAULT_MARGIN, DEFAULT_SETTLE, LimitChoices, Options, SearchChoices, TrialChoices,
    flags_that_may_change_on_resume,
};
pub use params::Param;
pub use range::{FitGoal, ValueRange};
pub use run_choices::RunChoices;
pub use run_plan::{Request, RunPlan, WorkloadChoices};
pub use shard::stable_hash;
pub use shells::{is_shell_safe, quoted};
pub use template::{DIR, PORT, Template};
