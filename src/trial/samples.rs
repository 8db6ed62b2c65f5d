//! Made-up evidence for unit tests.

use super::{Counts, Ending, Evidence, Usage};
use crate::io::size::Mib;
use crate::recording::Loss;
use std::time::Duration;

/// A run that holds `peak`, launches 100 kernels, and exits 0 after 10 seconds.
pub fn passes(peak: Mib) -> Evidence {
    let mut usage = Usage { gpu_index: Some(0), peak, ..Usage::default() };
    usage.levels.highest_allowed = peak;
    Evidence {
        ending: Ending::Exited(0),
        wall: Duration::from_secs(10),
        usages: vec![usage],
        counts: Counts {
            launches: 100,
            launches_since_refusal: 100,
            gpus: 1,
            gpus_with_kernels: 1,
            ..Counts::default()
        },
        loss: None,
        startup: None,
        part: None,
        mismatch: None,
        figures: Default::default(),
        had_idle_load: false,
        frameworks: 0,
        footprint: None,
        libraries: [].into(),
        is_partial: false,
        left_running: false,
        had_neighbour: false,
        recorded: Default::default(),
        predicted: None,
        is_a_sample: false,
        problem: None,
    }
}

/// `run`, after it has been refused 3000 MiB and gone on without them.
pub fn going_without(mut run: Evidence) -> Evidence {
    run.counts.cap_refusals += 1;
    Evidence { loss: Some(Loss { requests: 1, mib: Some(3000), site: None }), ..run }
}

/// A run that exits 1, with nothing refused.
pub fn crashes() -> Evidence {
    Evidence { ending: Ending::Exited(1 << 8), ..passes(1) }
}

/// A run that never ends.
pub fn hangs() -> Evidence {
    Evidence { ending: Ending::TimedOut, ..passes(1) }
}

/// A run that fails because the driver refused what its cap allowed.
pub fn finds_the_card_full() -> Evidence {
    let mut evidence = crashes();
    evidence.counts.driver_refusals = 1;
    evidence
}
