//! `minvram find`: search for the minimum, and write a results folder.

use crate::cap::Method;
use crate::cli::FindArguments;
use crate::console;
use crate::exit::{self, Failure};
use crate::gpu::Machine;
use crate::measure::{self, Measurer, Recorder};
use crate::results::Folder;
use crate::scenario::Case;
use crate::trial::Runner;
use anyhow::{Result, bail};
use std::time::Instant;

pub fn find(FindArguments { out, name, search, json, trial }: FindArguments) -> Result<()> {
    if search.verify && trial.method == Method::Ballast {
        bail!(Failure::BadInput(
            "--verify checks another method against ballast; leave it out with --method ballast".into()
        ));
    }
    let started = Instant::now();
    let case = Case::new(name, trial.command)?;
    let folder = Folder::claim(out, &case.name)?;
    let machine = Machine::open(trial.gpu.gpu.as_deref())?;
    let mut recorder = Recorder::new(Runner::new(&machine, &case)?, folder);

    let result =
        Measurer { recorder: &mut recorder, options: &search, timeout: trial.timeout }.measure(trial.method);
    recorder.progress.clear();
    let verdict = match result.as_ref().map_err(exit::status) {
        Ok(measurement) => Ok(measurement),
        Err(Some(status)) if recorder.folder.trial_count > 0 => Err(status),
        Err(_) => return result.map(drop),
    };
    let summary = measure::summarise(&recorder, trial.method, search.repeats, started.elapsed(), verdict);
    let written = recorder.folder.write_summary(&summary);
    if json {
        console::say(serde_json::to_string_pretty(&[&summary])?)?;
    } else if let Ok(measurement) = verdict {
        console::say(measure::describe(measurement, &summary, &recorder))?;
    }
    result.and(written)
}
