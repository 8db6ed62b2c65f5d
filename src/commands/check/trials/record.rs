//! Turns a search's measurements into a baseline's entry.

use crate::commands::check::record::{Record, RecordedFigure, RecordedPart};
use crate::judge::RecordedWork;
use crate::judge::controls::require_a_free_peak;
use crate::recording::owners::Owners;
use crate::results::{Summary, rounded};
use crate::scenario::Options;
use crate::search::Needs;
use crate::session::executor::quickest_control;
use crate::session::measure::Measurement;
use anyhow::{Context, Result};
use itertools::Itertools;

/// Makes the entry for a case with these `measurements` and `rows`. Each figure is taken from the
/// GPU on which it is highest.
pub fn entry_of_search(
    measurements: &[Measurement],
    rows: &[Summary],
    owners: &Owners,
    options: &Options,
) -> Result<Record> {
    let neediest = Measurement::neediest(measurements).context("no GPU was searched")?;
    let (fullest, row) = measurements
        .iter()
        .zip(rows)
        .max_by_key(|(each, _)| each.usage().peak)
        .context("no GPU was searched")?;
    let (usual, pass) = (&neediest.reference, &neediest.at_minimum.counts);
    let [uploaded, downloaded] = usual.traffic.ranges().map(Some);
    let windows =
        measurements.iter().flat_map(|each| &each.answer.windows).map(|span| [span.from, span.to]);
    let variation = &neediest.answer.variation;
    let needs = variation.iter().flat_map(|it| it.needs.all());
    // The run at hand of a need that varies is not the one that needed the most.
    let parts = neediest.at_minimum.usages[0].parts.filter(|_| variation.is_none());
    let mut minimum = RecordedFigure::new(neediest.caps.minimum, parts);
    let peaks = Needs::of(fullest.controls.iter().map(|run| run.usages[0].peak))
        .filter(|_| variation.is_some());
    let mut peak = RecordedFigure::new(fullest.usage().peak, fullest.usage().parts);
    peak.stddev = peaks.as_ref().map(|it| rounded(it.stddev(), 2)).or(row.peak_stddev_mib);
    peak.held_down = fullest.controls.iter().all(|run| require_a_free_peak(run, options).is_err());
    // Where the peak lies above the minimum, its spread comes from a cache and says nothing of the
    // need.
    let follows_the_peak = row.peak_mean_mib.is_some_and(|mean| minimum.mib as f64 >= mean);
    minimum.stddev = match variation {
        Some(variation) => Some(rounded(variation.needs.stddev(), 2)),
        None => peak.stddev.map(|stddev| if follows_the_peak { stddev } else { 0.0 }),
    };
    Ok(Record {
        runtime: None,
        minimum,
        peak,
        first_run_mib: rows.iter().filter_map(|row| row.first_run_mib?.try_into().ok()).max(),
        framework_mib: (!neediest.method.abilities().caps_whole_process)
            .then(|| neediest.answer.minimum.try_into())
            .transpose()?,
        windows: windows.sorted().collect(),
        needs: Needs::of(needs.map(|&mib| neediest.whole_process(mib))),
        peaks,
        part: options.r#for.map(|time| RecordedPart {
            for_s: time.as_secs_f64(),
            levelled_off: neediest.part.map(|part| part.levelled_at().is_some()),
        }),
        control: RecordedWork {
            launches: usual.counts.launches.min(pass.launches),
            refusals: pass.refusals(),
            gpus: usual.counts.gpus,
            seconds: quickest_control(&neediest.controls).as_secs_f64().ceil() as u32,
            uploaded,
            downloaded,
            size_reads: (pass.size_reads > 0).then_some(pass.size_reads),
        },
        driver: row.driver_version.clone(),
        minimum_owners: owners.at_minimum.clone(),
        peak_owners: owners.at_peak.clone(),
    })
}
