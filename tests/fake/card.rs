//! The fake cards, shared by every process through the folder `FAKE_GPU_FOLDER`.
//!
//! | variable | effect |
//! | --- | --- |
//! | `FAKE_GPU_COUNT` | the number of cards (1) |
//! | `FAKE_GPU_HIDDEN_MIB` | added to NVML's figures, in the process that has it set (0) |
//! | `FAKE_GPU_LINGER_MS` | how long a dead process's memory stays taken (0) |
//! | `FAKE_GPU_PID_OFFSET` | added to NVML's process ids, as in an older container (0) |
//! | `FAKE_GPU_FASTEST_LAST` | CUDA's own order of the cards is the reverse of NVML's (0) |
//! | `FAKE_GPU_INIT_ERROR` | what `cuInit` returns, such as the stub's 34 (0) |
//! | `FAKE_GPU_SHARES_MEMORY` | NVML knows no memory of the card's own, as on a DGX Spark (0) |
//! | `FAKE_GPU_DRIVER_535` | version 3 of NVML's list of processes has longer entries (0) |
//! | `FAKE_GPU_NO_FIGURES` | how much NVML leaves out, from 1 to 3 (0) |
//!
//! At 1, NVML lists processes with no figure, as under WSL. At 2, it lists none. At 3, the card's
//! usage does not move either.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;

pub const MIB: u64 = 1 << 20;
/// What CUDA reports. NVML's total also has the driver's reserve.
pub const USABLE: u64 = 8192 * MIB;
pub const RESERVED: u64 = 616 * MIB;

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

pub fn publish(gpu: usize, Entry { pid, booked, taken }: Entry) {
    let draft = folder().join(format!("draft-{pid}"));
    fs::write(&draft, format!("{booked} {taken}")).unwrap();
    fs::rename(draft, folder().join(format!("gpu{gpu}-{pid}"))).unwrap();
}

pub fn entries(gpu: usize) -> Vec<Entry> {
    let read = |file: fs::DirEntry| {
        let pid = file.file_name().to_str()?.strip_prefix(&format!("gpu{gpu}-"))?.parse().ok()?;
        if !still_holds(pid) {
            let _ = fs::remove_file(file.path());
            return None;
        }
        let text = fs::read_to_string(file.path()).ok()?;
        let (booked, taken) = text.split_once(' ')?;
        Some(Entry { pid, booked: booked.parse().ok()?, taken: taken.parse().ok()? })
    };
    fs::read_dir(folder()).unwrap().flatten().filter_map(read).collect()
}

pub fn used(gpu: usize) -> u64 {
    entries(gpu).iter().map(|entry| entry.taken).sum()
}

fn still_holds(pid: u32) -> bool {
    if fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z ")) {
        return true;
    }
    let linger = setting("FAKE_GPU_LINGER_MS", 0);
    let first_missed = folder().join(format!("dead-{pid}"));
    linger > 0 && {
        let _ = File::create_new(&first_missed);
        let since =
            first_missed.metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default();
        since.as_millis() < linger.into()
    }
}
