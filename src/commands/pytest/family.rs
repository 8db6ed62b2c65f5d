//! Tells the processes that come from pytest from all others, even those whose parent has gone.

use crate::system::procfs;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

/// A limit that Linux does not enforce. Every process inherits it, whatever its environment, so a
/// value of our own marks them.
const MARKED: Resource = Resource::Rss;
/// Its line in `/proc/PID/limits`.
const MARKED_LINE: &str = "Max resident set";
/// As good as no limit, and still a signed number.
const HUGE: u64 = 1 << 62;

/// The process that runs the tests, and all that it starts.
pub struct PytestProcesses {
    pub root: u32,
    /// `None` if the system would not set it. Only descendants are then known.
    mark: Option<u64>,
}

impl PytestProcesses {
    /// Marks `root`, which has the same limits as this process.
    pub fn mark(root: u32) -> Self {
        let Rlimit { current, maximum } = getrlimit(MARKED);
        let mark = current.unwrap_or(HUGE).saturating_sub(root.into());
        let set = |pid| prlimit(Some(pid), MARKED, Rlimit { current: Some(mark), maximum }).ok();
        Self { root, mark: Pid::from_raw(root as i32).and_then(set).map(|_| mark) }
    }

    pub fn has(&self, pid: u32) -> bool {
        procfs::descends_from(pid, self.root) == Some(true)
            || self.mark.is_some_and(|mark| procfs::soft_limit(pid, MARKED_LINE) == Some(mark))
    }
}
