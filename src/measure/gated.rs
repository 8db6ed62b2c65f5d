//! The trials of `check`: one where a case fits, and as many as it takes to be sure where it does not.

use super::batch::outcome_of;
use super::recorder::{Job, Recorder, Stage};
use super::rounds::{self, MOST_SHORTAGES};
use super::subject::Subject;
use super::verdict::{Purpose, Recorded};
use super::{Measurement, controls, stages, summary, warnings};
use crate::cap::{CapMethod, Method};
use crate::exit::{Failure, Status};
use crate::gate::{self, Finding, Level, Limit, Record};
use crate::results::{Folder, Summary, rounded};
use crate::scenario::Metric;
use crate::search::Reason;
use crate::size::Mib;
use crate::trial::{self, Evidence, Outcome, Usage};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use std::time::Duration;

/// For a first trial of which nothing is known. If it is too short, a control follows, and then a longer one.
const BLIND_TIMEOUT: Duration = Duration::from_secs(600);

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
        rows.push(summary::of_run(&recorder, recorder.card, status));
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
    fn peak(&mut self, limit: &Limit) -> Result<Finding> {
        let first = self.run_uncapped()?;
        let is_over = |run: &Recorded| fullest(&run.evidence).peak > limit.mib;
        if first.outcome == Outcome::Pass && !is_over(&first) {
            return self.peak_within(&first.evidence, limit);
        }
        let (second, Subject { case, machine, .. }) = (self.run_uncapped()?, self.recorder.subject);
        if let Err(failure) = controls::check(&second, self.recorder.subject, self.recorder.folder) {
            let room = self.capper.reach(machine.cards.first()).min(case.options.max.unwrap_or(Mib::MAX));
            let has_outgrown = |run: &Recorded| {
                let was_squeezed = run.evidence.had_neighbour && run.evidence.counts.driver_refusals > 0;
                was_short(&run.evidence) && (is_over(run) || (room >= limit.mib && !was_squeezed))
            };
            if failure.status() == Status::DoesNotFit && has_outgrown(&first) && has_outgrown(&second) {
                return Ok(Finding::TooLarge(failure));
            }
            bail!(failure);
        }
        if is_over(&second) {
            let is_first_higher = fullest(&first.evidence).peak > fullest(&second.evidence).peak;
            let higher = if first.outcome == Outcome::Pass && is_first_higher { first } else { second };
            return Ok(Finding::PeakOver(self.report(&higher.evidence)));
        }
        self.warnings.push(format!(
            "a first run peaked at {} MiB, and {}. A second one passed within the limit.",
            fullest(&first.evidence).peak,
            first.evidence.how_it_ended()
        ));
        self.peak_within(&second.evidence, limit)
    }

    fn peak_within(&mut self, control: &Evidence, limit: &Limit) -> Result<Finding> {
        if control.counts.cap_refusals > 0 {
            bail!(
                Status::DoesNotFit
                    .because("--max refused it memory, so what it takes with no limit is unknown")
            );
        }
        self.look_for_kernels(control, limit)?;
        Ok(Finding::Within(self.report(control)))
    }

    fn run_uncapped(&mut self) -> Result<Recorded> {
        self.recorder.begin(Stage::Limit)?;
        self.recorder.run_alone(
            &mut *self.capper,
            controls::job(&self.recorder.subject.case.options, Purpose::Control),
        )
    }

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

    fn minimum(&mut self, limit: &Limit) -> Result<Finding> {
        let Subject { case, machine, .. } = self.recorder.subject;
        let options = &case.options;
        let cap =
            limit.cap().min(self.capper.reach(machine.cards.first())).min(options.max.unwrap_or(Mib::MAX));
        // A slowdown is counted from a control.
        let early = options.max_slowdown.map(|_| self.control_if_it_fits()).transpose()?;
        let first = self.trial(cap, limit, early.as_ref().and_then(|early| early.as_ref().ok()), false)?;
        let is_within = |trial: &Evidence| fullest(trial).peak <= limit.mib;
        if first.outcome == Outcome::Pass && early.is_none() && is_within(&first.evidence) {
            let counts = &first.evidence.counts;
            let is_cleared = match limit.record {
                Some(record) => record.control.speaks_for(counts),
                None => counts.refusals() == 0 && counts.launches > 0 && options.method != Method::Fraction,
            };
            // A model on the CPU has nowhere to fall back to.
            if is_cleared || options.method == Method::Heap {
                if counts.read_free_size && limit.record.is_none() {
                    self.warnings.push(
                        "it asked how much memory is free, so it may do less under a limit. With a baseline, its \
                         work is held against a recorded run's."
                            .into(),
                    );
                }
                return Ok(Finding::Within(self.report(&first.evidence)));
            }
        }
        let control = match early.map_or_else(|| self.control_if_it_fits(), Ok)? {
            Ok(control) => control,
            Err(no_room) => return self.without_a_control(first, cap, limit, no_room),
        };
        self.look_for_kernels(&control, limit)?;

        let mut last = first.evidence;
        let was_short_at_first = was_short(&last);
        if trial::judge(&last, Some(&control.counts)) != Outcome::Pass {
            let second = self.trial(cap, limit, Some(&control), true)?;
            if second.outcome != Outcome::Pass {
                return self.explain(control, cap, limit, was_short_at_first && was_short(&second.evidence));
            }
            let cause = if was_short_at_first { "was short of memory" } else { "was refused nothing" };
            self.warnings.push(format!(
                "a first trial under {cap} MiB did not pass: it {cause}, and {}. A second one passed.",
                last.how_it_ended()
            ));
            last = second.evidence;
        }
        if !is_within(&last) {
            return self.search(control, false);
        }
        self.warnings.extend(warnings::against_control(&last, &control, options.method));
        Ok(Finding::Within(self.report(&last)))
    }

    /// After two failures under `cap`, with a control that passed between them.
    fn explain(&mut self, control: Evidence, cap: Mib, limit: &Limit, were_short: bool) -> Result<Finding> {
        let is_too_large = were_short && cap >= limit.mib;
        match self.search(control, were_short && limit.budget == Some(cap)) {
            Err(error) if is_too_large && matches!(error.downcast_ref(), Some(Failure::Unmeasured(..))) => {
                Ok(Finding::TooLarge(error.downcast()?))
            }
            other => other,
        }
    }

    /// The card, `--max` or a neighbour leaves no room for a run with no cap.
    fn without_a_control(
        &mut self,
        first: Recorded,
        cap: Mib,
        limit: &Limit,
        no_room: Failure,
    ) -> Result<Finding> {
        let (counts, options) = (&first.evidence.counts, &self.recorder.subject.case.options);
        let needs_no_control = counts.launches_since_refusal > 0
            && options.max_slowdown.is_none()
            && options.method != Method::Fraction
            && fullest(&first.evidence).peak <= limit.mib;
        if first.outcome == Outcome::Pass && needs_no_control {
            self.warnings
                .push("there was no room for a control, but it went on using the GPU to its end.".into());
            return Ok(Finding::Within(self.report(&first.evidence)));
        }
        let has_run_out = |trial: &Recorded| trial.outcome != Outcome::Pass && was_short(&trial.evidence);
        if cap >= limit.mib && has_run_out(&first) && has_run_out(&self.trial(cap, limit, None, false)?) {
            return Ok(Finding::TooLarge(no_room));
        }
        bail!(no_room)
    }

    fn control(&mut self) -> Result<Evidence> {
        stages::first_control(self.recorder, &mut *self.capper)
    }

    fn control_if_it_fits(&mut self) -> Result<Result<Evidence, Failure>> {
        let lacks_room = |error: &anyhow::Error| {
            matches!(error.downcast_ref().map(Failure::status), Some(Status::DoesNotFit | Status::CardBusy))
        };
        match self.control() {
            Err(error) if lacks_room(&error) => Ok(Err(error.downcast()?)),
            other => other.map(Ok),
        }
    }

    /// One that the real driver refused says nothing about its cap, and is run again.
    fn trial(
        &mut self,
        cap: Mib,
        limit: &Limit,
        control: Option<&Evidence>,
        is_again: bool,
    ) -> Result<Recorded> {
        let options = &self.recorder.subject.case.options;
        let job = match control {
            Some(control) => {
                rounds::probe(options, std::slice::from_ref(control), Reason::Confirm.at(cap), is_again)
            }
            None => {
                let recorded = limit.record.map(|record| Duration::from_secs(record.control.seconds.into()));
                let timeout =
                    options.timeout.or(recorded.map(rounds::usual_timeout)).unwrap_or(BLIND_TIMEOUT);
                Job { purpose: Purpose::Limit(cap), timeout, too_slow_after: None }
            }
        };
        self.recorder.begin(Stage::Limit)?;
        self.recorder.progress.trial_starts(cap);
        let mut shortages = 0;
        loop {
            let mut trial = self.recorder.run_alone(&mut *self.capper, job)?;
            let Some(shortage) = trial.shortage.take() else {
                return Ok(trial);
            };
            shortages += 1;
            if shortages == MOST_SHORTAGES {
                bail!(shortage);
            }
        }
    }

    fn search(&mut self, control: Evidence, failed_at_budget: bool) -> Result<Finding> {
        let measurements = stages::from_control(self.recorder, &mut *self.capper, control)?;
        self.rows = measurements.iter().map(|each| summary::of_answer(self.recorder, each)).collect();
        let warnings = measurements.iter().flat_map(Measurement::warnings).map(|(_, text)| text);
        self.warnings.extend(warnings.unique());
        Ok(Finding::Searched { record: record(&measurements, &self.rows)?, failed_at_budget })
    }

    /// For the run that decides without a search.
    fn report(&mut self, run: &Evidence) -> Level {
        self.rows = run.usages.iter().map(|usage| summary::of_one_run(self.recorder, run, usage)).collect();
        self.warnings.extend(warnings::of_one_run(run));
        let usage = fullest(run);
        Level::new(usage.peak, usage.shares)
    }
}

/// A limit holds on each GPU, so the fullest decides. All zero for a run that made no context.
fn fullest(run: &Evidence) -> Usage {
    run.usages.iter().copied().max_by_key(|usage| usage.peak).unwrap_or_default()
}

fn was_short(run: &Evidence) -> bool {
    run.counts.refusals() + run.counts.overruns > 0
}

fn record(measurements: &[Measurement], rows: &[Summary]) -> Result<Record> {
    let neediest =
        measurements.iter().max_by_key(|each| each.figures.minimum).context("no GPU was searched")?;
    let (fullest, row) = measurements
        .iter()
        .zip(rows)
        .max_by_key(|(each, _)| each.usage().peak)
        .context("no GPU was searched")?;
    let control = neediest.control();
    let windows = measurements.iter().flat_map(|each| &each.answer.windows).map(|span| [span.from, span.to]);
    let mut minimum = Level::new(neediest.figures.minimum, neediest.at_minimum.usages[0].shares);
    let mut peak = Level::new(fullest.usage().peak, fullest.usage().shares);
    peak.stddev = row.peak_stddev_mib;
    // Above the minimum, a peak's spread is a cache's. Only the caps at which runs disagreed bear on the need.
    let follows_the_peak = row.peak_mean_mib.is_some_and(|mean| minimum.mib as f64 >= mean);
    let most = if follows_the_peak { f64::MAX } else { neediest.answer.unsteady as f64 };
    minimum.stddev = peak.stddev.map(|stddev| stddev.min(most));
    Ok(Record {
        minimum,
        peak,
        framework_mib: (neediest.method == Method::Fraction)
            .then(|| neediest.answer.minimum.try_into())
            .transpose()?,
        windows: windows.sorted().collect(),
        control: gate::Control {
            launches: control.counts.launches.min(neediest.at_minimum.counts.launches),
            refusals: neediest.at_minimum.counts.refusals(),
            gpus: control.counts.gpus,
            seconds: controls::quickest(&neediest.controls).as_secs_f64().ceil() as u32,
        },
        driver: row.driver_version.clone(),
    })
}
