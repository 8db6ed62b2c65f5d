//! Lists each tensor and block of a run with its lifetime, and finds the run's peak.

use super::Run;
use crate::ledger::{Event, StackId, What};
use crate::recording::replay::{Held, Moment};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};

/// The `freed_at` of what the program never freed.
const NEVER: u32 = u32::MAX;
/// No real size is this large. Sums of smaller ones cannot overflow.
const LARGEST: u64 = 1 << 40;

/// Some memory, from the event that made it to the one that freed it.
pub struct Holding {
    pub pid: u32,
    pub bytes: u64,
    pub stack: StackId,
    pub used_as: Use,
    /// Whether it stays until its process's work is done.
    pub lasts: bool,
    made_at: u32,
    freed_at: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Tensor,
    /// A block of the driver's that PyTorch cuts its tensors from.
    Segment,
    /// Any other block of the driver's.
    Block,
}

impl Holding {
    /// Whether it is held once so many `events` have happened.
    pub fn is_held_after(&self, events: usize) -> bool {
        (self.made_at as usize) < events && events <= self.freed_at as usize
    }
}

/// What one process holds, as positions in the list of holdings, by address.
#[derive(Default)]
struct Live {
    tensors: HashMap<u64, usize>,
    blocks: BTreeMap<u64, usize>,
}

/// All that `events` make on `gpu`.
pub fn list(events: &[Event], gpu: u32) -> Vec<Holding> {
    let (mut all, mut processes) = (Vec::<Holding>::new(), HashMap::<u32, Live>::new());
    // For each process, the event from which on only its shutdown frees memory.
    let mut closed_at = HashMap::new();
    for (at, &Event { pid, gpu: its_gpu, what }) in (0..).zip(events) {
        let (live, is_here) = (processes.entry(pid).or_default(), u32::from(its_gpu) == gpu);
        let new = |bytes, stack, used_as| Holding {
            pid,
            bytes,
            stack,
            used_as,
            lasts: false,
            made_at: at,
            freed_at: NEVER,
        };
        let mut ended = Vec::new();
        match what {
            What::Made { address, bytes, stack, .. } if is_here => {
                for (&start, &block) in live.blocks.range(..address.saturating_add(bytes)).rev() {
                    if start.saturating_add(all[block].bytes) <= address {
                        break;
                    }
                    all[block].used_as = Use::Segment;
                }
                ended.extend(live.tensors.insert(address, all.len()));
                all.push(new(bytes, stack, Use::Tensor));
            }
            What::Took { address, bytes, stack } if is_here => {
                ended.extend(live.blocks.insert(address, all.len()));
                all.push(new(bytes, stack, Use::Block));
            }
            What::Mapped { handle, address } => {
                let block = live.blocks.remove(&handle);
                ended.extend(block.and_then(|block| live.blocks.insert(address, block)));
            }
            What::Freed { address, .. } if is_here => ended.extend(live.tensors.remove(&address)),
            What::GaveBack { address } => ended.extend(live.blocks.remove(&address)),
            What::Holds { bytes: 0 } if is_here => {
                let Live { tensors, blocks } = std::mem::take(live);
                ended.extend(tensors.into_values().chain(blocks.into_values()));
                ended.iter().for_each(|&held| all[held].lasts = true);
            }
            What::Closing => drop(closed_at.insert(pid, at)),
            _ => {}
        }
        ended.into_iter().for_each(|held| all[held].freed_at = at);
    }
    mark_those_that_last(&mut all, &closed_at);
    all
}

/// A holding lasts if the program never frees it, unless it is only what the last turn of a loop
/// left behind. So does one that it frees in tidying up: after its last request, and after at least
/// half of all that came and went.
fn mark_those_that_last(all: &mut [Holding], closed_at: &HashMap<u32, u32>) {
    let owned = all.iter_mut().filter(|it| it.used_as != Use::Segment);
    for (pid, own) in owned.into_group_map_by(|it| it.pid) {
        let last_request = own.last().map_or(0, |it| it.made_at);
        let passing = own.iter().filter(|it| it.freed_at < last_request);
        let middle = passing.clone().nth(passing.count() / 2).map_or(NEVER, |it| it.made_at);
        let mut by_stack = HashMap::<_, Turns>::new();
        for it in &own {
            by_stack.entry(it.stack).or_default().add(it, it.freed_at < last_request);
        }
        let (closing, mut first_later_free) =
            (closed_at.get(&pid).copied().unwrap_or(NEVER), NEVER);
        for it in own.into_iter().rev() {
            it.lasts = match it.lasts || it.freed_at >= closing {
                true => !by_stack[&it.stack].left_behind(it),
                false => it.freed_at > last_request.max(first_later_free) && it.made_at < middle,
            };
            first_later_free = it.freed_at.min(first_later_free);
        }
    }
}

/// What one stack has made, as far as it looks like the turns of a loop.
#[derive(Default)]
struct Turns {
    /// How many more of its holdings were freed in the work than were not.
    lead: i64,
    /// Of those that were: when the first was made, and the smallest and the largest size.
    freed: Option<(u32, u64, u64)>,
}

impl Turns {
    fn add(&mut self, holding: &Holding, is_freed_in_the_work: bool) {
        self.lead += if is_freed_in_the_work { 1 } else { -1 };
        if is_freed_in_the_work {
            let &Holding { made_at, bytes, .. } = holding;
            let (_, smallest, largest) = self.freed.get_or_insert((made_at, bytes, bytes));
            (*smallest, *largest) = (bytes.min(*smallest), bytes.max(*largest));
        }
    }

    /// Whether `holding` follows others of about its size, most of which were freed.
    fn left_behind(&self, holding: &Holding) -> bool {
        self.freed.is_some_and(|(first, smallest, largest)| {
            self.lead > 0
                && first < holding.made_at
                && (smallest / 2..=largest * 2).contains(&holding.bytes)
        })
    }
}

impl Run {
    /// Each event, with the holdings that it makes (`true`) or frees (`false`).
    pub fn changes(&self) -> impl Iterator<Item = (Event, Vec<(&Holding, bool)>)> {
        let mut made = self.holdings.iter().peekable();
        let mut freed = self.holdings.iter().sorted_unstable_by_key(|it| it.freed_at).peekable();
        (0..).zip(&self.recording.events).map(move |(at, &event)| {
            let made = made.next_if(|it| it.made_at == at).map(|it| (it, true));
            let freed = freed.peeking_take_while(|it| it.freed_at == at).map(|it| (it, false));
            (event, freed.chain(made).collect())
        })
    }

    /// What `event` says that its process holds on this GPU, if it does.
    pub fn level_in(&self, event: Event) -> Option<u64> {
        match event.what {
            What::Holds { bytes } if u32::from(event.gpu) == self.gpu => Some(bytes.min(LARGEST)),
            _ => None,
        }
    }
}

/// The moment at which `run` holds the most. Among equals it is the first with the most in use.
pub fn peak(run: &Run) -> Moment {
    let (mut levels, mut level, mut in_use) = (HashMap::new(), 0, 0);
    let (mut highest, mut events) = ((0, 0), 0);
    for (count, (event, changes)) in (1..).zip(run.changes()) {
        if let Some(bytes) = run.level_in(event) {
            level = level - levels.insert(event.pid, bytes).unwrap_or(0) + bytes;
        }
        for (it, is_made) in changes.into_iter().filter(|it| it.0.used_as != Use::Segment) {
            in_use = if is_made { in_use + it.bytes } else { in_use - it.bytes };
        }
        if (level, in_use) > highest {
            (highest, events) = ((level, in_use), count);
        }
    }

    let level =
        |&event: &Event| Some((event.pid, Held { reserved: 0, outside: run.level_in(event)? }));
    let mut held = BTreeMap::from_iter(run.recording.events[..events].iter().filter_map(level));
    for it in
        run.holdings.iter().filter(|it| it.used_as == Use::Segment && it.is_held_after(events))
    {
        held.entry(it.pid).and_modify(|Held { reserved, outside }| {
            let bytes = it.bytes.min(*outside);
            (*reserved, *outside) = (*reserved + bytes, *outside - bytes);
        });
    }
    Moment { events, held }
}
