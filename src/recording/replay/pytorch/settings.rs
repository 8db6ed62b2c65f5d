//! The allocator's options, and the sizes that follow from them. Sizes are bytes.

use crate::ledger::MIB;

/// Every block's size is a multiple of this.
pub const SMALLEST_BLOCK: u64 = 512;
/// A tensor up to this size is small.
pub const LARGEST_SMALL: u64 = MIB;
/// The size of each segment of a small pool.
pub const SMALL_SEGMENT: u64 = 2 * MIB;
/// A tensor from this size on gets a segment of its own size.
const OWN_SEGMENT_FROM: u64 = 10 * MIB;

/// Which of two cached blocks of one size is taken. The rule depends on the version of PyTorch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ties {
    /// Up to 2.11: the one at the lower address.
    #[default]
    LowerAddress,
    /// From 2.13: the one in the older segment, and within a segment the lower.
    OlderSegment,
    /// In 2.12: the one that was cut off earlier.
    OlderBlock,
}

/// The options of `PYTORCH_ALLOC_CONF` that decide where tensors go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AllocatorSettings {
    /// `expandable_segments`: segments grow and shrink by pages.
    pub is_expandable: bool,
    /// `max_split_size_mb`: a block of this size or more is *oversize*, and is never split.
    pub max_split: u64,
    /// `max_non_split_rounding_mb`: an oversize block is not used if it would waste this much.
    pub max_waste: u64,
    /// `large_segment_size_mb`: the segment that tensors of a middling size share.
    pub large_segment: u64,
    pub ties: Ties,
}

impl AllocatorSettings {
    /// Reads a value such as `max_split_size_mb:128,expandable_segments:True`. Anything that it
    /// gets wrong only makes the model differ from the recording.
    pub fn parse(text: &str) -> Self {
        let value = |key: &str| {
            let pairs = text.split(',').filter_map(|part| part.split_once(':'));
            pairs.filter(|pair| pair.0.trim() == key).map(|pair| pair.1.trim()).next_back()
        };
        let size =
            |key| Some(u64::from(value(key)?.parse::<u32>().ok().filter(|&it| it > 0)?) * MIB);
        let large_segment = size("large_segment_size_mb").unwrap_or(20 * MIB).max(OWN_SEGMENT_FROM);
        Self {
            is_expandable: value("expandable_segments") == Some("True"),
            max_split: size("max_split_size_mb").unwrap_or(u64::MAX),
            max_waste: size("max_non_split_rounding_mb").unwrap_or(large_segment),
            large_segment,
            ties: Ties::default(),
        }
    }

    /// The size of the segment that is taken for a block of `size`.
    pub fn segment_for(self, size: u64, is_small: bool) -> u64 {
        match size {
            _ if is_small => SMALL_SEGMENT,
            ..OWN_SEGMENT_FROM => self.large_segment,
            _ => size.next_multiple_of(SMALL_SEGMENT),
        }
    }

    /// The unit in which an expandable segment grows and shrinks.
    pub fn page(self, is_small: bool) -> u64 {
        if is_small { SMALL_SEGMENT } else { self.large_segment }
    }
}

/// The block size for a request of `bytes`. With `roundup_power2_divisions`, it is the next of so
/// many even steps from one power of two to the next.
pub fn rounded(bytes: u64, divisions: u16) -> u64 {
    let divisions = u64::from(divisions);
    if divisions > 1 && bytes > SMALLEST_BLOCK * divisions {
        bytes.next_multiple_of(1 << (bytes.ilog2() - divisions.ilog2()))
    } else {
        bytes.max(1).next_multiple_of(SMALLEST_BLOCK)
    }
}
