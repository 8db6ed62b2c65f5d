//! The ledger's entries for one GPU: the tree's processes there, and what they hold together.

use super::{CapLevels, Copied, Figure, Growth, HostMemoryAccount, MAX_COPIES, MAX_HOLDERS, PAGE};

/// What the tree holds on one GPU, in bytes.
#[repr(C)]
pub struct Account {
    /// The GPU's UUID, as [`uuid_halves`] splits it. The runner sets it.
    pub uuid: [Figure; 2],
    pub limit: CapLevels,
    pub host: HostMemoryAccount,
    /// Nonzero once NVML has failed to list a process. The tree is then taken to hold whatever the
    /// whole card's usage has grown by.
    pub is_by_card: Figure,
    /// The card's usage before the tree's first context.
    pub baseline: Figure,
    /// Nonzero once a process has begun to make a context.
    pub has_begun: Figure,
    /// Nonzero once the card's usage has shown that something else gave memory back.
    pub has_drifted: Figure,
    /// Nonzero once a kernel or a graph has been launched on this GPU.
    pub has_launched: Figure,
    pub copied: Copied,
    pub growth: Growth,
    pub peak: Figure,
    pub context_at_peak: Figure,
    pub processes_at_peak: Figure,
    pub allocations_at_peak: Figure,
    /// The highest level since the runner last wrote to the timeline.
    pub recent_high: Figure,
    /// The tree's level when one of its processes last exited.
    pub held_at_exit: Figure,
    /// What each copy held at its own peak, whenever that was.
    pub copy_peaks: [Figure; MAX_COPIES],
    /// How many processes of each copy had a context at that peak.
    copy_processes: [Figure; MAX_COPIES],
    /// The tree's processes on this GPU. Filled from the front; a process id of zero ends the list.
    holders: [Holder; MAX_HOLDERS],
}

/// What one process holds on one GPU, as of its own last reading. The preloaded library makes the
/// entry for its process. For a process that runs without the library, the runner makes it.
#[repr(C)]
pub struct Holder {
    pub pid: Figure,
    /// The number of the copy that it belongs to. Zero unless programs share a cap.
    pub copy: Figure,
    /// NVML's figure for the process.
    pub booked: Figure,
    /// What it is charged beyond NVML's figure.
    pub unbooked: Figure,
    /// The part of that for which host memory stands in.
    pub on_host: Figure,
    /// The part of the total that its contexts cost.
    pub context: Figure,
    /// The part of the total that the program allocated itself.
    pub allocations: Figure,
    /// Nonzero while the process may give growth back unasked (it has pools to trim, is making a
    /// context, or is returning a refused block). Other readers then count at most `booked`.
    pub provisional: Figure,
    /// What the event log last said that it holds.
    pub recorded: Figure,
    /// What the event log last said that its contexts take, and its kernels and stacks, in MiB.
    pub recorded_parts: [Figure; 2],
}

/// A process and NVML's figure for it.
#[derive(Clone, Copy, Debug)]
pub struct Booking {
    pub pid: u32,
    pub bytes: u64,
}

/// The tree's memory on one GPU, in bytes. What is neither context nor allocations is what the
/// driver took by itself, such as kernels and stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub total: u64,
    pub context: u64,
    /// How many processes have a context.
    pub processes: u64,
    pub allocations: u64,
    /// The part of the total for which host memory stands in.
    pub on_host: u64,
}

impl Account {
    /// Makes a stand-in for NVML's list under `is_by_card`: all of the card's growth, booked to
    /// `pid`. Sets `has_drifted` if `used` has fallen under the baseline.
    pub fn card_as_booking(&self, used: u64, pid: u32) -> Vec<Booking> {
        if used + PAGE <= self.baseline.get() {
            self.has_drifted.set(1);
        }
        let bytes = used.saturating_sub(self.baseline.get());
        Vec::from_iter((bytes > 0).then_some(Booking { pid, bytes }))
    }

    /// Whether the tree has taken nothing here yet, not even a part of a context.
    pub fn is_untouched(&self) -> bool {
        self.has_begun.get() == 0 && self.peak.get() == 0
    }

    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().take_while(|holder| holder.pid.get() != 0)
    }

    pub fn holder(&self, pid: u32) -> Option<&Holder> {
        self.holders().find(|holder| holder.pid.get() == u64::from(pid))
    }

    /// Gives `pid` a cleared entry: its own from before an `exec`, a new one, or a dead process's.
    /// `None` if the list is full.
    pub fn enrol(&self, pid: u32, copy: u64, bookings: &[Booking]) -> Option<&Holder> {
        let is_gone = |holder: &&Holder| {
            let pid = holder.pid.get();
            !bookings.iter().any(|booking| u64::from(booking.pid) == pid)
                && !std::path::Path::new(&format!("/proc/{pid}")).exists()
        };
        let holder = (self.holder(pid))
            .or_else(|| self.holders.iter().find(|holder| holder.pid.get() == 0))
            .or_else(|| self.holders().find(is_gone))?;
        holder.booked.set(0);
        holder.unbooked.set(0);
        holder.on_host.set(0);
        holder.context.set(0);
        holder.allocations.set(0);
        holder.provisional.set(0);
        holder.copy.set(copy);
        holder.pid.set(pid.into());
        Some(holder)
    }

    /// The peak of the program numbered `copy`. `None` for zero, whose peak is that of the whole
    /// tree.
    pub fn copy_peak(&self, copy: u64) -> Option<&Figure> {
        self.copy_peaks.get((copy as usize).checked_sub(1)?)
    }

    /// How many processes had a context at the peak of this `copy`, or for zero at that of the
    /// tree.
    pub fn processes(&self, copy: u64) -> u64 {
        let own = (copy as usize).checked_sub(1).and_then(|at| self.copy_processes.get(at));
        own.unwrap_or(&self.processes_at_peak).get()
    }

    /// Raises `copy`'s peak to what its processes hold in `bookings`. Call it only with a reading
    /// that was really reached.
    pub fn record_copy(&self, copy: u64, bookings: &[Booking], reader: Option<u32>) {
        if let Some(peak) = self.copy_peak(copy) {
            let is_its = |booking: &&Booking| {
                self.holder(booking.pid).is_some_and(|it| it.copy.get() == copy)
            };
            let level =
                self.level(&Vec::from_iter(bookings.iter().filter(is_its).copied()), reader);
            if level.total >= peak.get() {
                self.copy_processes[copy as usize - 1].raise_to(level.processes);
            }
            peak.raise_to(level.total);
        }
    }

    /// Adds up the tree's processes among `bookings`. A `reader` counts its own figure in full.
    pub fn level(&self, bookings: &[Booking], reader: Option<u32>) -> Level {
        let mut level = Level::default();
        for booking in bookings {
            let Some(holder) = self.holder(booking.pid) else {
                continue;
            };
            let mut booked = booking.bytes;
            if holder.provisional.get() != 0 && reader != Some(booking.pid) {
                booked = booked.min(holder.booked.get());
            }
            let held = booked + holder.unbooked.get();
            let context = holder.context.get().min(held);
            level.total += held;
            level.on_host += holder.on_host.get();
            level.context += context;
            level.processes += u64::from(context > 0);
            level.allocations += holder.allocations.get().min(held - context);
        }
        level
    }
}

/// Spells CUDA's UUID of a GPU as NVML does. NVML then gives the index of its account.
pub fn nvml_uuid(bytes: [u8; 16]) -> String {
    let mut name = String::from("GPU");
    for (position, byte) in bytes.iter().enumerate() {
        let dash = if matches!(position, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
        name += &format!("{dash}{byte:02x}");
    }
    name
}

/// Splits a UUID into the two numbers that an [`Account`] stores.
pub fn uuid_halves(bytes: [u8; 16]) -> [u64; 2] {
    let whole = u128::from_ne_bytes(bytes);
    [whole as u64, (whole >> 64) as u64]
}
