//! Measures what a tree takes of the host, which decides how many copies can run at once.

use crate::io::size::Mib;
use crate::system::procfs;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The time between looks, as a multiple of the time that one takes. A look reads all of `/proc`,
/// and this keeps it to a small share of one core on a busy host.
const RESTS_PER_LOOK: u32 = 20;

/// The cores, host memory and ports that a trial used.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Footprint {
    /// The mean number of cores that it kept busy.
    pub cores: f64,
    /// The highest sum of its processes' peak resident memory.
    pub resident: Mib,
    /// The TCP ports that it listened on, apart from the one that its trial gave it.
    pub other_ports: BTreeSet<u16>,
    /// Whether it listened on the port that its trial gave it.
    pub used_own_port: bool,
}

/// Builds a [`Footprint`] from repeated looks at a running tree.
pub struct FootprintMeter {
    root: u32,
    own_port: Option<u16>,
    next_look: Instant,
    found: Footprint,
}

impl FootprintMeter {
    pub fn new(root: u32, own_port: Option<u16>) -> Self {
        Self { root, own_port, next_look: Instant::now(), found: Footprint::default() }
    }

    /// Reads the tree's memory and ports, unless the last look was too recent.
    pub fn look(&mut self) {
        let started = Instant::now();
        if started < self.next_look {
            return;
        }
        let pids = procfs::descendants(self.root);
        let kib: u64 = pids.iter().map(|&pid| procfs::resident_peak(pid)).sum();
        self.found.resident = self.found.resident.max(kib.div_ceil(1024));
        for port in procfs::listening_ports(&pids) {
            if Some(port) == self.own_port {
                self.found.used_own_port = true;
            } else {
                self.found.other_ports.insert(port);
            }
        }
        self.next_look = started + started.elapsed() * RESTS_PER_LOOK;
    }

    /// The footprint of a tree that took `busy` of processor time in `wall`.
    pub fn finish(self, busy: Duration, wall: Duration) -> Footprint {
        Footprint { cores: busy.div_duration_f64(wall), ..self.found }
    }
}
