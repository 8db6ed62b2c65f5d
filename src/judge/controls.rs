//! Says which runs with no cap can serve as controls, which every other trial is compared with.

use super::outcome::{Flaw, Outcome, no_gpu_use};
use super::reference::{CONTROLS_FOR_A_SPREAD, Reference};
use super::traffic::{Direction, UsualTraffic};
use super::trial::JudgedTrial;
use crate::cards::Offer;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::io::words::copied;
use crate::ledger::{MIB, PAGE};
use crate::scenario::Options;
use crate::trial::Evidence;
use itertools::Itertools;

/// The number of later runs that must agree to show that only the first run does the whole job.
const STEADY_LATER_RUNS: usize = 3;
/// A program that tunes itself on its first run may read back one number more, of this size.
const BYTES_OF_A_NUMBER: u64 = 8;

/// Says why `run` cannot serve as a control, as the case's status and the cause in words. Returns
/// `None` if it can.
pub fn fault_of(run: &JudgedTrial, options: &Options, offer: Offer) -> Option<(Status, String)> {
    let JudgedTrial { evidence, outcome, flaw, .. } = run;
    let space = match offer {
        Offer::Max(_) => &offer.to_string(),
        Offer::Beyond(card) => &format!("the {} MiB that it was offered", card.size),
        _ if options.method.measures_host_memory() => "the host memory that is available",
        _ => "this card, or what others leave of it",
    };
    let too_large =
        |how: String| (Status::DoesNotFit, format!("the workload does not fit {space}: {how}"));
    let ended = evidence.how_it_ended();
    Some(match (outcome, flaw) {
        (Outcome::Pass, _) if evidence.had_idle_load => (Status::NoGpuUse, idle_load(options)),
        (Outcome::Pass, _) => (
            Status::StillRising,
            format!(
                "{}, and had reached {} MiB. So no cap is known to be enough. If it was still \
                 loading or warming up, raise --for. If not, minvram explain shows what grows.",
                evidence.part.filter(|part| part.rate().is_some())?,
                evidence.fullest().peak
            ),
        ),
        (_, Some(Flaw::Output(mismatch))) => (
            Status::WorkloadFailed,
            format!("{offer}, the workload's output {}.", mismatch.words()),
        ),
        (_, Some(flaw @ Flaw::WentWithout(..))) => too_large(format!(
            "it exited 0, but {flaw}, so it may have done only a part of its job. If it can spare \
             that memory, add --allow-partial."
        )),
        (Outcome::Degraded, _) if evidence.counts.refusals() == 0 => {
            (Status::NoGpuUse, no_gpu_use(options.method).reason().to_string())
        }
        (Outcome::Degraded, _) => too_large(
            "it was refused memory and did nothing on the GPU after that, so it may have fallen \
             back to the CPU."
                .into(),
        ),
        (Outcome::TooSmall, _) => too_large(format!("it ran out of memory, and {ended}.")),
        (Outcome::Timeout, _) if options.r#for.is_none() && !options.is_a_server() => (
            Status::WorkloadFailed,
            format!(
                "the workload has not ended {offer}: it {ended}. To measure only the start of a \
                 long job, add --for 30s."
            ),
        ),
        (Outcome::Timeout, _) if options.r#for.is_some() && evidence.counts.launches == 0 => (
            Status::WorkloadFailed,
            format!(
                "the workload {ended}, and had launched no kernel, which is when --for starts."
            ),
        ),
        _ => (Status::WorkloadFailed, format!("the workload fails {offer}: it {ended}.")),
    })
}

/// Fails if `--max` or a neighbour may have kept `control`'s peak under what it takes with no cap.
pub fn require_a_free_peak(control: &Evidence, options: &Options) -> Result<(), Failure> {
    let counts = &control.counts;
    let goes_by_what_is_free = counts.refusals() > 0 || counts.read_free_size;
    // Under ballast it is the driver that refuses, and a framework refuses out of sight.
    let may_have_met_max =
        goes_by_what_is_free || counts.reclaims > 0 || !options.method.abilities().sees_refusals;
    if counts.cap_refusals > 0 || (options.max.is_some() && may_have_met_max) {
        Err(Status::DoesNotFit
            .because("--max may have lowered its peak, so its peak with no limit is unknown"))
    } else if control.had_neighbour && goes_by_what_is_free {
        Err(Status::CardBusy.because(
            "it takes more or less by how much is free, and another process held a part of the \
             card, so its peak on an empty card is unknown. Check it on a quiet card, or gate its \
             minimum",
        ))
    } else {
        Ok(())
    }
}

/// Says that a server's load did nothing on the GPU, and what to try.
pub fn idle_load(options: &Options) -> String {
    format!(
        "the load caused no GPU work, nor did any follow in the {} after it. Check that it sends a \
         real job. If the server starts its jobs later than that, raise --settle.",
        humantime::format_duration(options.settle)
    )
}

/// Whether more controls are needed to tell if the `later` ones skip work that the `first` run has
/// done, such as when they find its output files. Fails once they have shown that they do, since
/// their need is then not that of the job.
pub fn may_skip_finished_work(
    options: &Options,
    first: &Evidence,
    later: &[Evidence],
) -> Result<bool, Failure> {
    let (whole, reference) = (first.counts.traffic, Reference::of(std::slice::from_ref(first)));
    let has_done_less = |run: &Evidence| {
        let traffic = run.counts.traffic;
        let harmless_lack = if traffic.up < whole.up { 0 } else { BYTES_OF_A_NUMBER };
        let lack = whole.down.saturating_sub(traffic.down);
        // A small extra step that does not set the peak has no bearing on the need.
        let matters = first.loss.is_some() || reference.is_above(run) || lack > whole.down / 10;
        lack > harmless_lack && matters && reference.asked_for_more_than(run)
    };
    if options.allow_partial || later.is_empty() || !later.iter().all(has_done_less) {
        return Ok(false);
    }
    let usual = UsualTraffic::of(later.iter().map(|run| run.counts.traffic));
    let is_steady = usual.is_steady_in(Direction::Down);
    if later.len() < if is_steady { STEADY_LATER_RUNS } else { CONTROLS_FOR_A_SPREAD } {
        return Ok(true);
    }
    if !is_steady && !usual.is_exceeded_by(Direction::Down, whole) {
        return Ok(false);
    }
    Err(finished_work(&format!(
        "the first run downloaded {} more from the GPU than any of the {} after it",
        copied(whole.down - usual.ranges()[1][1]),
        later.len(),
    )))
}

/// The error for later runs that did less than the first. `seen` says how that showed.
pub fn finished_work(seen: &str) -> Failure {
    Status::NoOneJob.because(format!(
        "{seen}. The workload may skip work whose output it finds, and then later runs do not show \
         its need. Have it write to {{dir}}, which is new for each run, or clear its outputs with \
         --prepare. If the first run only fills a cache, run it once beforehand, or add --cold"
    ))
}

/// The first control, if it needed more than all the later ones, and those agree. It may have
/// compiled or tuned something, and kept that on disk.
pub fn first_run(controls: &[Evidence]) -> Option<&Evidence> {
    let (first, later) = controls.split_first()?;
    let (peak, peaks) = (first.usages[0].peak, later.iter().map(|run| run.usages[0].peak));
    let (low, high) = peaks.minmax().into_option()?;
    let is_apart =
        is_far_above(peak, high) || (later.len() > 1 && low == high && peak > high + PAGE / MIB);
    // With another process on the card, the later peaks may be lower only because less was free.
    let may_follow = first.counts.read_free_size && later.iter().any(|run| run.had_neighbour);
    let agree = !is_far_above(high, low) && later.iter().filter_map(Evidence::sizes).all_equal();
    (is_apart && agree && !may_follow).then_some(first)
}

/// Whether later runs need less because the first control left something behind, such as a cache on
/// disk. If a trial before that control `has_run_out` of memory, any drop in the peak shows this.
pub fn has_warmed_up(controls: &[Evidence], has_run_out: bool) -> bool {
    let has_dropped = controls.split_first().is_some_and(|(first, later)| {
        later.iter().all(|run| run.fullest().peak < first.fullest().peak)
    });
    (has_run_out && has_dropped) || first_run(controls).is_some()
}

/// The controls, leaving out a [`first_run`].
pub fn usual(controls: &[Evidence]) -> &[Evidence] {
    &controls[usize::from(first_run(controls).is_some())..]
}

/// Whether the only control did so much more than `pass` that it may have been a special first run.
/// A second control must then show if all runs do that much. A lower peak is no such sign in a program
/// that `follows_free_size`.
pub fn may_be_a_first_run(controls: &[Evidence], pass: &Evidence, follows_free_size: bool) -> bool {
    let [only] = controls else {
        return false;
    };
    let was_unhindered = !pass.counts.was_hindered() && !follows_free_size;
    pass.counts.launched_far_fewer_than(only.counts.launches)
        || (was_unhindered && is_far_above(only.usages[0].peak, pass.usages[0].peak))
}

/// Whether two sizes differ by enough to tell the user: a tenth, and 64 MiB.
pub fn is_far_above(high: Mib, low: Mib) -> bool {
    high.saturating_sub(low) > (high / 10).max(64)
}
