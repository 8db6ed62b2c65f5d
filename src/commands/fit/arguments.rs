//! The arguments of `minvram fit`.

use crate::cards::CapChoice;
use crate::scenario::{
    CaseChoices, Choices, EstimateChoice, Request, RunChoices, RunPlan, SearchChoices, TrialChoices,
};
use anyhow::Result;
use clap::{Arg, ArgGroup, Args};

const EXAMPLES: &str = "\
Examples:
  minvram fit --like l4 --param batch=1..512 -- python3 infer.py {batch}
  minvram fit --cap 8GiB --param batch=1,4,16 --param length=256..32768:256 \\
    -- python3 generate.py {batch} {length}
  minvram fit --like t4 --param batch=1..64 --measure 'ms=took ([0-9.]+)' \\
    --require 'ms<=50' -- python3 infer.py {batch}";

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true)))]
#[command(override_usage = "\
    minvram fit (--cap SIZE | --like GPU) --param NAME=LOW..HIGH[:STEP]\n           [OPTIONS] \
    (SCENARIO.toml... | --model NAME | -- COMMAND...)")]
#[command(mut_args(reworded))]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    cap: CapChoice,
    #[command(flatten)]
    cases: CaseChoices,
    #[command(flatten)]
    estimate: EstimateChoice,
    #[command(flatten)]
    run: RunChoices,
    #[command(flatten)]
    search: SearchChoices,
    #[command(flatten)]
    trial: TrialChoices,
}

/// Words the options that `fit` shares with `find` for a search of values, and hides those of caps.
fn reworded(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "param" => option.value_name("NAME=LOW..HIGH").help(
            "The whole numbers to search. Add :STEP for fewer. A list for another parameter gives \
             an answer for each of its values",
        ),
        "repeats" => option.help("Runs of the largest value and of the next [default: 3]"),
        "margin" => option.help("What to leave free of the cap [default: 200MiB]"),
        "step" | "search" | "no_replay" | "thorough" => option.hide(true),
        _ => option,
    }
}

pub fn run(
    Arguments { cap: choice, cases, estimate, run, search, trial }: Arguments,
) -> Result<()> {
    let SearchChoices { step, search: kind, no_replay, thorough, .. } = &search;
    if step.is_some() || kind.is_some() || no_replay.is_some() || thorough.is_some() {
        anyhow::bail!(crate::io::exit::Failure::BadInput(
            "--step, --search, --no-replay and --thorough choose caps, and fit has only one. For \
             a step between values, write --param NAME=LOW..HIGH:STEP"
                .into()
        ));
    }
    let (cap, like) = choice.open()?;
    let estimating = estimate.on(like.as_ref())?;
    let choices = Choices { search, trial, ..Choices::default() };
    let plan =
        RunPlan::new(Request { choices, run, fit_cap: Some(cap), estimating, ..cases.into() })?;
    choice.note_real_cards(cap)?;
    super::job::fit(&plan, like.as_ref())
}
