//! What a tree takes of the host, which decides how many copies can run at once.

use crate::io::size::Mib;
use crate::system::procfs;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A look reads all of `/proc`. This keeps it to a small share of one core on a busy host.
const RESTS_PER_LOOK: u32 = 20;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Footprint {
    /// The mean number of cores that it kept busy.
    pub cores: f64,
    pub resident: Mib,
    /// The TCP ports that it listened on, its trial's own aside.
    pub other_ports: BTreeSet<u16>,
    pub used_own_port: bool,
}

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

    pub fn finish(self, busy: Duration, wall: Duration) -> Footprint {
        Footprint { cores: busy.div_duration_f64(wall), ..self.found }
    }
}
