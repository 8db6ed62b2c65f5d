//! `minvram run --copies N`: whether copies fit one cap together, whatever their timing.

use crate::cap::{CapMethod, Method};
use crate::executor::PreparedCase;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::scenario::Server;
use crate::system::interrupt;
use crate::trial::{self, Copies, Ending, Runner, SharedGpu};
use anyhow::{Result, bail};

/// Runs `count` copies at once, and prints their peak if they pass.
pub fn run(
    runner: &Runner,
    capper: &mut dyn CapMethod,
    cap: Mib,
    count: usize,
    prepared: &PreparedCase,
) -> Result<()> {
    let (method, program) = (capper.method(), &prepared.program);
    if !method.abilities().can_cap_copies_together {
        bail!(Failure::BadInput(format!(
            "--copies share one cap, and the {} method gives each its own",
            method.name()
        )));
    }
    if program.server.as_ref().is_some_and(Server::has_fixed_url) {
        bail!(Failure::BadInput(
            "copies of a server each need their own {port} in --ready-url".into()
        ));
    }
    let copies = runner.run_copies(capper, cap, count, &prepared.case.options)?;
    interrupt::check()?;
    judge(&copies, method, cap)?;
    for SharedGpu { index, peak, peaks, .. } in &copies.gpus {
        let sum: Mib = peaks.iter().sum();
        let apart = if sum > *peak {
            format!(", and their own peaks add up to {sum}")
        } else {
            String::new()
        };
        console::note(format_args!(
            "minvram: {count} copies passed within {cap} MiB; together they peaked at {peak} MiB \
             on GPU {index}{apart}"
        ));
    }
    Ok(())
}

/// Fails unless all copies succeeded, none was refused memory, and their peaks' sum fits `cap`.
fn judge(
    Copies { each, counts, gpus, problem }: &Copies,
    method: Method,
    cap: Mib,
) -> Result<(), Failure> {
    if let Some(problem) = problem.clone().or(trial::card_ran_out(method, counts)) {
        return Err(problem);
    }
    let over = |cause: String| {
        Failure::OverCap(format!("{} copies do not fit within {cap} MiB: {cause}", each.len()))
    };
    let failed = (1..)
        .zip(each)
        .find(|(_, copy)| !copy.has_succeeded() && !matches!(copy.ending, Ending::Stopped));
    let failed = failed.map(|(number, copy)| format!("copy {number} {}", copy.how_it_ended()));
    let was_short = counts.was_short();
    match failed {
        Some(failed) if was_short => {
            return Err(over(format!("they ran short of memory, and {failed}")));
        }
        Some(failed) => {
            return Err(Status::WorkloadFailed.because(format!(
                "{failed}, and nothing was refused. If copies share a file or a port, give each \
                 its {{dir}} or {{port}}"
            )));
        }
        None if was_short => {
            return Err(over(
                "each exited 0, but they ran short of memory. Who gets it then depends on timing, \
                 and a copy may have done without"
                    .into(),
            ));
        }
        None => {}
    }
    if gpus.iter().any(|gpu| gpu.is_by_card) {
        return Err(Status::CapNotApplied
            .because("NVML has no figure for each process here, so copies cannot be told apart"));
    }
    if (0..each.len()).any(|copy| gpus.iter().all(|gpu| gpu.peaks[copy] == 0)) {
        return Err(trial::no_gpu_use(method));
    }
    if each.iter().any(|copy| copy.left_running) {
        return Err(Status::WorkloadFailed
            .because("a copy left a process running, which was stopped before it had finished"));
    }
    match gpus.iter().map(|gpu| gpu.peaks.iter().sum::<Mib>()).find(|&sum| sum > cap) {
        Some(sum) => Err(over(format!(
            "their peaks add up to {sum} MiB. They passed only because those did not coincide"
        ))),
        None => Ok(()),
    }
}
