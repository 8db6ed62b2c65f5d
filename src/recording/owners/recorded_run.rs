//! One recorded run on one GPU: its holdings, how each event changes them, and its peak.

use super::holdings::{self, Holding, Use};
use crate::ledger::{Event, StackId, What};
use crate::recording::replay::{Held, Moment};
use crate::recording::{Recording, Site, Stacks};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// No real size is this large. Sums of smaller ones cannot overflow.
const LARGEST: u64 = 1 << 40;

/// What one recorded run did on one GPU.
pub struct RecordedRun {
    pub recording: Recording,
    pub stacks: Stacks,
    pub gpu: u32,
    /// In the order in which they were made.
    pub holdings: Vec<Holding>,
}

impl RecordedRun {
    pub fn read(path: &Path, gpu: u32) -> Result<Self> {
        let mut recording =
            Recording::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let Some(stacks) = recording.stacks.take() else {
            bail!("{} has no stacks: an earlier version of minvram recorded it", path.display());
        };
        Ok(Self { holdings: holdings::list(&recording.events, gpu), recording, stacks, gpu })
    }

    /// Where the request with this `stack` was made.
    pub fn site(&self, stack: StackId) -> Site {
        Site::of_frames(&self.stacks.frames(stack), &self.recording.header.folder)
    }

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

    /// The moment at which the run holds the most. Among equals it is the first with the most in use.
    pub fn peak(&self) -> Moment {
        let (mut levels, mut level, mut in_use) = (HashMap::new(), 0, 0);
        let (mut highest, mut events) = ((0, 0), 0);
        for (count, (event, changes)) in (1..).zip(self.changes()) {
            if let Some(bytes) = self.level_in(event) {
                level = level - levels.insert(event.pid, bytes).unwrap_or(0) + bytes;
            }
            for (it, is_made) in changes.into_iter().filter(|it| it.0.used_as != Use::Segment) {
                in_use = if is_made { in_use + it.bytes } else { in_use - it.bytes };
            }
            if (level, in_use) > highest {
                (highest, events) = ((level, in_use), count);
            }
        }

        let level = |&event: &Event| {
            Some((event.pid, Held { reserved: 0, outside: self.level_in(event)? }))
        };
        let mut held =
            BTreeMap::from_iter(self.recording.events[..events].iter().filter_map(level));
        for it in
            self.holdings.iter().filter(|it| it.used_as == Use::Segment && it.is_held_after(events))
        {
            held.entry(it.pid).and_modify(|Held { reserved, outside }| {
                let bytes = it.bytes.min(*outside);
                (*reserved, *outside) = (*reserved + bytes, *outside - bytes);
            });
        }
        Moment { events, held }
    }
}
