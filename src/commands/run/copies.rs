//! `minvram run --copies N`: whether copies of one workload fit one cap together.

use super::alone::Sharer;
use crate::cap::CapMethod;
use crate::cards::Target;
use crate::io::console;
use crate::io::size::Mib;
use crate::judge::together::{self, Names};
use crate::scenario::Options;
use crate::system::interrupt;
use crate::trial::{self, Member, Runner, SharedGpu, Trial};
use anyhow::{Result, bail};

/// Runs `count` copies at once, and prints their peak if they pass.
pub fn run(
    runner: &Runner,
    capper: &mut dyn CapMethod,
    cap: Mib,
    count: usize,
    options: &Options,
    like: Option<&Target>,
) -> Result<()> {
    let member = |_| Member { runner, trial: Trial::of(options), on_sample: Box::new(|_| Ok(())) };
    let run = trial::run_within(capper, cap, (0..count).map(member).collect())?;
    interrupt::check()?;
    super::warn_if_dropped(like, &run.each);
    let each = (1..=count).map(|number| format!("copy {number}")).collect();
    let names = Names { all: format!("{count} copies"), each };
    together::judge(&run, &names, capper.method(), cap)?;
    let copies = Sharer { name: "the workload", runner, options }.judge(&run.each, cap, capper)?;
    if let Some((_, failure)) = together::flaw_among(&copies, &names, cap) {
        bail!(failure);
    }
    for gpu @ SharedGpu { index, peak, .. } in &run.gpus {
        let apart = match gpu.total() {
            sum if sum > *peak => format!(", and their own peaks add up to {sum}"),
            _ => String::new(),
        };
        console::note(format_args!(
            "minvram: {count} copies passed within {cap} MiB; together they peaked at {peak} MiB \
             on GPU {index}{apart}"
        ));
    }
    Ok(())
}
