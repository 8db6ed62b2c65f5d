//! One recorded run on one GPU: its holdings, how each event changes them, and its peak.

use super::callers::users_callers;
use super::holdings::{self, Holding, Use};
use super::roles::is_in_a_backward_pass;
use super::training;
use crate::io::size::Mib;
use crate::ledger::{Event, StackId, What};
use crate::recording::replay::{Held, Moment};
use crate::recording::{Recording, Refusal, Site, Stacks};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// Recorded levels are clamped to this size, which no real one reaches, so that their sums cannot
/// overflow.
const LARGEST: u64 = 1 << 40;

/// What one recorded run did on one GPU.
pub struct RecordedRun {
    pub recording: Recording,
    pub stacks: Stacks,
    pub gpu: u32,
    /// The run's tensors and blocks, in the order in which they were made.
    pub holdings: Vec<Holding>,
}

impl RecordedRun {
    /// Reads a run that passed, with each stack as it was recorded. Baselines name their owners by
    /// those stacks.
    pub fn as_recorded(path: &Path, gpu: u32) -> Result<Self> {
        Self::of(Recording::read(path), path, |_| gpu)
    }

    /// Reads a run that passed, and follows its training steps.
    pub fn read(path: &Path, gpu: u32) -> Result<Self> {
        Self::as_recorded(path, gpu).map(Self::with_training_steps)
    }

    /// The run that an estimate's steps stand for, with its training steps followed.
    pub fn of_an_estimate(recording: Recording) -> Result<Self> {
        Self::of(Ok(recording), "the estimate".as_ref(), |_| 0).map(Self::with_training_steps)
    }

    /// Reads a run that ran out of memory, on the GPU that refused it, or else on `usual_gpu`.
    pub fn read_failure(path: &Path, usual_gpu: u32) -> Result<Self> {
        let gpu = |refused: &[Refusal]| refused.last().and_then(|it| it.gpu).unwrap_or(usual_gpu);
        Self::of(Recording::read_failure(path), path, gpu).map(Self::with_training_steps)
    }

    fn of(
        recording: Result<Recording>,
        path: &Path,
        choose_gpu: impl Fn(&[Refusal]) -> u32,
    ) -> Result<Self> {
        let mut recording = recording.with_context(|| format!("cannot read {}", path.display()))?;
        let Some(stacks) = recording.stacks.take() else {
            bail!("{} has no stacks: an earlier version of minvram recorded it", path.display());
        };
        let gpu = choose_gpu(recording.header.refused.as_deref().unwrap_or_default());
        Ok(Self { holdings: holdings::list(&recording.events, gpu), recording, stacks, gpu })
    }

    /// Works out the facts that roles need, and puts each request of a backward pass under the line
    /// that called `backward()`.
    fn with_training_steps(mut self) -> Self {
        let Self { recording: Recording { header, events, .. }, stacks, holdings, .. } = &mut self;
        training::follow(holdings, stacks, events, header.refused.is_some());
        let mut joined = HashMap::new();
        let mut put_under = |stack: &mut StackId, call: StackId| {
            *stack = *joined.entry((*stack, call)).or_insert_with(|| {
                let is_backward = is_in_a_backward_pass(&stacks.frames(*stack));
                if is_backward { stacks.join(*stack, call) } else { *stack }
            });
        };
        for refusal in header.refused.iter_mut().flatten() {
            let is_earlier = |it: &&Holding| {
                it.used_as != Use::Segment && (it.made_at as usize) < refusal.events
            };
            if let Some(call) = holdings.iter().rfind(is_earlier).and_then(|it| it.backward_call) {
                put_under(&mut refusal.stack, call);
            }
        }
        for holding in holdings {
            holding.backward_call.inspect(|&call| put_under(&mut holding.stack, call));
        }
        self
    }

    /// Where `refusal` was asked for, with the user's line that called that one.
    pub fn site_of_refusal(&self, refusal: &Refusal) -> Site {
        let callers = users_callers(&self.stacks, refusal.stack, &self.recording.header.folder);
        Site { caller: callers.into_iter().next().unwrap_or_default(), ..self.site(refusal.stack) }
    }

    /// The first and the last request that it was refused. Empty for a run that passed.
    pub fn refusals(&self) -> &[Refusal] {
        self.recording.header.refused.as_deref().unwrap_or_default()
    }

    /// The size of the request that it died of. `None` if it worked on after its last refusal.
    pub fn fatal_request(&self) -> Option<Mib> {
        self.refusals().last().filter(|_| !self.recording.header.worked_on)?.mib()
    }

    /// Where the request with this `stack` was made.
    pub fn site(&self, stack: StackId) -> Site {
        Site::for_a_reader(&self.stacks.frames(stack), &self.recording.header.folder)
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

    /// The bytes that `event`'s process now holds on this GPU, if the event reports that.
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
        self.moment_after(events)
    }

    /// The moment at which so many `events` have happened.
    pub fn moment_after(&self, events: usize) -> Moment {
        let events = events.min(self.recording.events.len());
        let level = |&event: &Event| {
            Some((event.pid, Held { outside: self.level_in(event)?, ..Held::default() }))
        };
        let mut held =
            BTreeMap::from_iter(self.recording.events[..events].iter().filter_map(level));
        for it in
            self.holdings.iter().filter(|it| it.used_as == Use::Segment && it.is_held_after(events))
        {
            held.entry(it.pid).and_modify(|Held { reserved, outside, .. }| {
                let bytes = it.bytes.min(*outside);
                (*reserved, *outside) = (*reserved + bytes, *outside - bytes);
            });
        }
        Moment { events, held }
    }
}
