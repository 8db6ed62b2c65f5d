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

/// A group of `count` items of one `size`, which is at least 1 and at most the bin's size.
#[derive(Clone, Copy)]
pub struct ItemGroup {
    pub size: Mib,
    pub count: u64,
}

/// What one bin holds, as pairs of a group's position and a count of its items.
pub type BinContents = Vec<(usize, u64)>;

/// For each way that bins are filled, how many bins are filled so.
pub type Layout = BTreeMap<BinContents, u64>;

/// A packing, with a bound on how much better another could be.
pub struct Packed {
    pub layout: Layout,
    /// No packing has fewer bins.
    pub lower_bound: u64,
}

/// Packs `groups` into bins of size `bin`, using as few as the search can find within its limits.
pub fn pack(groups: &[ItemGroup], bin: Mib) -> Packed {
    let mut packed =
        Packed { layout: largest_first(groups, bin), lower_bound: lower_bound(groups, bin) };
    if groups.iter().map(|group| group.count).sum::<u64>() > MOST_SEARCHED_ITEMS {
        return packed;
    }
    let items = groups
        .iter()
        .enumerate()
        .flat_map(|(at, group)| (0..group.count).map(move |_| (group.size, at)));
    let items = items.sorted().rev().collect_vec();
    while packed.bins() > packed.lower_bound {
        let rooms = vec![bin; packed.bins() as usize - 1];
        let mut search = ExactPacker { items: &items, rooms, places: Vec::new(), steps: 0 };
        if search.place(items.iter().map(|(size, _)| size).sum()) {
            packed.layout = search.layout();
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
fn largest_first(groups: &[ItemGroup], bin: Mib) -> Layout {
    let mut left = groups.iter().map(|group| group.count).collect_vec();
    let mut waiting: BTreeSet<_> =
        groups.iter().enumerate().map(|(at, group)| (group.size, at)).collect();
    let mut layout = Layout::new();
    while !waiting.is_empty() {
        // Fill one bin with the largest items that still fit, and then as many more alike as can
        // be.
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
                waiting.remove(&(groups[at].size, at));
            }
        }
        contents.sort();
        *layout.entry(contents).or_default() += bins;
    }
    layout
}

/// A number of bins that no packing beats. It goes by the total size; and for each size, by the
/// items at least that large, of which a bin holds only so many.
fn lower_bound(groups: &[ItemGroup], bin: Mib) -> u64 {
    let total: u128 =
        groups.iter().map(|group| u128::from(group.size) * u128::from(group.count)).sum();
    let by_count =
        groups.iter().sorted_by_key(|group| group.size).rev().scan(0, |larger: &mut u64, group| {
            *larger += group.count;
            Some(larger.div_ceil(bin / group.size))
        });
    by_count.fold(total.div_ceil(bin.into()) as u64, u64::max)
}

/// A backtracking search for a way to put all the items into a fixed number of bins.
struct ExactPacker<'a> {
    /// Each item's size and group, the largest first.
    items: &'a [(Mib, usize)],
    /// The room left in each bin.
    rooms: Vec<Mib>,
    /// The bin of each item that has been placed so far.
    places: Vec<usize>,
    steps: u32,
}

impl ExactPacker<'_> {
    /// The layout of the items that have been placed.
    fn layout(&self) -> Layout {
        let mut bins = BTreeMap::<usize, BTreeMap<usize, u64>>::new();
        for (&bin, &(_, group)) in self.places.iter().zip(self.items) {
            *bins.entry(bin).or_default().entry(group).or_default() += 1;
        }
        let mut layout = Layout::new();
        for counts in bins.into_values() {
            *layout.entry(counts.into_iter().collect()).or_default() += 1;
        }
        layout
    }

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
        let first = match self.places.last() {
            Some(&last) if self.items[self.places.len() - 1].0 == size => last,
            _ => 0,
        };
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
    fn assert_valid(groups: &[ItemGroup], bin: Mib, packed: &Packed) {
        let mut placed = vec![0; groups.len()];
        for (contents, bins) in &packed.layout {
            assert!(
                contents.iter().map(|&(at, count)| groups[at].size * count).sum::<Mib>() <= bin
            );
            contents.iter().for_each(|&(at, count)| placed[at] += count * bins);
        }
        assert_eq!(placed, groups.iter().map(|group| group.count).collect_vec());
        assert!(packed.lower_bound <= packed.bins());
    }

    #[test]
    fn it_finds_what_largest_first_misses() {
        let groups = [ItemGroup { size: 4, count: 2 }, ItemGroup { size: 3, count: 4 }];
        assert_eq!(
            (largest_first(&groups, 10).values().sum::<u64>(), pack(&groups, 10).bins()),
            (3, 2)
        );
    }

    #[test]
    fn the_exact_packing_saves_a_card_on_a_realistic_mix() {
        let l4 = 22_518;
        let groups = [ItemGroup { size: 5846, count: 9 }, ItemGroup { size: 9522, count: 9 }];
        let packed = pack(&groups, l4);
        assert_valid(&groups, l4, &packed);
        assert_eq!(largest_first(&groups, l4).values().sum::<u64>(), 8);
        assert_eq!(packed.bins(), 7);
    }

    proptest! {
        #![proptest_config(crate::io::seeded::seeded())]

        #[test]
        fn a_small_mix_gets_the_fewest_bins(sizes in prop::collection::vec(2..12u64, 1..8)) {
            let counts = sizes.iter().counts();
            let groups = counts
                .into_iter()
                .map(|(&size, count)| ItemGroup { size, count: count as u64 })
                .collect_vec();
            let packed = pack(&groups, 17);
            assert_valid(&groups, 17, &packed);
            prop_assert_eq!([packed.bins(), packed.lower_bound], [fewest(&sizes, 17); 2]);
        }

        #[test]
        fn a_large_mix_is_all_placed(
            groups in prop::collection::vec((1..=22_518u64, 1..1_000_000u64), 1..30)
        ) {
            let groups = groups.into_iter().map(|(size, count)| ItemGroup { size, count }).collect_vec();
            assert_valid(&groups, 22_518, &pack(&groups, 22_518));
        }
    }
}
