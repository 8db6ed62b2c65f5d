//! Measures a case as it is, and then with each setting that could help.

use super::advice::Setting;
use crate::io::console;
use crate::io::exit::Failure;
use crate::judge::Purpose;
use crate::results::{Folder, Summary};
use crate::scenario::{Case, Template};
use crate::session::executor::{Executor, Stage, TrialSpec};
use crate::session::measure::{self, summary};
use crate::trial::Evidence;
use anyhow::Result;
use std::time::Duration;

/// A search's answer, and the time of a run after it.
#[derive(Clone)]
pub struct TimedMinimum {
    /// One for each GPU.
    pub rows: Vec<Summary>,
    pub time: Duration,
}

/// What `--try` measured of one case.
#[derive(Clone)]
pub struct TriedSettings {
    pub as_it_is: TimedMinimum,
    pub settings: Vec<(Setting, Result<TimedMinimum, Failure>)>,
}

/// Searches from the first `controls`. The run that is then timed is alone, records nothing, and
/// finds any cache on disk filled, so that two such times can be compared.
pub fn search_and_time(executor: &mut Executor, controls: Vec<Evidence>) -> Result<TimedMinimum> {
    let measurements = measure::measure_from(executor, controls)?;
    executor.begin(Stage::Limit)?;
    let timed = executor.run_alone(TrialSpec::control(executor.options(), Purpose::Control))?;
    measure::require_usable_control(&timed, executor)?;
    let rows = measurements.iter().map(|each| summary::of_answer(executor, each)).collect();
    Ok(TimedMinimum { rows, time: timed.evidence.wall })
}

/// Measures `case` with `setting`, as a case of its own. The outer error ends the whole run.
pub fn with_setting(
    case: &Case,
    setting: &Setting,
    folder: &mut Folder,
) -> Result<Result<TimedMinimum, Failure>> {
    console::note(format_args!("trying {setting}"));
    let mut changed = Case { name: case.name.with(setting.name, &setting.value), ..case.clone() };
    changed.environment.retain(|(name, _)| name != setting.name);
    changed.environment.push((setting.name.into(), Template::literal(&setting.value)));
    let prepared = crate::session::prepare(std::slice::from_ref(&changed))?.remove(0)?;
    let mut executor = Executor::new(&prepared, folder)?;
    let measured = measure::first_controls(&mut executor)
        .and_then(|controls| search_and_time(&mut executor, controls));
    executor.finish(measured)
}
