//! Runs one trial under one cap, and tells the user how it went.

use crate::cap::{CapMethod, Method};
use crate::cards::Target;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::io::words::copied;
use crate::judge::{self, Outcome, Standard};
use crate::scenario::Options;
use crate::system::interrupt;
use crate::trial::{Evidence, Runner, Traffic, Trial};
use crate::warnings::Warning;
use anyhow::{Result, bail};
use itertools::Itertools;

/// Runs the trial. Prints its peak if it passes, and otherwise fails with the cause.
pub fn run(
    runner: &Runner,
    capper: &mut dyn CapMethod,
    cap: Mib,
    options: &Options,
    like: Option<&Target>,
) -> Result<()> {
    let evidence = runner.run(capper, Some(cap), Trial::of(options))?;
    interrupt::check()?;
    warn_if_dropped(like, std::slice::from_ref(&evidence));
    let (outcome, _) = Standard::default().judge(&evidence);
    let shortage =
        judge::card_ran_out(options.method, &evidence.counts).filter(|_| outcome != Outcome::Pass);
    if let Some(problem) = evidence.problem.clone().or(shortage) {
        bail!(problem);
    }

    let (ended, refusals) = (evidence.how_it_ended(), evidence.counts.refusals());
    if options.method.measures_host_memory() && refusals > 0 && cap > capper.highest_cap(None) {
        bail!(Status::DoesNotFit.because("this machine ran out of host memory below the cap"));
    }
    if outcome == Outcome::Pass
        && !options.method.abilities().caps_whole_process
        && has_ignored(&evidence, cap)
    {
        bail!(Status::CapNotApplied.because(format!(
            "the limit seems to have no effect: the workload allocated far more than {cap} MiB. \
             With several processes, each has a limit of its own"
        )));
    }

    let touched_gpu = !evidence.usages.is_empty() || refusals > 0;
    bail!(match outcome {
        Outcome::Pass => {
            report_pass(&evidence, cap, options);
            return Ok(());
        }
        Outcome::Degraded if !touched_gpu => judge::no_gpu_use(options.method),
        _ if !touched_gpu => Status::WorkloadFailed
            .because(format!("the workload {ended}, and was not seen to use the GPU")),
        Outcome::Timeout if !may_have_lacked_memory(&evidence, options.method) => {
            let hint = match evidence.counts.read_free_size {
                true => ". It read how much memory is free, and may have been waiting for more",
                false => "",
            };
            Status::WorkloadFailed
                .because(format!("the workload {ended}, and was refused nothing{hint}"))
        }
        _ => Failure::OverCap(format!(
            "does not fit under {cap} {}: {}",
            options.method.unit(),
            cause(&evidence, options.method)
        )),
    })
}

/// Whether a trial that ran out of time was short of memory, or may have been so unseen.
fn may_have_lacked_memory(evidence: &Evidence, method: Method) -> bool {
    let is_all_seen = method.abilities().sees_refusals && !evidence.is_partial;
    evidence.counts.was_short() || !is_all_seen
}

/// Whether the workload allocated far more than a framework's `limit`. Some excess is usual, since
/// libraries allocate beside their framework's allocator.
fn has_ignored(evidence: &Evidence, limit: Mib) -> bool {
    evidence
        .usages
        .iter()
        .filter_map(|usage| usage.parts)
        .any(|parts| parts.allocations > 2 * limit + 256)
}

/// Says why a trial that used the GPU did not pass.
fn cause(evidence: &Evidence, method: Method) -> String {
    let (ended, refusals) = (evidence.how_it_ended(), evidence.counts.refusals());
    if let Some(overrun) = evidence.overrun() {
        format!("the workload {overrun}, and it {ended}")
    } else if evidence.has_succeeded() {
        "the workload could not make a context, and finished without the GPU".into()
    } else if refusals == 0 && !method.abilities().sees_refusals {
        format!(
            "the workload {ended}. A framework refuses out of minvram's sight, so see its output \
             for why"
        )
    } else if refusals == 0 && !evidence.is_partial {
        format!("the workload {ended}. Nothing was refused, so the cause may not be memory")
    } else {
        format!("the workload was short of memory, and {ended}")
    }
}

/// Prints the peak on each GPU, the traffic, and any warnings.
fn report_pass(evidence: &Evidence, cap: Mib, options: &Options) {
    // With no control, nothing shows whether a run that went without did its job.
    let ended = if evidence.loss.is_some() { "exited 0" } else { "passed" };
    for usage in &evidence.usages {
        let parts = usage.parts.map(|parts| format!(" ({parts})")).unwrap_or_default();
        let place =
            usage.gpu_index.map_or("of host memory".into(), |index| format!("on GPU {index}"));
        console::note(format_args!(
            "minvram: {ended} under {cap} MiB; peak {} MiB {place}{parts}",
            usage.peak
        ));
    }
    let Traffic { up, down } = evidence.counts.traffic;
    if up > 0 || down > 0 {
        console::note(format_args!(
            "minvram: it uploaded {}, and downloaded {}",
            copied(up),
            copied(down)
        ));
    }
    let warn = |text: String| console::note(format_args!("minvram: warning: {text}"));
    let did_without = evidence.loss.clone().map(|loss| Warning::DidWithout { loss, cap });
    for warning in did_without.into_iter().chain(Warning::of_one_run(evidence)) {
        warn(warning.to_string());
    }
    if evidence.had_idle_load {
        warn(judge::controls::idle_load(options));
    }
}

/// Warns if the version of CUDA that `runs` loaded has dropped the card that `--like` named.
pub fn warn_if_dropped(like: Option<&Target>, runs: &[Evidence]) {
    let libraries = runs.iter().flat_map(|run| &run.libraries).join(";");
    like.and_then(|card| card.dropped_warning(&libraries)).into_iter().for_each(console::note);
}
