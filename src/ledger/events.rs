//! The events of a control's memory, from all of its processes, in the order in which they
//! happened.
//!
//! They go to an [`EventLog`], a second file in memory, which takes room only as it fills.

use super::{Figure, StackId, StackTable};
use std::ffi::{c_int, c_long};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// The most events that are recorded. At 32 bytes each, they take 384 MB of host memory.
pub const MOST_EVENTS: usize = 12_000_000;
/// The least time between two [`What::Clock`]s, in milliseconds.
pub const CLOCK_STEP_MS: u64 = 10;
/// How long a reader waits for an event that is being written. Its process may have been killed.
const LONGEST_WRITE: Duration = Duration::from_secs(2);
/// A size and a stack's id are stored in one word, of which the size has this many bits.
pub const SIZE_BITS: u32 = 40;

/// One thing that happened in process `pid`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub pid: u32,
    /// The GPU's index in NVML. It is zero in an event that has only an address, or concerns no
    /// GPU.
    pub gpu: u8,
    pub what: What,
}

/// What an [`Event`] was. Sizes are bytes, and `reserved_mib` is what PyTorch's allocator held
/// after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    /// PyTorch made a tensor.
    Made {
        address: u64,
        /// What was asked for or, where this PyTorch does not show that, the size of its block.
        bytes: u64,
        /// PyTorch's `roundup_power2_divisions` for this size.
        divisions: u16,
        /// A number that tells its stream from the process's other streams.
        stream: u16,
        /// Which of the process's captures into a graph it was made in, from 1. Otherwise zero.
        capture: u16,
        reserved_mib: u32,
        stack: StackId,
    },
    /// PyTorch freed a tensor.
    Freed { address: u64, reserved_mib: u32 },
    /// The process gave the memory at this address back to the driver.
    Released { address: u64 },
    /// All that the process holds has changed to this. Zero when it is gone.
    Holds { bytes: u64 },
    /// What the process's contexts take, and what its kernels and stacks take, has changed to this.
    Parts { context_mib: u32, implicit_mib: u32 },
    /// The driver granted a block. For one that is not mapped yet, `address` is its handle.
    Took { address: u64, bytes: u64, stack: StackId },
    /// The block with this `handle` was mapped, and goes by its `address` from now on.
    Mapped { handle: u64, address: u64 },
    /// A block that the process took was freed.
    GaveBack { address: u64 },
    /// The process's kernels and stacks grew by a large step.
    Grew { bytes: u64, stack: StackId },
    /// The process set a limit of its context. `limit` is a `CUlimit`.
    SetLimit { limit: u32, value: u64, stack: StackId },
    /// The process's Python has begun to shut down, and frees what the program never did.
    Closing,
    /// So many milliseconds have passed since the trial began.
    Clock { ms: u64 },
}

/// An [`Event`] as it is stored. `docs/reference/results.md` has the layout.
pub type Words = [u64; 4];

/// The events of one trial, and their stacks. All zeroes is an empty log.
#[repr(C)]
pub struct EventLog {
    /// Nonzero in a trial that records. Any other keeps only the stacks of refused requests.
    pub takes_events: Figure,
    /// How many events there were, including those that the log had no room for.
    count: Figure,
    /// When the trial began, and the last [`What::Clock`], in milliseconds.
    started: Figure,
    clock: Figure,
    /// How many small blocks each process records, and for how many tiny tensors it takes a stack.
    pub most_small_blocks: Figure,
    /// How often the log has started afresh. Zero unless it is read while its processes run.
    pub generation: Figure,
    pub stacks: StackTable,
    slots: [[Figure; 4]; MOST_EVENTS],
}

impl Event {
    pub fn to_words(self) -> Words {
        let head = |kind: u64| kind | u64::from(self.gpu) << 8 | u64::from(self.pid) << 32;
        let sized = |size: u64, stack: StackId| {
            size.min((1 << SIZE_BITS) - 1) | u64::from(stack) << SIZE_BITS
        };
        match self.what {
            What::Made { address, bytes, divisions, stream, capture, reserved_mib, stack } => {
                let rest = u64::from(reserved_mib) | u64::from(stream) << 32;
                [
                    head(1) | u64::from(divisions) << 16,
                    address,
                    sized(bytes, stack),
                    rest | u64::from(capture) << 48,
                ]
            }
            What::Freed { address, reserved_mib } => [head(2), address, 0, reserved_mib.into()],
            What::Released { address } => [head(3), address, 0, 0],
            What::Holds { bytes } => [head(4), 0, bytes, 0],
            What::Parts { context_mib, implicit_mib } => {
                [head(5), 0, context_mib.into(), implicit_mib.into()]
            }
            What::Took { address, bytes, stack } => [head(6), address, sized(bytes, stack), 0],
            What::Mapped { handle, address } => [head(7), address, 0, handle],
            What::GaveBack { address } => [head(8), address, 0, 0],
            What::Grew { bytes, stack } => [head(9), 0, sized(bytes, stack), 0],
            What::SetLimit { limit, value, stack } => {
                [head(10), 0, sized(value, stack), limit.into()]
            }
            What::Closing => [head(11), 0, 0, 0],
            What::Clock { ms } => [head(12), 0, ms, 0],
        }
    }

    /// Undoes [`Self::to_words`]. `None` for an unknown kind.
    pub fn from_words([head, address, third, rest]: Words) -> Option<Self> {
        let (bytes, stack) = (third % (1 << SIZE_BITS), (third >> SIZE_BITS) as StackId);
        let what = match head as u8 {
            1 => What::Made {
                address,
                bytes,
                divisions: (head >> 16) as u16,
                stream: (rest >> 32) as u16,
                capture: (rest >> 48) as u16,
                reserved_mib: rest as u32,
                stack,
            },
            2 => What::Freed { address, reserved_mib: rest as u32 },
            3 => What::Released { address },
            4 => What::Holds { bytes: third },
            5 => What::Parts { context_mib: third as u32, implicit_mib: rest as u32 },
            6 => What::Took { address, bytes, stack },
            7 => What::Mapped { handle: rest, address },
            8 => What::GaveBack { address },
            9 => What::Grew { bytes, stack },
            10 => What::SetLimit { limit: rest as u32, value: bytes, stack },
            11 => What::Closing,
            12 => What::Clock { ms: third },
            _ => return None,
        };
        Some(Self { pid: (head >> 32) as u32, gpu: (head >> 8) as u8, what })
    }
}

impl EventLog {
    /// Appends `event`, or only counts it if the log is full. It takes no lock.
    pub fn add(&self, event: Event) {
        if let Some(slot) = self.slots.get(self.count.0.fetch_add(1, Acquire) as usize) {
            // The kind goes in last, so a process that is killed here leaves no half event.
            let words = slot.iter().zip(event.to_words()).rev();
            words.for_each(|(place, word)| place.0.store(word, Release));
        }
    }

    /// Takes all events out of the log, while processes go on adding to it. Also says whether none
    /// was lost. There must be only one reader.
    pub fn drain(&self) -> (Vec<Event>, bool) {
        let (mut events, mut read) = (Vec::new(), 0);
        loop {
            let count = self.count.get();
            for slot in self.slots.iter().take(count as usize).skip(read) {
                let mut waiting_since = None;
                while slot[0].0.load(Acquire) == 0
                    && waiting_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_WRITE
                {
                    std::thread::yield_now();
                }
                events.extend(Event::from_words(slot.each_ref().map(Figure::get)));
                slot[0].set(0);
            }
            read = count as usize;
            if self.count.0.compare_exchange(count, 0, Release, Relaxed).is_ok() {
                let is_whole = events.len() == read;
                return (events, is_whole);
            }
        }
    }

    /// Empties the table of stacks. Each process then forgets what it has entered there.
    pub fn start_afresh(&self) {
        self.stacks.clear();
        self.generation.bump();
    }

    /// Appends the time, unless it was appended just now. The first call starts the clock.
    pub fn add_clock(&self) {
        let now = coarse_ms();
        if self.started.get() == 0 {
            self.started.set(now);
        }
        let ms = now.saturating_sub(self.started.get());
        if ms >= self.clock.get() + CLOCK_STEP_MS {
            self.clock.set(ms);
            self.add(Event { pid: 0, gpu: 0, what: What::Clock { ms } });
        }
    }

    /// The events that were kept. Read them once every process is gone.
    pub fn events(&self) -> impl Iterator<Item = Event> + Clone {
        let slots = self.slots.iter().take(self.count.get() as usize);
        slots.filter_map(|slot| Event::from_words(slot.each_ref().map(Figure::get)))
    }

    /// How many events there have been so far.
    pub fn count(&self) -> u64 {
        self.count.get()
    }

    pub fn has_overflowed(&self) -> bool {
        self.count.get() > MOST_EVENTS as u64
    }
}

/// The time of day in milliseconds, as of the kernel's last tick. Every event asks, and the exact
/// time costs several times as much to read.
fn coarse_ms() -> u64 {
    const REALTIME_COARSE: c_int = 5;
    unsafe extern "C" {
        safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    }
    let mut time = [0; 2];
    clock_gettime(REALTIME_COARSE, &mut time);
    let [seconds, nanoseconds] = time;
    (seconds * 1000 + nanoseconds / 1_000_000) as u64
}
