//! One whole `minvram run`: checks that the cases can run as asked, and starts them.

use super::single;
use super::together::Together;
use crate::cards::Target;
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::ledger::MAX_COPIES;
use crate::results::{Folder, Identity};
use crate::scenario::{Case, Options, RunPlan};
use crate::session;
use crate::trial::Runner;
use anyhow::{Result, bail};
use itertools::Itertools;
use std::path::PathBuf;

/// The flags that say which programs run at the same time.
pub struct Sharing {
    /// How many copies of each case run.
    pub copies: u32,
    /// Whether `--together` was given, so that there may be several cases.
    pub is_together: bool,
    /// The results folder of a run together.
    pub out: Option<PathBuf>,
}

/// Runs the plan's cases under `cap`. `like` is the card that `--like` named.
pub fn run(plan: &RunPlan, cap: Mib, like: Option<&Target>, sharing: Sharing) -> Result<()> {
    let Sharing { copies, is_together, out } = sharing;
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
    let all: Vec<_> = session::prepare(&plan.cases)?.into_iter().try_collect()?;
    session::runtime_heading(all.iter()).into_iter().for_each(console::note);
    let (first, options) = (&all[0], &all[0].case.options);
    let mut capper = options.method.open(first.machine.cards.first())?;
    like.map(|like| session::announce_card(like, first)).transpose()?;
    if !is_together && copies == 1 {
        let runner = Runner::new(&first.machine, &first.program)?;
        return single::run(&runner, &mut *capper, cap, options, like);
    }
    folder.iter_mut().try_for_each(|folder| folder.begin(&Identity::default()))?;
    let programs = all.iter().flat_map(|it| (1..=copies).map(move |copy| (copy, it))).collect();
    Together { programs, cap, like, prints_shares: is_together }.run(&mut *capper, folder)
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
