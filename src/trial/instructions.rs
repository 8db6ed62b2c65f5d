//! How one trial is to be run, apart from its program and its cap.

use super::meeting::Meeting;
use super::monitor::{Part, Stop};
use super::process::Patterns;
use crate::recording::Detail;
use crate::scenario::{Options, Values};
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// How long a server's queued jobs may take with no `--timeout`. A server that is never quiet would
/// otherwise hold its control up for an hour.
const LONGEST_QUEUE: Duration = Duration::from_secs(120);

/// How to run one trial.
#[derive(Default)]
pub struct Trial<'a> {
    pub timeout: Option<Duration>,
    /// The time that `--max-slowdown` allows.
    pub too_slow_after: Option<Duration>,
    /// Where `--for` stops it.
    pub stop: Option<Stop>,
    /// A function to call, once, if it turns out to be a long job whose memory is level.
    pub on_long_job: Option<Box<dyn Fn(Part) + Send>>,
    /// Where the workload's output goes. Without it, output goes to minvram's streams, unsearched.
    pub log: Option<File>,
    pub patterns: Patterns,
    /// How long a server's GPU must be quiet after its load.
    pub settle: Duration,
    /// How long after its load a server's GPU may stay busy, apart from the timeout.
    pub longest_queue: Option<Duration>,
    /// A flag that another thread sets to stop the trial.
    pub is_unwanted: Option<&'a AtomicBool>,
    /// Whether other trials run at the same time. If so, this one takes readings less often.
    pub is_concurrent: bool,
    /// Whether to measure what the trial takes of the host too: cores, memory and ports.
    pub wants_footprint: bool,
    /// Where to keep a recording of its memory, if one is wanted.
    pub recording: Option<(PathBuf, Detail)>,
    /// Whether to keep that recording if the run is short of memory, for `explain`.
    pub keeps_a_failure: bool,
    /// Whether to keep it if the run is interrupted or times out.
    pub keeps_an_unfinished_run: bool,
    /// Values for the placeholders that its case has left unfilled.
    pub values: Values,
    /// Where it waits for the other programs that share its cap.
    pub meeting: Option<&'a Meeting>,
}

impl Trial<'_> {
    /// A trial as a case's `options` ask for it. `find`, `check` and `run` all start from this.
    pub fn of(options: &Options) -> Self {
        Self {
            timeout: options.timeout,
            patterns: Patterns {
                expect: options.expect.clone(),
                reject: options.reject.clone(),
                measures: options.measure.clone(),
            },
            settle: options.settle,
            longest_queue: options.timeout.is_none().then_some(LONGEST_QUEUE),
            ..Self::default()
        }
    }
}
