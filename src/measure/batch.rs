//! Measures a plan's cases in turn, into one results folder.

use super::identity::identity;
use super::recorder::Recorder;
use super::subject::{self, Prepared};
use super::{answer, rows, stages};
use crate::io::console;
use crate::io::exit::{self, Failure, Status};
use crate::results::{self, Folder, Summary};
use crate::scenario::{Case, Plan};
use crate::system::interrupt;
use anyhow::{Result, anyhow, bail};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

/// One case's result, as rows and for a reader.
struct Measured {
    /// One for each GPU.
    rows: Vec<Summary>,
    answer: Result<answer::Text, Failure>,
}

/// Prepares the cases and, unless `vet` objects to them, starts their folder.
pub fn open_run(
    plan: &Plan,
    out: Option<PathBuf>,
    vet: impl FnOnce(&[Prepared]) -> Result<(), Failure>,
) -> Result<(Folder, Vec<Prepared<'_>>)> {
    let claim = || Folder::claim(out.clone(), &plan.title, plan.run.resume);
    // A bad folder is named before any download, and none is left behind if that is interrupted.
    drop(claim()?);
    let subjects = subject::prepare(&plan.cases)?;
    vet(&subjects)?;
    let mut folder = claim()?;
    folder.begin(&identity(&plan.cases, &subjects))?;
    interrupt::catch()?;
    Ok((folder, subjects))
}

/// What stops every case alike, such as having no GPU, is said once. A shard still owes its rows.
fn refuse_common_failure(plan: &Plan, subjects: &[Prepared]) -> Result<(), Failure> {
    match subjects.first() {
        Some(Err(failure @ Failure::Unmeasured(Status::Error, _)))
            if plan.run.shard.is_none()
                && subjects.iter().all(|other| other.as_ref().is_err_and(|other| other == failure)) =>
        {
            Err(failure.clone())
        }
        _ => Ok(()),
    }
}

/// Returns the results folder.
pub fn measure_all(plan: &Plan) -> Result<PathBuf> {
    let (mut folder, subjects) =
        open_run(plan, plan.run.out.clone(), |subjects| refuse_common_failure(plan, subjects))?;
    let result = match (plan.total, &subjects[..]) {
        (1, [subject]) => measure_only(plan, subject, &mut folder),
        _ => measure_many(plan, &subjects, &mut folder),
    };
    if interrupt::check().is_err() && folder.trial_count > 0 && plan.run.resume != Some(false) {
        console::note(format_args!(
            "what has finished is in {0}; to go on, add --resume --out {0}",
            folder.path.display()
        ));
    }
    result.map(|()| folder.path.clone())
}

fn measure_only(plan: &Plan, subject: &Prepared, folder: &mut Folder) -> Result<()> {
    let Measured { rows: summaries, answer } = measure(&plan.cases[0], subject, folder)?;
    // A command that could not start leaves the folder free for the next try.
    if subject.is_ok() && folder.trial_count == 0 {
        return Ok(answer.map(drop)?);
    }
    let written = folder.write_summary(&summaries);
    if plan.run.json == Some(true) {
        console::say_json(&summaries)?;
    } else if let Ok(answer) = &answer {
        console::say(&answer.screen)?;
    }
    answer?;
    written
}

fn measure_many(plan: &Plan, subjects: &[Prepared], folder: &mut Folder) -> Result<()> {
    let (mut summaries, mut notes) = (Vec::new(), Vec::new());
    let mut earlier = folder.earlier_summary();
    if plan.cases.is_empty() {
        console::note(format_args!("this shard has none of the {} cases", plan.total));
    }
    for (number, (case, subject)) in (1..).zip(plan.cases.iter().zip(subjects)) {
        console::note(format_args!("case {number} of {}: {}", plan.cases.len(), case.name));
        let Measured { rows, answer } = measure(case, subject, folder)?;
        match answer {
            Ok(answer) => {
                notes.extend(answer.warnings.iter().map(|warning| format!("{}: {warning}", case.name)))
            }
            Err(failure) => console::note(format_args!("minvram: {}: {failure}", case.name)),
        }
        summaries.extend(rows);
        // As it goes, so that a run that is killed keeps the cases that it has measured.
        earlier.retain(|row| row.case != case.name);
        if subject.is_ok() {
            folder.write_summary(&[&summaries[..], &earlier].concat())?;
        }
    }
    folder.write_summary(&summaries)?;
    if plan.run.json == Some(true) {
        console::say_json(&summaries)?;
    } else {
        let notes: String = notes.iter().map(|note| textwrap::fill(note, 80) + "\n\n").collect();
        console::say(format_args!(
            "{}\n\n{notes}Results: {}",
            results::table(&summaries),
            folder.path.display()
        ))?;
    }
    match summaries.iter().filter(|summary| summary.status != Status::Ok).count() {
        0 => Ok(()),
        broken => {
            bail!(Status::Error.because(format!("{broken} of {} cases; see above for why", plan.cases.len())))
        }
    }
}

/// A case that fails is a result. An error, such as an interruption, ends the whole run.
fn measure(case: &Case, subject: &Prepared, folder: &mut Folder) -> Result<Measured> {
    interrupt::check()?;
    let subject = match subject {
        Ok(subject) => subject,
        Err(failure) => {
            let row = rows::unmeasured_row(case, failure);
            let answer = Err(row.status.because(failure.reason()));
            return Ok(Measured { rows: vec![row], answer });
        }
    };
    let mut recorder = Recorder::new(subject, folder)?;
    let result = stages::measure(&mut recorder);
    let result = outcome_of(result, &recorder).map_err(|error| match error.is::<Failure>() {
        true => error,
        false => anyhow!("{error}, and go on with --resume"),
    })?;
    Ok(match result {
        Ok(measurements) => {
            let rows: Vec<_> =
                measurements.iter().map(|measurement| rows::of_answer(&recorder, measurement)).collect();
            Measured { answer: Ok(answer::describe(&measurements, &rows, &recorder)), rows }
        }
        Err(failure) => Measured {
            rows: vec![rows::of_run(&recorder, recorder.card, failure.status())],
            answer: Err(failure),
        },
    })
}

/// Tells what ends only this case from what ends the run: an interruption, or a full disk.
pub fn outcome_of<T>(result: Result<T>, recorder: &Recorder) -> Result<Result<T, Failure>> {
    recorder.progress.clear();
    match result {
        Err(error) if error.chain().any(is_a_full_disk) => {
            bail!("{error:#}. Make room for {}", recorder.folder.path.display())
        }
        Err(error) if matches!(error.downcast_ref(), Some(Failure::Interrupted(_))) => Err(error),
        other => Ok(other.map_err(exit::failure)),
    }
}

fn is_a_full_disk(error: &(dyn std::error::Error + 'static)) -> bool {
    let cause = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}
