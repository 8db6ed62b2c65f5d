//! Turns flags and scenario files into the cases to measure.
//!
//! The command line and each part of a file (`file.rs`) become an `Entry`. `matrix.rs` merges a
//! workload's entries and expands its parameters into [`Case`]s, and a [`RunPlan`] holds all the
//! cases of one run. Every mistake is found here, before any trial. The options are declared in
//! `options.rs`.

mod case;
mod case_name;
mod containers;
mod declare;
mod entry;
mod file;
mod matrix;
mod names;
mod options;
mod params;
mod run_choices;
mod run_plan;
mod shard;
mod shells;
mod template;
mod values;

pub use case::{Case, Server, Workload};
pub use case_name::CaseName;
pub use entry::parse_name;
pub use options::{
    Choices, LimitChoices, Options, SearchChoices, TrialChoices, flags_that_may_change_on_resume,
};
pub use run_choices::RunChoices;
pub use run_plan::{Request, RunPlan, WorkloadChoices};
pub use shard::stable_hash;
pub use shells::{is_inert, quoted};
pub use template::{DIR, PORT, Template, Values};
pub use values::{Jobs, MOST_JOBS, Metric, Strategy, Tolerance};

/// A command's word without the folders in it.
fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
