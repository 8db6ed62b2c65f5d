//! Drives the real binary, and its real preloaded library, against the fake driver in `tests/fake/`.

mod ballast;
mod bench;
mod docs;
mod doctor;
mod errors;
mod find;
mod intercept;
mod processes;
mod run;
