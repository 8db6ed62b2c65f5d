//! Counts what a program asks for, launches and copies.

use super::Figure;

/// Bytes copied between the host and the GPU.
#[repr(C)]
pub struct Copied {
    pub up: Figure,
    pub down: Figure,
}

/// What one program has done, in all its processes and on all GPUs.
#[repr(C)]
pub struct Work {
    /// How many allocations of device memory it asked for.
    pub requests: Figure,
    /// The sum of the sizes that it asked for. Each size counts once for each process.
    pub distinct_bytes: Figure,
    /// The same for its PyTorch tensors of 1 MiB or more.
    pub distinct_tensor_bytes: Figure,
    /// The sum of all its requests, granted or not. A retry does not count again.
    pub asked_bytes: Figure,
    /// How often the very call that had been refused was granted next.
    pub retries_in_place: Figure,
    /// How many kernels and graphs it launched.
    pub launches: Figure,
    pub copied: Copied,
    /// How often it asked how much memory is free, apart from the times that the next field counts.
    pub size_reads: Figure,
    /// How often it asked straight after a refusal, or after an overrun.
    pub size_reads_when_short: Figure,
    /// Nonzero once it has asked for the card's total size, and was told the cap.
    pub was_told_the_cap: Figure,
}

impl Copied {
    pub fn add(&self, up: u64, down: u64) {
        self.up.add(up);
        self.down.add(down);
    }

    /// The bytes up, and the bytes down.
    pub fn get(&self) -> (u64, u64) {
        (self.up.get(), self.down.get())
    }
}

impl Work {
    /// A number that changes whenever the program asks for memory, launches or copies.
    pub fn activity(&self) -> u64 {
        let (up, down) = self.copied.get();
        [self.requests.get(), self.launches.get(), up, down].into_iter().fold(0, u64::wrapping_add)
    }
}
