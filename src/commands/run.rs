//! `minvram run`: one trial, with its output passed through.

use crate::cli::RunArguments;
use crate::exit::{Failure, Status};
use crate::gpu::Machine;
use crate::scenario::Case;
use crate::size::Mib;
use crate::trial::{self, Ending, Evidence, Outcome, Runner, Trial};
use crate::{console, interrupt};
use anyhow::{Result, bail};

pub fn run(RunArguments { cap, trial: options }: RunArguments) -> Result<()> {
    let case = Case::new(None, options.command)?;
    let machine = Machine::open(options.gpu.gpu.as_deref())?;
    let runner = Runner::new(&machine, &case)?;
    let trial = Trial { cap: Some(cap), timeout: options.timeout, log: None, on_sample: &mut |_| Ok(()) };
    let mut evidence = runner.run(&mut *options.method.on(&machine.cards[0])?, trial)?;
    interrupt::check()?;
    evidence.void_if_the_card_ran_out(options.method, None);
    if let Some(problem) = evidence.problem {
        bail!(problem);
    }

    let (ended, refusals) = (evidence.how_it_ended(), evidence.counts.refusals());
    let touched_gpu = !evidence.usages.is_empty() || refusals > 0;
    bail!(match trial::judge(&evidence, None) {
        Outcome::Pass => {
            report_pass(&evidence, cap);
            return Ok(());
        }
        Outcome::Degraded if !touched_gpu => trial::no_gpu_use(options.method),
        _ if !touched_gpu =>
            Status::WorkloadFailed.because(format!("the workload {ended}, and was not seen to use the GPU")),
        _ => Failure::OverCap(format!("does not fit under {cap} MiB: {}", cause(&evidence))),
    })
}

fn cause(evidence: &Evidence) -> String {
    let (ended, refusals) = (evidence.how_it_ended(), evidence.counts.refusals());
    if evidence.counts.overruns > 0 {
        let peak = evidence.usages.iter().map(|usage| usage.peak).max().unwrap_or_default();
        format!("contexts, kernels or graphs took the workload to {peak} MiB, and it {ended}")
    } else if matches!(evidence.ending, Ending::Exited(status) if status.success()) {
        "the workload could not make a context, and finished without the GPU".into()
    } else if refusals == 0 && !evidence.is_partial {
        format!("the workload {ended}. Nothing was refused, so the cause may not be memory")
    } else {
        format!("the workload was short of memory, and {ended}")
    }
}

fn report_pass(evidence: &Evidence, cap: Mib) {
    for usage in &evidence.usages {
        let shares = usage.shares.map(|shares| format!(" ({shares})")).unwrap_or_default();
        console::note(format_args!(
            "minvram: passed under {cap} MiB; peak {} MiB on GPU {}{shares}",
            usage.peak, usage.gpu_index
        ));
    }
    if evidence.counts.gave_up() {
        console::note(
            "minvram: warning: it did nothing on the GPU after its last refused request, so it may have \
             fallen back to the CPU",
        );
    }
    if evidence.left_running {
        console::note(
            "minvram: warning: it left a process running, which was stopped before it had finished",
        );
    }
}
