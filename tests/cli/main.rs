//! Drives the real binary, and its real preloaded library, against the fake driver in `tests/fake/`.

mod ballast;
mod bench;
mod checkpoints;
mod docs;
mod doctor;
mod errors;
mod find;
mod hub;
mod intercept;
mod models;
mod parallel;
mod processes;
mod run;
mod scenarios;
mod search;
mod shards;
