//! Measures a run's cases in turn, into one results folder.

use super::answer;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::words::wrapped;
use crate::models::Python;
use crate::results::{self, Answers, Folder, Summary};
use crate::scenario::{Case, RunPlan};
use crate::session::executor::{self, Executor, Preparation};
use crate::session::measure::{self, summary};
use crate::system::interrupt;
use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use std::path::PathBuf;

/// One case's result.
struct Measured {
    /// Its rows of the summary: one for each GPU.
    rows: Vec<Summary>,
    /// Its answer in words, or why it has none.
    answer: Result<answer::Text, Failure>,
}

/// Checks the cases and prints their names, for `--list`.
pub fn list(plan: &RunPlan) -> Result<()> {
    for (model, why) in executor::check_models(&plan.cases, Python::Allowed)? {
        console::note(format_args!("not checked: {model:?}: {}", why.reason()));
    }
    plan.cases.iter().try_for_each(|case| console::say(&case.name))
}

/// Measures every case and prints the answers. Returns the results folder.
pub fn measure_all(plan: &RunPlan) -> Result<PathBuf> {
    let vet = |preparations: &[Preparation]| executor::reject_common_failure(plan, preparations);
    let (mut folder, preparations) = executor::open_run(plan, plan.run.out.clone(), &[], vet)?;
    let warned_of_input = warn_of_unread_input();
    let result = match (plan.total, &preparations[..]) {
        (1, [only]) => measure_single(plan, only, &mut folder),
        _ => measure_several(plan, &preparations, &mut folder),
    };
    // A slow producer may have written only since.
    if !warned_of_input {
        warn_of_unread_input();
    }
    executor::offer_to_resume(plan, &folder);
    result.map(|()| folder.path.clone())
}

/// Warns if input is waiting, and returns whether it is.
fn warn_of_unread_input() -> bool {
    let warn = || console::note(format_args!("minvram: warning: {}", console::UNREAD_INPUT));
    console::has_unread_input().then(warn).is_some()
}

/// Measures a run's only case, and prints its answer in full.
fn measure_single(plan: &RunPlan, preparation: &Preparation, folder: &mut Folder) -> Result<()> {
    let mut answers = Answers::of(folder);
    let Measured { rows, answer } = measure_case(&plan.cases[0], preparation, folder)?;
    // A command that could not start leaves the folder free for the next try.
    if preparation.is_ok() && folder.trial_count == 0 {
        return Ok(answer.map(drop)?);
    }
    answers.add(&rows);
    let written = answers.save(folder);
    if plan.run.json == Some(true) {
        console::say_json(&rows)?;
    } else if let Ok(answer) = &answer {
        console::say(&answer.screen)?;
    }
    answer?;
    written
}

/// Measures each case, also after one has failed, and prints the answers as a table.
fn measure_several(
    plan: &RunPlan,
    preparations: &[Preparation],
    folder: &mut Folder,
) -> Result<()> {
    let (mut summaries, mut answers, mut notes) = (Vec::new(), Answers::of(folder), Vec::new());
    if plan.cases.is_empty() {
        console::note(format_args!("this shard has none of the {} cases", plan.total));
    }
    for (number, (case, preparation)) in (1..).zip(plan.cases.iter().zip(preparations)) {
        console::note(format_args!("case {number} of {}: {}", plan.cases.len(), case.name));
        let Measured { rows, answer } = measure_case(case, preparation, folder)?;
        match answer {
            Ok(answer::Text { warnings, trade_offs, .. }) => {
                let name = &case.name;
                notes.extend(trade_offs.iter().map(|table| format!("{name}:\n{table}")));
                notes.extend(warnings.iter().map(|it| wrapped(&format!("{name}: {it}"), 80)));
            }
            Err(failure) => console::note(format_args!("minvram: {}: {failure}", case.name)),
        }
        answers.add(&rows);
        summaries.extend(rows);
        if preparation.is_ok() {
            answers.save(folder)?;
        }
    }
    answers.save(folder)?;
    if plan.run.json == Some(true) {
        console::say_json(&summaries)?;
    } else {
        let notes: String = notes.iter().map(|note| format!("{note}\n\n")).collect();
        console::say(format_args!(
            "{}\n\n{notes}Results: {}",
            results::table(&summaries),
            folder.path.display()
        ))?;
    }
    match summaries.iter().filter(|summary| summary.status != Status::Ok).count() {
        0 => Ok(()),
        broken => {
            bail!(
                Status::Error
                    .because(format!("{broken} of {} cases; see above for why", plan.cases.len()))
            )
        }
    }
}

/// Measures one case. A failed case is a result; an error, such as an interruption, ends the run.
fn measure_case(case: &Case, preparation: &Preparation, folder: &mut Folder) -> Result<Measured> {
    interrupt::check()?;
    let prepared = match preparation {
        Ok(prepared) => prepared,
        Err(failure) => {
            let row = summary::of_untried_case(case, failure);
            let answer = Err(row.status.because(failure.reason()));
            return Ok(Measured { rows: vec![row], answer });
        }
    };
    let mut executor = Executor::new(prepared, folder)?;
    let result = measure::measure(&mut executor);
    let result = executor.finish(result).map_err(|error| match error.is::<Failure>() {
        true => error,
        false => anyhow!("{error}, and go on with --resume"),
    })?;
    Ok(match result {
        Ok(measurements) => {
            let rows =
                measurements.iter().map(|each| summary::of_answer(&executor, each)).collect_vec();
            let answer = answer::describe(&measurements, &rows, prepared, executor.folder());
            Measured { answer: Ok(answer), rows }
        }
        Err(failure) => Measured {
            rows: vec![summary::of_run(&executor, executor.card(), failure.status())],
            answer: Err(failure),
        },
    })
}
