//! The trials of `check`: one where a case fits, and as many as it takes to be sure where it does not.

mod minimum;
mod peak;
mod record;

use super::batch::outcome_of;
use super::recorder::Recorder;
use super::subject::Subject;
use super::{Measurement, rows, stages, warnings};
use crate::cap::CapMethod;
use crate::gate::{Finding, Level, Limit};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::results::{Folder, Summary, rounded};
use crate::scenario::Metric;
use crate::trial::{Evidence, Usage};
use anyhow::Result;
use itertools::Itertools;

pub struct Gated {
    pub finding: Result<Finding, Failure>,
    pub warnings: Vec<String>,
    /// For `summary.csv`.
    pub rows: Vec<Summary>,
    /// The models of the GPUs that it used.
    pub gpu_names: Vec<String>,
    pub trials: u32,
    pub wall_s: f64,
}

struct Gate<'a, 'b> {
    recorder: &'b mut Recorder<'a>,
    capper: Box<dyn CapMethod + 'a>,
    warnings: Vec<String>,
    rows: Vec<Summary>,
}

/// With no limit, the case is searched. A case that fails is a result; an error ends the whole run.
pub fn hold_to(limit: Option<&Limit>, subject: &Subject, folder: &mut Folder) -> Result<Gated> {
    let mut recorder = Recorder::new(subject, folder)?;
    let (mut warnings, mut rows) = (Vec::new(), Vec::new());
    let result = subject.case.options.method.on(subject.machine.cards.first()).and_then(|capper| {
        let mut gate = Gate { recorder: &mut recorder, capper, warnings: Vec::new(), rows: Vec::new() };
        let finding = match limit {
            Some(limit) if limit.metric == Metric::Peak => gate.peak(limit),
            Some(limit) => gate.minimum(limit),
            None => gate.control().and_then(|control| gate.search(control, false)),
        };
        (warnings, rows) = (gate.warnings, gate.rows);
        finding
    });
    let finding = outcome_of(result, &recorder)?;
    if rows.is_empty() {
        let status = match &finding {
            Err(failure) | Ok(Finding::TooLarge(failure)) => failure.status(),
            Ok(_) => Status::Error,
        };
        rows.push(rows::of_run(&recorder, recorder.card, status));
    }
    Ok(Gated {
        finding,
        warnings,
        gpu_names: rows.iter().filter_map(|row| row.gpu_name.clone()).unique().collect(),
        rows,
        trials: recorder.trial_count,
        wall_s: rounded(recorder.elapsed().as_secs_f64(), 3),
    })
}

impl Gate<'_, '_> {
    /// A program that has left the GPU for good fits any limit.
    fn look_for_kernels(&mut self, control: &Evidence, limit: &Limit) -> Result<(), Failure> {
        match limit.record.map(|record| record.control.launches) {
            _ if control.counts.launches > 0 || control.is_partial || control.counts.gpus == 0 => {}
            Some(0) => {}
            Some(launches) => {
                return Err(Status::NoGpuUse.because(format!(
                    "it launched no kernel even with no cap, and the baseline's run launched {launches}. It may run \
                     on the CPU now. If that is meant, record it with --update"
                )));
            }
            None => self.warnings.push(
                "it launched no kernel, even with no cap. If that is meant, a baseline records it.".into(),
            ),
        }
        Ok(())
    }

    fn highest_cap(&self) -> Mib {
        let Subject { case, machine, .. } = self.recorder.subject;
        stages::highest_cap(&case.options, &*self.capper, machine.cards.first())
    }

    fn control(&mut self) -> Result<Evidence> {
        stages::first_control(self.recorder, &mut *self.capper)
    }

    fn search(&mut self, control: Evidence, failed_at_budget: bool) -> Result<Finding> {
        let measurements = stages::from_control(self.recorder, &mut *self.capper, control)?;
        self.rows = measurements.iter().map(|each| rows::of_answer(self.recorder, each)).collect();
        let warnings = measurements.iter().flat_map(Measurement::warnings).map(|(_, text)| text);
        self.warnings.extend(warnings.unique());
        Ok(Finding::Searched { record: record::record(&measurements, &self.rows)?, failed_at_budget })
    }

    /// For the run that decides without a search.
    fn report(&mut self, run: &Evidence) -> Level {
        self.rows = run.usages.iter().map(|usage| rows::of_one_run(self.recorder, run, usage)).collect();
        self.warnings.extend(warnings::of_one_run(run));
        let usage = fullest(run);
        Level::new(usage.peak, usage.shares)
    }
}

/// A limit holds on each GPU, so the fullest decides. All zero for a run that made no context.
fn fullest(run: &Evidence) -> Usage {
    run.usages.iter().copied().max_by_key(|usage| usage.peak).unwrap_or_default()
}
