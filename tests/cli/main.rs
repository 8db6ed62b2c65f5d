//! Drives the real binary, and its real preloaded library, against the fake driver in `tests/fake/`.

mod ballast;
mod baseline;
mod bench;
mod check;
mod check_outputs;
mod checkpoints;
mod docs;
mod doctor;
mod errors;
mod find;
mod fraction;
mod gpus;
mod hub;
mod intercept;
mod models;
mod parallel;
mod processes;
mod resume;
mod run;
mod scenarios;
mod search;
mod servers;
mod shards;
mod surroundings;
mod verdicts;
