//! Records the blocks that this process takes from the driver, and who asked for each.

use crate::cuda::{Device, Handle};
use crate::ledger::{PAGE, What};
use crate::stacks::{self, Frames};
use crate::{process, recorder, small_blocks};
use std::collections::BTreeSet;

/// The blocks that the log has and that are still held, by address or handle.
#[derive(Default)]
pub struct TracedBlocks {
    held: BTreeSet<Handle>,
    small_requests: u64,
}

/// Where a block's memory comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// Straight from the card. The block has pages of its own, unless it is small.
    Card,
    /// From a stream-ordered pool.
    Pool,
}

impl TracedBlocks {
    /// Records a block that has just been granted, in a trial that records.
    pub fn add(&mut self, device: Device, address: Handle, bytes: u64, source: Source) {
        let is_small = bytes <= small_blocks::LARGEST;
        self.small_requests += u64::from(is_small);
        if recorder::most_small_blocks().is_none_or(|most| is_small && self.small_requests > most) {
            return;
        }
        let has_whole_pages = source == Source::Card && !is_small;
        let bytes = if has_whole_pages { bytes.next_multiple_of(PAGE) } else { bytes };
        self.held.insert(address);
        let stack = stacks::take(bytes, Frames::All);
        recorder::add(device, What::Took { address: address as u64, bytes, stack });
    }
}

/// Records that the blocks which start in the `length` bytes from `address` are about to be freed.
pub fn remove(address: Handle, length: usize) {
    change(|held| {
        for address in held.extract_if(address..address.saturating_add(length), |_| true) {
            recorder::add_on_no_gpu(What::GaveBack { address: address as u64 });
        }
    });
}

/// Records the first mapping of the block `handle`. It then lives until it is unmapped, even if the
/// program releases the handle at once.
pub fn map(handle: Handle, address: Handle) {
    change(|held| {
        if held.remove(&handle) {
            held.insert(address);
            recorder::add_on_no_gpu(What::Mapped {
                handle: handle as u64,
                address: address as u64,
            });
        }
    });
}

fn change(work: impl FnOnce(&mut BTreeSet<Handle>)) {
    if recorder::is_on() {
        process::update(|process| work(&mut process.traced_blocks.held));
    }
}
