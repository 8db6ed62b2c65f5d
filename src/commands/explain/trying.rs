//! Measures a case as it is, and then with each setting that could help.

use crate::advice::Setting;
use crate::cards::Offer;
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::judge::Purpose;
use crate::results::{Folder, Summary};
use crate::scenario::{Case, Template};
use crate::session::executor::{Executor, Stage, TrialSpec};
use crate::session::measure::{self, summary};
use crate::trial::Evidence;
use anyhow::Result;
use itertools::Itertools;
use std::time::Duration;

/// A search's answer, and the time of a run after it.
#[derive(Clone)]
pub struct TimedMinimum {
    /// The search's row of the summary for each GPU.
    pub rows: Vec<Summary>,
    /// It is `None` where host memory stood in, and for a setting that saves nothing.
    pub time: Option<Duration>,
    /// What its controls had to be offered.
    offer: Offer,
}

/// What `--try` measured of one case.
#[derive(Clone)]
pub struct TriedSettings {
    pub as_it_is: TimedMinimum,
    pub settings: Vec<(Setting, Result<TimedMinimum, Failure>)>,
}

impl TimedMinimum {
    /// Its row for the same GPU as `other`.
    pub fn row_beside(&self, other: &Summary) -> Option<&Summary> {
        self.rows.iter().find(|row| row.gpu_index == other.gpu_index)
    }

    /// Its minimum on the same GPU as `other`.
    pub fn minimum_beside(&self, other: &Summary) -> Option<Mib> {
        self.row_beside(other)?.minimum_mib
    }

    /// For each GPU, its minimum and how far that lies above the one `before`.
    fn changes_since(&self, before: &Self) -> impl Iterator<Item = (Mib, i64)> {
        self.rows.iter().filter_map(|row| {
            let (now, was) = row.minimum_mib.zip(before.minimum_beside(row))?;
            Some((now, now as i64 - was as i64))
        })
    }
}

/// Measures the case with nothing changed. The `run` that was explained serves as its control.
pub fn as_it_is(executor: &mut Executor, run: Evidence) -> Result<TimedMinimum> {
    let mut measured = search(executor, vec![run])?;
    measured.time = time_one_run(executor, &measured)?;
    let minimums = measured.rows.iter().filter_map(|row| row.minimum_mib).join(" and ");
    executor.note(format!("as it is, the minimum is {minimums} MiB"));
    Ok(measured)
}

/// Measures `case` with `setting`, as a case of its own, and says at once how that compares with
/// the case `as_it_is`. The outer error ends the whole run.
pub fn with_setting(
    case: &Case,
    setting: &Setting,
    as_it_is: &TimedMinimum,
    folder: &mut Folder,
) -> Result<Result<TimedMinimum, Failure>> {
    console::note(console::printable(&format!("trying {setting}")));
    let mut changed = Case { name: case.name.with(setting.name, &setting.value), ..case.clone() };
    changed.environment.retain(|(name, _)| name != setting.name);
    changed.environment.push((setting.name.into(), Template::literal(&setting.value)));
    let prepared = crate::session::prepare(std::slice::from_ref(&changed))?.remove(0)?;
    let mut executor = Executor::new(&prepared, folder)?;
    // The controls need not run out of memory again to learn that the card is too small.
    executor.set_offer(as_it_is.offer);
    let measured = measure::first_controls(&mut executor).and_then(|controls| {
        let mut measured = search(&mut executor, controls)?;
        let helps = measured.changes_since(as_it_is).any(|(_, change)| change < 0);
        if helps && as_it_is.time.is_some() {
            measured.time = time_one_run(&mut executor, &measured)?;
        }
        Ok(measured)
    });
    let measured = executor.finish(measured)?;
    let result = match &measured {
        Ok(measured) => {
            let each = measured.changes_since(as_it_is);
            let each = each.map(|(mib, change)| format!("{mib} MiB ({change:+})"));
            format!("the minimum is {}", each.format(" and "))
        }
        Err(failure) => format!("there is no answer: {}", failure.reason().headline()),
    };
    console::note(console::printable(&format!("with {setting}, {result}")));
    Ok(measured)
}

fn search(executor: &mut Executor, controls: Vec<Evidence>) -> Result<TimedMinimum> {
    let measurements = measure::measure_from(executor, controls)?;
    let rows = measurements.iter().map(|each| summary::of_answer(executor, each)).collect();
    Ok(TimedMinimum { rows, time: None, offer: executor.offer() })
}

/// Times a run of what has been `measured`. That run is alone, records nothing, and finds any cache
/// on disk filled, so that two such times can be compared. With host memory, a time means nothing.
fn time_one_run(executor: &mut Executor, measured: &TimedMinimum) -> Result<Option<Duration>> {
    if measured.rows.iter().any(|row| row.host_mib.is_some()) {
        return Ok(None);
    }
    executor.begin(Stage::Limit)?;
    let timed = executor.run_alone(TrialSpec::control(executor.options(), Purpose::Control))?;
    measure::require_usable_control(&timed, executor)?;
    Ok(timed.evidence.host_mib().is_none().then_some(timed.evidence.wall))
}
