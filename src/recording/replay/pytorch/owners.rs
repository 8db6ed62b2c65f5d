//! Works out which pools each tensor came from.
//!
//! A recording has only its stream and its capture. Its segment shows the rest: two graphs that use
//! one share their pools, and so does a tensor that lies there with no capture, as those of
//! `torch.compile`'s warm-up do.

use crate::ledger::{MIB, What};
use std::collections::BTreeMap;

/// A stream, and the capture that it is in or zero.
type Source = (u16, u16);

/// Who a pair of pools, a small and a large one, belongs to.
#[derive(Clone, Copy)]
pub struct Owner {
    pub number: u32,
    /// Whether it is a graph.
    pub is_private: bool,
}

/// The segments of one process, as its events show them.
#[derive(Default)]
struct Segments {
    /// The end and the number of each one that is held, by its start.
    held: BTreeMap<u64, (u64, usize)>,
    reserved: u64,
    /// By number, the first capture that used each.
    captures: Vec<Option<Source>>,
}

/// The owner of each tensor that one process's `events` make, in their order.
pub fn of_tensors(events: impl Iterator<Item = What>) -> Vec<Owner> {
    let (mut segments, mut tensors) = (Segments::default(), Vec::new());
    let mut shares_with = BTreeMap::<Source, Source>::new();
    for what in events {
        let segment = segments.follow(what);
        let What::Made { stream, capture, .. } = what else {
            continue;
        };
        tensors.push(((stream, capture), segment));
        if let Some(segment) = segment.filter(|_| capture > 0) {
            let first = *segments.captures[segment].get_or_insert((stream, capture));
            let [one, other] = [first, (stream, capture)].map(|it| earliest(&shares_with, it));
            if one != other {
                shares_with.insert(one.max(other), one.min(other));
            }
        }
    }
    let mut numbers = BTreeMap::new();
    let owner = |(own, segment): (Source, Option<usize>)| {
        let source = segment.and_then(|segment| segments.captures[segment]).unwrap_or(own);
        let new = numbers.len() as u32;
        let number = *numbers.entry(earliest(&shares_with, source)).or_insert(new);
        Owner { number, is_private: source.1 > 0 }
    };
    tensors.into_iter().map(owner).collect()
}

/// The source that stands for all that share their pools with `source`.
fn earliest(shares_with: &BTreeMap<Source, Source>, mut source: Source) -> Source {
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
                let known = self.at(address).map(|(_, _, number)| number);
                if growth == 0 {
                    return known;
                }
                // Only an expandable segment grows from within.
                let number = known.unwrap_or_else(|| {
                    self.captures.push(None);
                    self.captures.len() - 1
                });
                self.held.insert(address, (address.saturating_add(growth.max(bytes)), number));
                return Some(number);
            }
            What::Released { address } => {
                let (start, end, _) = self.at(address)?;
                self.held.remove(&start);
                self.reserved = self.reserved.saturating_sub(end - start);
            }
            What::Holds { bytes: 0 } => (self.held, self.reserved) = Default::default(),
            _ => {}
        }
        None
    }

    /// The start, the end and the number of the segment that holds `address`.
    fn at(&self, address: u64) -> Option<(u64, u64, usize)> {
        let (&start, &(end, number)) = self.held.range(..=address).next_back()?;
        (address < end).then_some((start, end, number))
    }
}
