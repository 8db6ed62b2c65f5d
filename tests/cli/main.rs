//! Drives the real binary, and its real preloaded library, against the fake driver in
//! `tests/fake/`.

mod ballast;
mod baseline;
mod bench;
mod catalogues;
mod check;
mod check_limits;
mod check_outputs;
#[cfg(feature = "models")]
mod checkpoints;
mod compare;
mod completions;
mod copies;
mod docs;
mod doctor;
mod drivers;
mod errors;
mod estimate;
mod evidence;
mod explain;
mod explain_failure;
mod false_greens;
mod find;
mod first_runs;
mod fit;
mod fraction;
mod gpus;
mod growth;
mod hooks;
mod host_memory;
#[cfg(feature = "models")]
mod hub;
mod intercept;
mod layout;
mod like;
mod loader;
mod long_jobs;
#[cfg(feature = "models")]
mod models;
mod own_files;
mod parallel;
mod plan;
mod plan_cards;
mod plan_largest;
mod processes;
mod python;
mod released;
mod replay;
mod report;
mod resume;
mod roles;
mod rows;
mod run;
mod scenarios;
mod search;
mod secrets;
mod servers;
mod shards;
mod snapshots;
mod speed;
mod spreadsheets;
mod surroundings;
mod terminal;
mod together;
#[cfg(feature = "models")]
mod transformers;
mod varying;
mod verdicts;
mod went_without;
mod whole_job;
#[cfg(not(feature = "models"))]
mod without_models;
