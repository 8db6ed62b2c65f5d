//! Packs items of many sizes into the fewest equal bins. Pure.
//!
//! First fit decreasing gives a quick packing. With few items, an exact search then improves it.

use crate::io::size::Mib;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// The exact search is exponential, so it is skipped with more items than this.
const MOST_SEARCHED_ITEMS: u64 = 120;
/// One search gives up after this many steps.
const MOST_STEPS: u32 = 200_000;

/// `count` items of one `size`, which is at least 1 and at most the bin's size.
#[derive(Clone, Copy)]
pub struct Kind {
    pub size: Mib,
    pub count: u64,
}

/// Maps a bin's contents, as pairs of a kind's position and a count, to how many bins hold that.
pub type Layout = BTreeMap<Vec<(usize, u64)>, u64>;

/// A packing, with a bound on how much better another could be.
pub struct Packed {
    pub layout: Layout,
    /// No packing has fewer bins.
    pub lower_bound: u64,
}

/// Packs `kinds` into bins of size `bin`, using as few as the search can find within its limits.
pub fn pack(kinds: &[Kind], bin: Mib) -> Packed {
    let mut packed =
        Packed { layout: largest_first(kinds, bin), lower_bound: lower_bound(kinds, bin) };
    if kinds.iter().map(|kind| kind.count).sum::<u64>() > MOST_SEARCHED_ITEMS {
        return packed;
    }
    let items = kinds
        .iter()
        .enumerate()
        .flat_map(|(at, kind)| (0..kind.count).map(move |_| (kind.size, at)));
    let items = items.sorted().rev().collect_vec();
    while packed.bins() > packed.lower_bound {
        let rooms = vec![bin; packed.bins() as usize - 1];
        let mut search = Search { items: &items, rooms, places: Vec::new(), steps: 0 };
        if search.place(items.iter().map(|(size, _)| size).sum()) {
            let bins = search
                .places
                .iter()
                .zip(&items)
                .map(|(&place, &(_, kind))| (place, kind))
                .into_group_map();
            let contents = bins.into_values().map(|kinds| {
                kinds
                    .into_iter()
                    .counts()
                    .into_iter()
                    .map(|(kind, count)| (kind, count as u64))
                    .sorted()
                    .collect_vec()
            });
            packed.layout = contents
                .counts()
                .into_iter()
                .map(|(contents, bins)| (contents, bins as u64))
                .collect();
        } else if search.steps > MOST_STEPS {
            break;
        } else {
            packed.lower_bound = packed.bins();
        }
    }
    packed
}

impl Packed {
    pub fn bins(&self) -> u64 {
        self.layout.values().sum()
    }
}

/// Packs by first fit decreasing. Bins with equal contents are filled all at once.
fn largest_first(kinds: &[Kind], bin: Mib) -> Layout {
    let mut left = kinds.iter().map(|kind| kind.count).collect_vec();
    let mut waiting: BTreeSet<_> =
        kinds.iter().enumerate().map(|(at, kind)| (kind.size, at)).collect();
    let mut layout = Layout::new();
    while !waiting.is_empty() {
        let (mut room, mut below, mut contents) = (bin, (bin, usize::MAX), Vec::new());
        while let Some(&(size, at)) = waiting.range(..below.min((room, usize::MAX))).next_back() {
            let count = left[at].min(room / size);
            contents.push((at, count));
            (room, below) = (room - count * size, (size, at));
        }
        let Some(bins) = contents.iter().map(|&(at, count)| left[at] / count).min() else {
            break;
        };
        for &(at, count) in &contents {
            left[at] -= bins * count;
            if left[at] == 0 {
                waiting.remove(&(kinds[at].size, at));
            }
        }
        contents.sort();
        *layout.entry(contents).or_default() += bins;
    }
    layout
}

/// A number of bins that no packing beats. It goes by the total size; and for each size, by the
/// items at least that large, of which a bin holds only so many.
fn lower_bound(kinds: &[Kind], bin: Mib) -> u64 {
    let total: u128 = kinds.iter().map(|kind| u128::from(kind.size) * u128::from(kind.count)).sum();
    let by_count =
        kinds.iter().sorted_by_key(|kind| kind.size).rev().scan(0, |larger: &mut u64, kind| {
            *larger += kind.count;
            Some(larger.div_ceil(bin / kind.size))
        });
    by_count.fold(total.div_ceil(bin.into()) as u64, u64::max)
}

/// A backtracking search for a way to put all the items into a fixed number of bins.
struct Search<'a> {
    /// Each item's size and kind, the largest first.
    items: &'a [(Mib, usize)],
    /// The room left in each bin.
    rooms: Vec<Mib>,
    /// The bin of each item that has been placed so far.
    places: Vec<usize>,
    steps: u32,
}

impl Search<'_> {
    /// Places the remaining items, which add up to `size_left`. Returns false if that cannot be
    /// done, or the steps run out.
    fn place(&mut self, size_left: Mib) -> bool {
        let Some(&(size, _)) = self.items.get(self.places.len()) else {
            return true;
        };
        self.steps += 1;
        let smallest = self.items[self.items.len() - 1].0;
        if self.steps > MOST_STEPS
            || self.rooms.iter().filter(|&&room| room >= smallest).sum::<Mib>() < size_left
        {
            return false;
        }
        // Equal items can swap places, as can bins with equal room, so only one order is tried.
        let first = self
            .places
            .last()
            .filter(|_| self.items[self.places.len() - 1].0 == size)
            .map_or(0, |&last| last);
        for bin in first..self.rooms.len() {
            if self.rooms[bin] < size || self.rooms[first..bin].contains(&self.rooms[bin]) {
                continue;
            }
            self.rooms[bin] -= size;
            self.places.push(bin);
            if self.place(size_left - size) {
                return true;
            }
            self.places.pop();
            self.rooms[bin] += size;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// The true fewest bins, found by trying every order of the items.
    fn fewest(sizes: &[Mib], bin: Mib) -> u64 {
        let next_fit = |order: Vec<&Mib>| {
            order
                .iter()
                .fold((0, 0), |(bins, room), &&size| {
                    if size <= room { (bins, room - size) } else { (bins + 1, bin - size) }
                })
                .0
        };
        sizes.iter().permutations(sizes.len()).map(next_fit).min().unwrap()
    }

    /// Asserts that every item is placed, no bin overflows, and the lower bound holds.
    fn assert_valid(kinds: &[Kind], bin: Mib, packed: &Packed) {
        let mut placed = vec![0; kinds.len()];
        for (contents, bins) in &packed.layout {
            assert!(contents.iter().map(|&(at, count)| kinds[at].size * count).sum::<Mib>() <= bin);
            contents.iter().for_each(|&(at, count)| placed[at] += count * bins);
        }
        assert_eq!(placed, kinds.iter().map(|kind| kind.count).collect_vec());
        assert!(packed.lower_bound <= packed.bins());
    }

    #[test]
    fn it_finds_what_largest_first_misses() {
        let kinds = [Kind { size: 4, count: 2 }, Kind { size: 3, count: 4 }];
        assert_eq!(
            (largest_first(&kinds, 10).values().sum::<u64>(), pack(&kinds, 10).bins()),
            (3, 2)
        );
    }

    #[test]
    fn the_exact_packing_saves_a_card_on_a_realistic_mix() {
        let l4 = 22_518;
        let kinds = [Kind { size: 5846, count: 9 }, Kind { size: 9522, count: 9 }];
        let packed = pack(&kinds, l4);
        assert_valid(&kinds, l4, &packed);
        assert_eq!(largest_first(&kinds, l4).values().sum::<u64>(), 8);
        assert_eq!(packed.bins(), 7);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_small_mix_gets_the_fewest_bins(sizes in prop::collection::vec(2..12u64, 1..8)) {
            let counts = sizes.iter().counts();
            let kinds = counts
                .into_iter()
                .map(|(&size, count)| Kind { size, count: count as u64 })
                .collect_vec();
            let packed = pack(&kinds, 17);
            assert_valid(&kinds, 17, &packed);
            prop_assert_eq!([packed.bins(), packed.lower_bound], [fewest(&sizes, 17); 2]);
        }

        #[test]
        fn a_large_mix_is_all_placed(
            kinds in prop::collection::vec((1..=22_518u64, 1..1_000_000u64), 1..30)
        ) {
            let kinds = kinds.into_iter().map(|(size, count)| Kind { size, count }).collect_vec();
            assert_valid(&kinds, 22_518, &pack(&kinds, 22_518));
        }
    }
}
