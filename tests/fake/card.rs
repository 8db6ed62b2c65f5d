//! The fake cards, shared by every process through the folder `FAKE_GPU_FOLDER`.
//!
//! | variable | effect |
//! | --- | --- |
//! | `FAKE_GPU_COUNT` | the number of cards (1) |
//! | `FAKE_GPU_HIDDEN_MIB` | added to NVML's figures, in the process that has it set (0) |
//! | `FAKE_GPU_LINGER_LOOKS` | for how many looks at the card a dead process's memory stays taken (0) |
//! | `FAKE_GPU_PID_OFFSET` | added to NVML's process ids, as in an older container (0) |
//! | `FAKE_GPU_FASTEST_LAST` | CUDA's own order of the cards is the reverse of NVML's (0) |
//! | `FAKE_GPU_INIT_ERROR` | what `cuInit` returns, such as the stub's 34 (0) |
//! | `FAKE_GPU_SHARES_MEMORY` | NVML knows no memory of the card's own, as on a DGX Spark (0) |
//! | `FAKE_GPU_DRIVER_535` | version 3 of NVML's list of processes has longer entries (0) |
//! | `FAKE_GPU_LACKS_HOST_MEMORY` | 1: no virtual memory or pool on the host; 2: nor pinned blocks (0) |
//! | `FAKE_GPU_NO_FIGURES` | how much NVML leaves out, from 1 to 3 (0) |
//!
//! At 1 for the last, NVML lists processes with no figure, as under WSL. At 2, it lists none. At 3, the card's
//! usage does not move either.
//!
//! While the folder has a file `stranger`, a process outside the test holds 6,676 MiB of card 0.

use std::ffi::c_int;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};

pub const MIB: u64 = 1 << 20;
/// What CUDA reports. NVML's total also has the driver's reserve.
pub const USABLE: u64 = 8192 * MIB;
pub const RESERVED: u64 = 616 * MIB;
const STRANGER: Entry = Entry { pid: 1, booked: 518, taken: 7_000_000_000 };

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub pid: u32,
    /// NVML's figure; zero for a process with no context, which NVML does not list.
    pub booked: u64,
    /// What the card has really lost.
    pub taken: u64,
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn count() -> usize {
    setting("FAKE_GPU_COUNT", 1) as usize
}

/// Each test's cards are its own, since ballast locks a card by this.
pub fn uuid_bytes(gpu: usize) -> [u8; 16] {
    let mut hasher = DefaultHasher::new();
    folder().hash(&mut hasher);
    (u128::from(hasher.finish()) << 64 | gpu as u128).to_be_bytes()
}

pub fn uuid(gpu: usize) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(uuid_bytes(gpu)));
    format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"))
}

fn folder() -> PathBuf {
    std::env::var_os("FAKE_GPU_FOLDER").expect("FAKE_GPU_FOLDER is set").into()
}

/// Leaves a line for the tests to find.
pub fn tell(event: &str) {
    let mut events =
        File::options().create(true).append(true).open(folder().join("events")).unwrap();
    events.write_all(format!("{event}\n").as_bytes()).unwrap();
}

/// Counts one listing of a card's processes, if a workload has asked to know of them.
pub fn count_listing() {
    if let Ok(mut listings) = File::options().append(true).open(folder().join("listings")) {
        listings.write_all(b".").unwrap();
    }
}

/// One process's place in the [`Table`]. It is never given to another.
#[repr(C)]
struct Slot {
    /// Zero until the slot is filled, and again once its memory is back.
    pid: AtomicU32,
    gpu: AtomicUsize,
    booked: AtomicU64,
    taken: AtomicU64,
    looks_since_its_death: AtomicU64,
}

/// What every process holds, in a file that they all map. A call of the driver thus costs no write
/// to a disk, which matters to the tests that make thousands.
#[repr(C)]
struct Table {
    slots_in_use: AtomicUsize,
    slots: [Slot; 4096],
}

fn table() -> &'static Table {
    const READ_AND_WRITE: c_int = 3;
    const SHARED: c_int = 1;
    unsafe extern "C" {
        fn mmap(
            at: usize,
            size: usize,
            access: c_int,
            flags: c_int,
            file: c_int,
            from: i64,
        ) -> isize;
    }
    static TABLE: LazyLock<&Table> = LazyLock::new(|| {
        let path = folder().join("table");
        let file = File::options().read(true).append(true).create(true).open(path).unwrap();
        let size = size_of::<Table>();
        if file.metadata().unwrap().len() == 0 {
            file.set_len(size as u64).unwrap();
        }
        // SAFETY: a new mapping replaces no other.
        let address = unsafe { mmap(0, size, READ_AND_WRITE, SHARED, file.as_raw_fd(), 0) };
        assert_ne!(address, -1);
        // SAFETY: the mapping lasts as long as the process, and a table is only atomic numbers.
        unsafe { &*(address as *const Table) }
    });
    &TABLE
}

/// The slots of the processes that have used `gpu`, each with its process's id.
fn slots_on(gpu: usize) -> impl Iterator<Item = (u32, &'static Slot)> {
    let slots = &table().slots[..table().slots_in_use.load(SeqCst)];
    let slots = slots.iter().map(|slot| (slot.pid.load(SeqCst), slot));
    slots.filter(move |(pid, slot)| *pid != 0 && slot.gpu.load(SeqCst) == gpu)
}

/// Tells the other processes what this one holds on `gpu`.
pub fn publish(gpu: usize, Entry { pid, booked, taken }: Entry) {
    let slot = match slots_on(gpu).find(|&(owner, _)| owner == pid) {
        Some((_, slot)) => slot,
        None => &table().slots[table().slots_in_use.fetch_add(1, SeqCst)],
    };
    slot.gpu.store(gpu, SeqCst);
    slot.booked.store(booked, SeqCst);
    slot.taken.store(taken, SeqCst);
    slot.pid.store(pid, SeqCst);
}

/// What each process holds on `gpu`.
pub fn entries(gpu: usize) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (pid, slot) in slots_on(gpu) {
        if is_alive(pid) || lingers(slot) {
            let (booked, taken) = (slot.booked.load(SeqCst), slot.taken.load(SeqCst));
            entries.push(Entry { pid, booked, taken });
        } else {
            slot.pid.store(0, SeqCst);
        }
    }
    if gpu == 0 && folder().join("stranger").exists() {
        entries.push(STRANGER);
    }
    entries
}

pub fn used(gpu: usize) -> u64 {
    entries(gpu).iter().map(|entry| entry.taken).sum()
}

fn is_alive(pid: u32) -> bool {
    pid == std::process::id()
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Counts one look at a dead process's memory, and says whether that is still taken.
fn lingers(slot: &Slot) -> bool {
    slot.looks_since_its_death.fetch_add(1, SeqCst) < setting("FAKE_GPU_LINGER_LOOKS", 0)
}
