//! Accounts for every MiB at one moment.

use super::{RecordedRun, Use};
use crate::io::size::Mib;
use crate::ledger::{MIB, StackId, What};
use crate::recording::replay::{self, Moment, Unusable};
use crate::recording::{Recording, Site};
use itertools::Itertools;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// Which moment is explained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WhichMoment {
    /// The one that sets the minimum in a replay.
    PredictedMinimum,
    /// The fullest of the run itself.
    Peak,
}

/// What a part of the memory is. The names are released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    Context,
    /// What the driver took by itself: kernels, stacks and the device heap.
    Kernels,
    /// What one of CUDA's libraries took for itself.
    Library,
    /// The program's own, which it keeps until its work is done.
    Throughout,
    /// The program's own, which it frees again.
    Temporary,
    /// What PyTorch's allocator holds beyond its tensors.
    Cached,
    /// The rest of what the program took: idle in the driver's pools, in graphs, or rounding.
    Other,
}

/// The bytes of one kind that one stack asked for. Only libraries and the program have stacks.
pub struct StackShare {
    pub kind: MemoryKind,
    pub stack: StackId,
    pub bytes: u64,
}

/// The parts of one kind and site.
pub struct SiteShare {
    pub kind: MemoryKind,
    pub site: Site,
    pub mib: Mib,
}

/// Who holds the memory at one moment.
pub struct Breakdown {
    pub basis: WhichMoment,
    /// How many events had happened.
    pub events: usize,
    pub level: Mib,
    /// How many processes have a context.
    pub processes: usize,
    pub parts: Vec<StackShare>,
    /// The largest first. They add up to `level`.
    pub rows: Vec<SiteShare>,
}

impl MemoryKind {
    /// What it is called, and what it is if no site says.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Context => ("context", "CUDA context"),
            Self::Kernels => ("kernels", "kernels and stacks"),
            Self::Library => ("library", ""),
            Self::Throughout => ("throughout", ""),
            Self::Temporary => ("temporary", ""),
            Self::Cached => ("cached", "cached, or lost to split blocks"),
            Self::Other => ("other", "idle pools, graphs and rounding"),
        }
    }
}

impl Breakdown {
    /// Who holds the memory at the moment that sets the predicted minimum.
    pub fn at_minimum(run: &RecordedRun) -> Result<Self, Unusable> {
        let Recording { header, events, .. } = &run.recording;
        let moment = replay::tightest_moment(events, &header.pytorch_settings, run.gpu)?;
        Ok(Self::of(run, &moment, WhichMoment::PredictedMinimum))
    }

    pub fn at_peak(run: &RecordedRun) -> Self {
        Self::of(run, &run.peak(), WhichMoment::Peak)
    }

    fn of(run: &RecordedRun, moment: &Moment, basis: WhichMoment) -> Self {
        let mut recorded = HashMap::new();
        for event in
            run.recording.events[..moment.events].iter().filter(|it| u32::from(it.gpu) == run.gpu)
        {
            if let What::Parts { context_mib, implicit_mib } = event.what {
                recorded
                    .insert(event.pid, [context_mib, implicit_mib].map(|mib| u64::from(mib) * MIB));
            }
        }
        // The newest first: any that no longer fit went unseen, as when their context was destroyed.
        let live = run.holdings.iter().rev().filter(|it| it.is_held_after(moment.events));
        let live = live.into_group_map_by(|it| it.pid);

        let (mut bytes, mut sites) = (BTreeMap::<_, u64>::new(), HashMap::new());
        for (pid, held) in &moment.held {
            // Each part is taken out of what the process holds, so that they add up to just that.
            let mut take = |kind, stack, wanted: u64, room: &mut u64| {
                *bytes.entry((kind, stack)).or_default() += wanted.min(*room);
                *room = room.saturating_sub(wanted);
            };
            let (mut reserved, mut outside) = (held.reserved, held.outside);
            let [context, implicit] = recorded.get(pid).copied().unwrap_or_default();
            take(MemoryKind::Context, 0, context, &mut outside);
            for it in live.get(pid).into_iter().flatten().filter(|it| it.used_as != Use::Segment) {
                let site = sites.entry(it.stack).or_insert_with(|| run.site(it.stack));
                let kind = match it.lasts {
                    _ if site.is_a_cuda_library => MemoryKind::Library,
                    true => MemoryKind::Throughout,
                    false => MemoryKind::Temporary,
                };
                let room = if it.used_as == Use::Tensor { &mut reserved } else { &mut outside };
                take(kind, it.stack, it.bytes, room);
            }
            take(MemoryKind::Kernels, 0, implicit, &mut outside);
            take(MemoryKind::Cached, 0, u64::MAX, &mut reserved);
            take(MemoryKind::Other, 0, u64::MAX, &mut outside);
        }

        let parts =
            bytes.into_iter().map(|((kind, stack), bytes)| StackShare { kind, stack, bytes });
        let parts = parts.filter(|part| part.bytes > 0).collect_vec();
        let mut by_site = BTreeMap::<_, u64>::new();
        for StackShare { kind, stack, bytes } in &parts {
            *by_site.entry((*kind, sites.get(stack).cloned().unwrap_or_default())).or_default() +=
                bytes;
        }
        let rows = in_whole_mib(by_site);
        Self {
            basis,
            events: moment.events,
            level: rows.iter().map(|row| row.mib).sum(),
            processes: moment.held.values().filter(|held| held.outside > 0).count(),
            parts,
            rows,
        }
    }

    /// The MiB of the rows that are `wanted`.
    pub fn mib(&self, wanted: impl Fn(&SiteShare) -> bool) -> Mib {
        self.rows.iter().filter(|row| wanted(row)).map(|row| row.mib).sum()
    }
}

/// Rounds so that the sum stays true: those with the largest fractions go up, and the others down.
pub fn in_whole_mib(bytes: BTreeMap<(MemoryKind, Site), u64>) -> Vec<SiteShare> {
    let rounded_up = bytes.values().map(|bytes| bytes % MIB).sum::<u64>().div_ceil(MIB);
    let by_fraction = bytes.into_iter().sorted_by_key(|(_, bytes)| Reverse(bytes % MIB));
    let row = |(rank, ((kind, site), bytes))| SiteShare {
        kind,
        site,
        mib: bytes / MIB + u64::from(rank < rounded_up),
    };
    let rows = (0..).zip(by_fraction).map(row).filter(|row| row.mib > 0);
    rows.sorted_by_cached_key(|row| (Reverse(row.mib), row.kind, row.site.clone())).collect()
}
