//! A control's events, in the one order in which all of its processes had them.
//!
//! They go to an [`EventLog`], a second file in memory, which takes room only as it fills.

use super::Figure;

/// The most events that are recorded. At 32 bytes each, they take 384 MB of host memory.
pub const MOST_EVENTS: usize = 12_000_000;

/// One thing that happened in process `pid`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub pid: u32,
    /// The GPU's index in NVML. Zero for [`What::Released`], where only the address tells.
    pub gpu: u8,
    pub what: What,
}

/// What an [`Event`] was. Sizes are bytes, and `reserved_mib` is what PyTorch's allocator held after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    /// PyTorch made a tensor.
    Made {
        address: u64,
        /// What was asked for or, where this PyTorch does not show that, the size of its block.
        bytes: u64,
        /// PyTorch's `roundup_power2_divisions` for this size.
        divisions: u16,
        /// Tells its stream from the process's others.
        stream: u16,
        /// Which of the process's captures into a graph it was made in, from 1. Otherwise zero.
        capture: u16,
        reserved_mib: u32,
    },
    /// PyTorch freed a tensor.
    Freed { address: u64, reserved_mib: u32 },
    /// The process gave the memory at this address back to the driver.
    Released { address: u64 },
    /// All that the process holds has changed to this. Zero when it is gone.
    Holds { bytes: u64 },
}

/// An [`Event`] as it is stored. `docs/replay.md` has the layout.
pub type Words = [u64; 4];

/// The events of one trial. All zeroes is an empty log.
#[repr(C)]
pub struct EventLog {
    /// How many events there were, those past the bound included.
    count: Figure,
    slots: [[Figure; 4]; MOST_EVENTS],
}

impl Event {
    pub fn to_words(self) -> Words {
        let head = |kind: u64| kind | u64::from(self.gpu) << 8 | u64::from(self.pid) << 32;
        match self.what {
            What::Made { address, bytes, divisions, stream, capture, reserved_mib } => {
                let rest = u64::from(reserved_mib) | u64::from(stream) << 32;
                [
                    head(1) | u64::from(divisions) << 16,
                    address,
                    bytes,
                    rest | u64::from(capture) << 48,
                ]
            }
            What::Freed { address, reserved_mib } => [head(2), address, 0, reserved_mib.into()],
            What::Released { address } => [head(3), address, 0, 0],
            What::Holds { bytes } => [head(4), 0, bytes, 0],
        }
    }

    /// Undoes [`Self::to_words`]. `None` for an unknown kind.
    pub fn from_words([head, address, bytes, rest]: Words) -> Option<Self> {
        let what = match head as u8 {
            1 => What::Made {
                address,
                bytes,
                divisions: (head >> 16) as u16,
                stream: (rest >> 32) as u16,
                capture: (rest >> 48) as u16,
                reserved_mib: rest as u32,
            },
            2 => What::Freed { address, reserved_mib: rest as u32 },
            3 => What::Released { address },
            4 => What::Holds { bytes },
            _ => return None,
        };
        Some(Self { pid: (head >> 32) as u32, gpu: (head >> 8) as u8, what })
    }
}

impl EventLog {
    /// Appends `event`, or only counts it if the log is full. It takes no lock.
    pub fn add(&self, event: Event) {
        if let Some(slot) = self.slots.get(self.count.next() as usize) {
            // The kind goes in last, so a process that is killed here leaves no half event.
            slot.iter().zip(event.to_words()).rev().for_each(|(place, word)| place.set(word));
        }
    }

    /// The events that were kept. Read them once every process is gone.
    pub fn events(&self) -> impl Iterator<Item = Event> + Clone {
        let slots = self.slots.iter().take(self.count.get() as usize);
        slots.filter_map(|slot| Event::from_words(slot.each_ref().map(Figure::get)))
    }

    pub fn has_overflowed(&self) -> bool {
        self.count.get() > MOST_EVENTS as u64
    }
}
