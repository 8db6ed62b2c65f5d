//! The judge, on made-up evidence: `table.rs` has each rule, and `properties.rs` what must always hold.

mod properties;
mod table;

use super::{JudgedTrial, Purpose, Standard, Surroundings};
use crate::cap::Method;
use crate::scenario::{Choices, Options};
use crate::trial::Evidence;
use crate::trial::samples::{going_without, passes};

const MB: u64 = 1_000_000;

/// One way in which a run differs from [`whole`].
#[derive(Clone, Copy, Debug)]
enum Change {
    WentWithout,
    /// It was refused, dropped its cache and asked again, and so held less.
    DroppedCache,
    /// Its refusal was made good by the very call that had been refused.
    RetriedInPlace,
    /// It dropped its cache and filled it again, over and over.
    KeptRefilling,
    ReadFreeSize,
    /// It left a block out, with nothing refused.
    AskedForLess,
    Up(i64),
    Down(i64),
    Launches(i64),
}

/// A run of the whole job.
fn whole() -> Evidence {
    let mut run = passes(4000);
    run.counts.traffic = (400 * MB, 8 * MB).into();
    (run.counts.distinct_bytes, run.counts.asked_bytes) = (3500 * MB, 3500 * MB);
    run
}

fn run_with(changes: &[Change]) -> Evidence {
    changes.iter().fold(whole(), |mut run, &change| {
        let counts = &mut run.counts;
        match change {
            Change::WentWithout => return going_without(run),
            Change::DroppedCache => {
                counts.cap_refusals += 1;
                counts.asked_bytes += 500 * MB;
                run.usages[0].peak -= 500;
            }
            Change::RetriedInPlace => counts.retried_in_place = true,
            Change::KeptRefilling => counts.asked_bytes *= 10,
            Change::ReadFreeSize => (counts.read_free_size, counts.size_reads) = (true, 1),
            Change::AskedForLess => {
                counts.distinct_bytes -= 1000 * MB;
                counts.asked_bytes -= 1000 * MB;
                run.usages[0].peak -= 1000;
            }
            Change::Up(bytes) => counts.traffic.up = counts.traffic.up.saturating_add_signed(bytes),
            Change::Down(bytes) => {
                counts.traffic.down = counts.traffic.down.saturating_add_signed(bytes)
            }
            Change::Launches(more) => counts.launches = counts.launches.saturating_add_signed(more),
        }
        run
    })
}

fn options(allow_partial: bool) -> Options {
    Options { allow_partial, ..Options::of(&[&Choices::default()], false).unwrap() }
}

/// `run` as a trial that ran alone under a cap.
fn probe(run: Evidence, standard: &Standard) -> JudgedTrial {
    let alone = Surroundings { method: Method::default(), gpu: Some(0), was_alone: true };
    JudgedTrial::new(run, Purpose::Limit(4000), standard, alone)
}
