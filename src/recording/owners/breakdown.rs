//! Accounts for every MiB at one moment.

use super::{RecordedRun, Role, Use, callers};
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
    /// The moment that sets the minimum in a replay.
    PredictedMinimum,
    /// The moment that sets the minimum in a replay of a run with no GPU.
    EstimatedMinimum,
    /// The moment at which the run itself held the most.
    Peak,
    /// The moment at which a run that ran out of memory was last refused.
    Refusal,
}

/// What a part of the memory is used for. The names are stored in `explain.csv`, and must not
/// change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    Context,
    /// What the driver took by itself: kernels, stacks and the device heap.
    Kernels,
    /// What one of CUDA's libraries took for itself.
    Library,
    /// The program's own memory, which it keeps until its work is done.
    Throughout,
    /// The program's own memory, which it frees again.
    Temporary,
    /// What PyTorch's allocator keeps for the tensors of CUDA graphs.
    Graphs,
    /// What it holds beyond that and its tensors.
    Cached,
    /// The rest of what the program took: idle in the driver's pools, in graphs, or rounding.
    Other,
}

/// The bytes of one kind and role that one stack asked for. Only libraries and the program have stacks.
pub struct StackShare {
    pub kind: MemoryKind,
    pub role: Role,
    pub stack: StackId,
    pub bytes: u64,
}

/// The MiB of one kind and role that were asked for at one site, whatever the rest of their stacks.
pub struct SiteShare {
    pub kind: MemoryKind,
    pub role: Role,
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
    /// The shares by site, the largest first. They add up to `level`.
    pub rows: Vec<SiteShare>,
}

impl MemoryKind {
    /// Whether a line of the program asked for it.
    pub fn is_the_programs_own(self) -> bool {
        matches!(self, Self::Throughout | Self::Temporary)
    }

    /// The kind's name, and a description for a kind that has no site to show. That is empty for
    /// the others.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Context => ("context", "CUDA context"),
            Self::Kernels => ("kernels", "kernels and stacks"),
            Self::Library => ("library", ""),
            Self::Throughout => ("throughout", ""),
            Self::Temporary => ("temporary", ""),
            Self::Graphs => ("graphs", "the pools of CUDA graphs"),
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

    /// Who holds the memory when a run that failed is last refused. If no request was refused, that
    /// is at its peak.
    pub fn at_refusal(run: &RecordedRun) -> Self {
        match run.refusals().last() {
            Some(last) => Self::of(run, &run.moment_after(last.events), WhichMoment::Refusal),
            None => Self::at_peak(run),
        }
    }

    /// Who holds the memory at `moment`, which is of the kind that `basis` says.
    pub fn of(run: &RecordedRun, moment: &Moment, basis: WhichMoment) -> Self {
        let mut recorded = HashMap::new();
        for event in
            run.recording.events[..moment.events].iter().filter(|it| u32::from(it.gpu) == run.gpu)
        {
            if let What::Parts { context_mib, implicit_mib } = event.what {
                recorded
                    .insert(event.pid, [context_mib, implicit_mib].map(|mib| u64::from(mib) * MIB));
            }
        }
        // Take the newest holdings first. Any old ones that no longer fit in what the process holds
        // were freed unseen, as when their context was destroyed.
        let live = run.holdings.iter().rev().filter(|it| it.is_held_after(moment.events));
        let live = live.into_group_map_by(|it| it.pid);

        let (mut bytes, mut sites) = (BTreeMap::<_, u64>::new(), HashMap::new());
        let mut roles = HashMap::new();
        let was_cut_short = run.recording.header.refused.is_some();
        for (pid, held) in &moment.held {
            // Each part is taken out of what the process holds, so that they add up to just that.
            let mut take = |kind, role, stack, wanted: u64, room: &mut u64| {
                *bytes.entry((kind, role, stack)).or_default() += wanted.min(*room);
                *room = room.saturating_sub(wanted);
            };
            let (mut reserved, mut outside) = (held.reserved, held.outside);
            let [context, implicit] = recorded.get(pid).copied().unwrap_or_default();
            take(MemoryKind::Context, Role::Cuda, 0, context, &mut outside);
            for it in live.get(pid).into_iter().flatten().filter(|it| it.used_as != Use::Segment) {
                let site = sites.entry(it.stack).or_insert_with(|| run.site(it.stack));
                let role = *roles
                    .entry((it.stack, it.life))
                    .or_insert_with(|| Role::of(&run.stacks.frames(it.stack), it.life));
                // A run that dies in the middle of a step never gets to free that step's tensors.
                let is_of_one_step = matches!(role, Role::Activations | Role::Logits);
                let kind = match it.lasts && !(was_cut_short && is_of_one_step) {
                    _ if site.is_a_cuda_library => MemoryKind::Library,
                    true => MemoryKind::Throughout,
                    false => MemoryKind::Temporary,
                };
                let room = if it.used_as == Use::Tensor { &mut reserved } else { &mut outside };
                take(kind, role, it.stack, it.bytes, room);
            }
            take(MemoryKind::Kernels, Role::Cuda, 0, implicit, &mut outside);
            take(MemoryKind::Graphs, Role::Graphs, 0, held.for_graphs, &mut reserved);
            take(MemoryKind::Cached, Role::Waste, 0, u64::MAX, &mut reserved);
            take(MemoryKind::Other, Role::Other, 0, u64::MAX, &mut outside);
        }

        let part = |((kind, role, stack), bytes)| StackShare { kind, role, stack, bytes };
        let parts = bytes.into_iter().map(part).filter(|part| part.bytes > 0).collect_vec();
        let rows = rows_of(run, &parts, &sites);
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

    /// The MiB of each role that has any, the largest first. They add up to `level`.
    pub fn roles(&self) -> Vec<(Role, Mib)> {
        let sums = self.rows.iter().map(|row| (row.role, row.mib)).into_grouping_map().sum();
        sums.into_iter().sorted_by_key(|&(role, mib)| (Reverse(mib), role)).collect()
    }
}

/// Sums up `parts` by their `sites`, the largest first. Each role's sum is rounded first, so that
/// it is true to 1 MiB however many rows it has.
fn rows_of(
    run: &RecordedRun,
    parts: &[StackShare],
    sites: &HashMap<StackId, Site>,
) -> Vec<SiteShare> {
    let own = parts.iter().filter(|it| it.kind.is_the_programs_own());
    let own =
        Vec::from_iter(own.filter_map(|it| Some((it.stack, sites.get(&it.stack)?, it.bytes))));
    let callers = callers::of_the_helper(&own, &run.stacks, &run.recording.header.folder);
    let mut by_role = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for &StackShare { kind, role, stack, bytes } in parts {
        let caller = callers.get(&stack).cloned().unwrap_or_default();
        let site = Site { caller, ..sites.get(&stack).cloned().unwrap_or_default() };
        *by_role.entry(role).or_default().entry((kind, site)).or_default() += bytes;
    }
    let sums = by_role.iter().map(|(&role, shares)| (role, shares.values().sum())).collect();
    let mut rows = Vec::new();
    for (role, mib) in in_whole_mib(sums) {
        let shares = shared_out(mib, by_role.remove(&role).unwrap_or_default());
        rows.extend(shares.into_iter().map(|((kind, site), mib)| SiteShare {
            kind,
            role,
            site,
            mib,
        }));
    }
    rows.sort_by_cached_key(|row| (Reverse(row.mib), row.kind, row.site.clone()));
    rows
}

/// Rounds `bytes` to MiB so that their sum stays true, and leaves out those that come to nothing.
pub fn in_whole_mib<Key>(bytes: BTreeMap<Key, u64>) -> Vec<(Key, Mib)> {
    shared_out(bytes.values().sum::<u64>().div_ceil(MIB), bytes)
}

/// Rounds `bytes` to MiB that add up to `total`, which is their own sum, rounded either way. Those
/// with the largest fractions go up, and the others down.
fn shared_out<Key>(total: Mib, bytes: BTreeMap<Key, u64>) -> Vec<(Key, Mib)> {
    let rounded_up = total.saturating_sub(bytes.values().map(|bytes| bytes / MIB).sum());
    let by_fraction = bytes.into_iter().sorted_by_key(|(_, bytes)| Reverse(bytes % MIB));
    let round = |(rank, (key, bytes))| (key, bytes / MIB + u64::from(rank < rounded_up));
    (0..).zip(by_fraction).map(round).filter(|&(_, mib)| mib > 0).collect()
}
