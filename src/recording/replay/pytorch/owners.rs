//! Works out which pools each tensor came from.
//!
//! A recording has only each tensor's stream, and the graph capture that it was made in. The
//! segment that it lies in shows the rest. Two graphs that use one segment share their pools, and
//! so does a tensor that lies there with no capture, as those of `torch.compile`'s warm-up do.

use crate::ledger::{MIB, What};
use std::collections::BTreeMap;

/// Where a tensor was made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TensorSource {
    stream: u16,
    /// The number of the graph capture that was under way, or zero.
    capture: u16,
}

/// A segment that a process holds.
#[derive(Clone, Copy)]
struct HeldSegment {
    start: u64,
    end: u64,
    /// Its index in [`Segments::captures`].
    number: usize,
}

/// Who a pair of pools, a small and a large one, belongs to.
#[derive(Clone, Copy)]
pub struct PoolOwner {
    pub number: u32,
    /// Whether the owner is a CUDA graph, and not a stream.
    pub is_private: bool,
}

/// The segments of one process, as its events show them.
#[derive(Default)]
struct Segments {
    /// The segments that are held now, by their start.
    held: BTreeMap<u64, HeldSegment>,
    reserved: u64,
    /// For each segment that there has ever been, the first capture that used it.
    captures: Vec<Option<TensorSource>>,
}

/// The owner of each tensor that one process's `events` make, in their order.
pub fn of_tensors(events: impl Iterator<Item = What>) -> Vec<PoolOwner> {
    let (mut segments, mut tensors) = (Segments::default(), Vec::new());
    let mut shares_with = BTreeMap::<TensorSource, TensorSource>::new();
    for what in events {
        let segment = segments.follow(what);
        let What::Made { stream, capture, .. } = what else {
            continue;
        };
        let source = TensorSource { stream, capture };
        tensors.push((source, segment));
        if let Some(segment) = segment
            && capture > 0
        {
            let first = *segments.captures[segment].get_or_insert(source);
            let [one, other] = [first, source].map(|it| earliest(&shares_with, it));
            if one != other {
                shares_with.insert(one.max(other), one.min(other));
            }
        }
    }
    let mut numbers = BTreeMap::new();
    let owner = |(own, segment): (TensorSource, Option<usize>)| {
        let source = segment.and_then(|segment| segments.captures[segment]).unwrap_or(own);
        let new = numbers.len() as u32;
        let number = *numbers.entry(earliest(&shares_with, source)).or_insert(new);
        PoolOwner { number, is_private: source.capture > 0 }
    };
    tensors.into_iter().map(owner).collect()
}

/// The source that stands for all that share their pools with `source`.
fn earliest(
    shares_with: &BTreeMap<TensorSource, TensorSource>,
    mut source: TensorSource,
) -> TensorSource {
    while let Some(&earlier) = shares_with.get(&source) {
        source = earlier;
    }
    source
}

impl Segments {
    /// Takes in one event. For a new tensor, returns the number of its segment, if that is known.
    fn follow(&mut self, what: What) -> Option<usize> {
        match what {
            What::Made { address, bytes, reserved_mib, .. } => {
                let reserved = u64::from(reserved_mib) * MIB;
                let growth =
                    reserved.saturating_sub(std::mem::replace(&mut self.reserved, reserved));
                let known = self.at(address).map(|segment| segment.number);
                if growth == 0 {
                    return known;
                }
                // Only an expandable segment grows from within.
                let number = known.unwrap_or_else(|| {
                    self.captures.push(None);
                    self.captures.len() - 1
                });
                let end = address.saturating_add(growth.max(bytes));
                self.held.insert(address, HeldSegment { start: address, end, number });
                return Some(number);
            }
            What::Released { address } => {
                let HeldSegment { start, end, .. } = self.at(address)?;
                self.held.remove(&start);
                self.reserved = self.reserved.saturating_sub(end - start);
            }
            What::Holds { bytes: 0 } => (self.held, self.reserved) = Default::default(),
            _ => {}
        }
        None
    }

    /// The segment that holds `address`.
    fn at(&self, address: u64) -> Option<HeldSegment> {
        let (_, &segment) = self.held.range(..=address).next_back()?;
        (address < segment.end).then_some(segment)
    }
}
