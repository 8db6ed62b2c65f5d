//! `minvram run`: one trial, with its output passed through.

mod copies;

use crate::cap::{Device, Method};
use crate::cli::RunArguments;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::measure;
use crate::plan::Target;
use crate::scenario::{Choices, Plan, Request};
use crate::system::gpu::Card;
use crate::system::interrupt;
use crate::trial::{self, Evidence, Outcome, Runner, Trial};
use anyhow::{Context, Result, bail};

pub fn run(RunArguments { cap, like, catalogue, copies, workload, trial }: RunArguments) -> Result<()> {
    let like = like.map(|name| catalogue.open()?.one(&name)).transpose()?;
    let cap = cap.or(like.as_ref().map(|card| card.usable)).context("run needs --cap or --like")?;
    let choices = Choices { trial, max: Some(cap), ..Choices::default() };
    let plan = Plan::new(Request { workload, choices, ..Request::default() })?;
    if plan.total > 1 {
        bail!(Failure::BadInput("run takes one value for each --param; find takes several".into()));
    }
    let subject = measure::prepare(&plan.cases)?.remove(0)?;
    let options = &subject.case.options;
    let runner = Runner::new(&subject.machine, &subject.program)?;
    let trial = Trial { timeout: options.timeout, ..Trial::default() };
    let mut capper = options.method.on(subject.machine.cards.first())?;
    if let Some(like) = like {
        introduce(&like, subject.machine.cards.first(), options.method)?;
    }
    if copies > 1 {
        return copies::run(&runner, &mut *capper, cap, copies.into(), &subject);
    }
    let evidence = runner.run(&mut *capper, Some(cap), trial)?;
    interrupt::check()?;
    let outcome = trial::judge(&evidence, None);
    let shortage = trial::card_ran_out(options.method, &evidence.counts).filter(|_| outcome != Outcome::Pass);
    if let Some(problem) = evidence.problem.clone().or(shortage) {
        bail!(problem);
    }

    let (ended, refusals) = (evidence.how_it_ended(), evidence.counts.refusals());
    let is_on_host = options.method.device() == Device::Cpu;
    if is_on_host && refusals > 0 && cap > capper.reach(None) {
        bail!(Status::DoesNotFit.because("this machine ran out of host memory below the cap"));
    }
    if outcome == Outcome::Pass && options.method == Method::Fraction && has_ignored(&evidence, cap) {
        bail!(Status::CapNotApplied.because(format!(
            "the limit seems to have no effect: the workload allocated far more than {cap} MiB. With \
             several processes, each has a limit of its own"
        )));
    }
    let kind = if is_on_host { " of host memory" } else { "" };
    let touched_gpu = !evidence.usages.is_empty() || refusals > 0;
    bail!(match outcome {
        Outcome::Pass => {
            report_pass(&evidence, cap);
            return Ok(());
        }
        Outcome::Degraded if !touched_gpu => trial::no_gpu_use(options.method),
        _ if !touched_gpu =>
            Status::WorkloadFailed.because(format!("the workload {ended}, and was not seen to use the GPU")),
        _ => Failure::OverCap(format!(
            "does not fit under {cap} MiB{kind}: {}",
            cause(&evidence, options.method)
        )),
    })
}

/// A smaller card cannot stand in for a larger one, and no card has another's contexts.
fn introduce(like: &Target, card: Option<&Card>, method: Method) -> Result<(), Failure> {
    let Some(card) = card.filter(|_| method != Method::Fraction) else {
        return Err(Failure::BadInput(format!(
            "--like stands for a whole card, which the {} method does not limit: use --cap",
            method.name()
        )));
    };
    let smaller =
        if card.total < like.usable { ", which is smaller, so only a pass means anything" } else { "" };
    console::note(format_args!(
        "minvram: capping at the {} MiB of {}. Contexts and kernels are still those of this {}{smaller}",
        like.usable,
        console::printable(&like.name),
        card.name
    ));
    Ok(())
}

/// Libraries allocate some memory beside their framework's allocator.
fn has_ignored(evidence: &Evidence, limit: Mib) -> bool {
    evidence.usages.iter().filter_map(|usage| usage.shares).any(|shares| shares.allocations > 2 * limit + 256)
}

fn cause(evidence: &Evidence, method: Method) -> String {
    let (ended, refusals) = (evidence.how_it_ended(), evidence.counts.refusals());
    if evidence.counts.overruns > 0 {
        let peak = evidence.usages.iter().map(|usage| usage.peak).max().unwrap_or_default();
        format!("contexts, kernels or graphs took the workload to {peak} MiB, and it {ended}")
    } else if evidence.has_succeeded() {
        "the workload could not make a context, and finished without the GPU".into()
    } else if refusals == 0 && method == Method::Fraction {
        format!("the workload {ended}. A framework refuses out of minvram's sight, so see its output for why")
    } else if refusals == 0 && !evidence.is_partial {
        format!("the workload {ended}. Nothing was refused, so the cause may not be memory")
    } else {
        format!("the workload was short of memory, and {ended}")
    }
}

fn report_pass(evidence: &Evidence, cap: Mib) {
    for usage in &evidence.usages {
        let shares = usage.shares.map(|shares| format!(" ({shares})")).unwrap_or_default();
        let place = usage.gpu_index.map_or("of host memory".into(), |index| format!("on GPU {index}"));
        console::note(format_args!(
            "minvram: passed under {cap} MiB; peak {} MiB {place}{shares}",
            usage.peak
        ));
    }
    if evidence.counts.gave_up() {
        console::note(
            "minvram: warning: it did nothing on the GPU after its last refused request, so it may have \
             fallen back to the CPU",
        );
    }
    if evidence.usages.iter().any(|usage| usage.is_by_card) {
        console::note(
            "minvram: warning: NVML has no figure for each process here, so this is the whole card's growth",
        );
    }
    if evidence.left_running {
        console::note(
            "minvram: warning: it left a process running, which was stopped before it had finished",
        );
    }
}
