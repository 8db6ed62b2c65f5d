//! `minvram run`: runs a workload once under a cap, with its output passed through.
//!
//! `single.rs` runs and judges one trial, and `copies.rs` several copies that share one cap.
//! Nothing is searched or stored.

mod copies;
mod single;

use crate::cap::Method;
use crate::executor;
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::plan::Target;
use crate::scenario::RunPlan;
use crate::system::gpu::Card;
use crate::trial::Runner;
use anyhow::{Result, bail};

/// Runs `copies` of the plan's one case under `cap`. `like` is the card that `--like` named.
pub fn run(plan: &RunPlan, cap: Mib, like: Option<&Target>, copies: usize) -> Result<()> {
    if plan.total > 1 {
        bail!(Failure::BadInput("run takes one value for each --param; find takes several".into()));
    }
    let prepared = executor::prepare(&plan.cases)?.remove(0)?;
    let (options, card) = (&prepared.case.options, prepared.machine.cards.first());
    let runner = Runner::new(&prepared.machine, &prepared.program)?;
    let mut capper = options.method.open(card)?;
    if let Some(like) = like {
        announce_card(like, card, options.method)?;
    }
    match copies {
        1 => single::run(&runner, &mut *capper, cap, options),
        _ => copies::run(&runner, &mut *capper, cap, copies, &prepared),
    }
}

/// Says which card `--like` stands for, and how the real `card` differs from it. Fails if the
/// method cannot limit a whole card.
fn announce_card(like: &Target, card: Option<&Card>, method: Method) -> Result<(), Failure> {
    let Some(card) = card.filter(|_| method.abilities().caps_whole_process) else {
        return Err(Failure::BadInput(format!(
            "--like stands for a whole card, which the {} method does not limit: use --cap",
            method.name()
        )));
    };
    let smaller = if card.total < like.usable {
        ", which is smaller, so only a pass means anything"
    } else {
        ""
    };
    console::note(format_args!(
        "minvram: capping at the {} MiB of {}. Contexts and kernels are still those of this \
         {}{smaller}",
        like.usable,
        console::printable(&like.name),
        card.name
    ));
    Ok(())
}
