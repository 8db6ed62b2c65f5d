//! `minvram run`: runs workloads once under a cap, with their output passed through.
//!
//! `single.rs` runs and judges one trial. `copies.rs` runs several copies of a workload within one
//! cap, and `together.rs` several workloads; `alone.rs` runs their controls. Nothing is searched.

mod alone;
mod arguments;
mod copies;
mod single;
mod together;

pub use arguments::{Arguments, run};

use crate::cards::{CatalogueChoice, Target};
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::ledger::MAX_COPIES;
use crate::results::{Folder, Identity};
use crate::scenario::{Case, Options, RunPlan};
use crate::session::executor::{self, PreparedCase};
use crate::trial::{Evidence, Runner};
use anyhow::{Result, bail};
use itertools::Itertools;
use std::path::PathBuf;
use together::Together;

/// What runs at the same time.
pub struct Company {
    /// Of each case.
    pub copies: u32,
    /// All the cases do.
    pub is_together: bool,
    /// The results folder of a run together.
    pub out: Option<PathBuf>,
}

/// Runs the plan's cases under `cap`. `like` is the card that `--like` named.
fn run_plan(plan: &RunPlan, cap: Mib, like: Option<&Target>, company: Company) -> Result<()> {
    let Company { copies, is_together, out } = company;
    if plan.total > 1 && !is_together {
        bail!(Failure::BadInput(
            "run takes one case, with one value for each --param; find takes several, and run \
             --together starts them all at once"
                .into()
        ));
    }
    if plan.cases.len() < plan.total {
        bail!(Failure::BadInput("run takes no shard: leave it out of the scenario".into()));
    }
    if is_together || copies > 1 {
        reject_what_cannot_share(&plan.cases, copies as usize)?;
    }
    // Output can be searched only on its way to a log.
    let checks_output = plan.cases.iter().any(|case| searches_output(&case.options));
    let wants_folder = is_together && (out.is_some() || checks_output);
    if checks_output && !is_together {
        console::note("minvram: note: run passes the output through, and holds it to no pattern");
    }
    let mut folder =
        wants_folder.then(|| Folder::claim(out, &plan.title, Some(false), &[])).transpose()?;
    let all: Vec<_> = executor::prepare(&plan.cases)?.into_iter().try_collect()?;
    executor::runtime_heading(all.iter()).into_iter().for_each(console::note);
    let (first, options) = (&all[0], &all[0].case.options);
    let mut capper = options.method.open(first.machine.cards.first())?;
    like.map(|like| announce_card(like, first)).transpose()?;
    if is_together {
        folder.iter_mut().try_for_each(|folder| folder.begin(&Identity::default()))?;
        let programs = all.iter().flat_map(|it| (1..=copies).map(move |copy| (copy, it))).collect();
        return Together { programs, cap, like }.run(&mut *capper, folder);
    }
    let runner = Runner::new(&first.machine, &first.program)?;
    match copies {
        1 => single::run(&runner, &mut *capper, cap, options, like),
        _ => copies::run(&runner, &mut *capper, cap, copies as usize, options, like),
    }
}

/// Warns if the version of CUDA that `runs` loaded has dropped the card that `--like` named.
fn warn_if_dropped(like: Option<&Target>, runs: &[Evidence]) {
    let libraries = runs.iter().flat_map(|run| &run.libraries).join(";");
    like.and_then(|card| card.dropped_warning(&libraries)).into_iter().for_each(console::note);
}

fn searches_output(options: &Options) -> bool {
    options.expect.is_some() || options.reject.is_some() || !options.measure.is_empty()
}

/// Rejects `cases` that cannot run at once within one cap, with so many `copies` of each.
fn reject_what_cannot_share(cases: &[Case], copies: usize) -> Result<(), Failure> {
    let (first, count) = (&cases[0].options, cases.len() * copies);
    if count > MAX_COPIES {
        let cause = format!("this makes {count} programs at once, and the limit is {MAX_COPIES}");
        return Err(Failure::BadInput(cause));
    }
    let mut urls = Vec::new();
    for Case { options, server, place, .. } in cases {
        let url = server.as_ref().filter(|it| it.has_fixed_url()).map(|it| it.ready_url.text());
        let cause = match &url {
            _ if !options.method.abilities().can_cap_copies_together => format!(
                "programs that run at once share one cap, and the {} method gives each its own",
                options.method.name()
            ),
            _ if (options.method, &options.gpu) != (first.method, &first.gpu) => {
                "programs that run at once need the same method and gpu: choose with --method and \
                 --gpu"
                    .into()
            }
            Some(url) if copies > 1 || urls.contains(url) => {
                "servers that run at once each need their own {port} in --ready-url".into()
            }
            _ => {
                urls.extend(url);
                continue;
            }
        };
        return Err(place.error(cause));
    }
    Ok(())
}

/// Says which card `--like` stands for, and how the real one differs from it. Fails if the method
/// cannot limit a whole card.
pub fn announce_card(like: &Target, prepared: &PreparedCase) -> Result<(), Failure> {
    let (card, method) = (prepared.machine.cards.first(), prepared.case.options.method);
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
    let own = CatalogueChoice::default().open()?.card(&card.name).cloned();
    let change = own.and_then(|own| like.context_over(&own)).filter(|&change| change != 0);
    let change = or_empty(change.map(|mib| {
        let (size, effect) = if mib > 0 { ("larger", "less") } else { ("smaller", "more") };
        format!(
            ". There, a context is an estimated {0} MiB {size}, which leaves each process {0} MiB \
             {effect}",
            mib.abs()
        )
    }));
    console::note(format_args!(
        "minvram: capping at the {} MiB of {}. Contexts and kernels are still those of this \
         {}{smaller}{change}",
        like.usable,
        console::printable(&like.name),
        card.name
    ));
    Ok(())
}
