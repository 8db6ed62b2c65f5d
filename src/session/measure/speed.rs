//! How fast the workload is under the cap to ask for, and under other caps.

use crate::io::size::Mib;
use crate::judge::{Counted, Flaw, Probe, Purpose, Reference, median_figures};
use crate::scenario::Options;
use crate::search::{Answer, Reason};
use crate::session::executor::{TrialSpec, quickest_control};
use crate::trial::Evidence;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::time::Duration;

/// A run is measurably slower if it takes this many times as long, and this much longer.
const SLOWER_FACTOR: f64 = 1.15;
const SLOWER_MARGIN: Duration = Duration::from_millis(300);
/// A slowdown is reported only if this many runs under the cap were all slower.
const TIMED_RUNS: usize = 2;
/// The most rows of a trade-off under the minimum, and the most above the cap to ask for.
const ROWS_ON_A_SIDE: usize = 3;

/// A figure counts as the same as the control's if it differs by no more than this share.
const SAME_FIGURE: f64 = 0.1;

/// The workload's speed under caps, compared with its speed with none.
#[derive(Default)]
pub struct Speed {
    /// The whole run's time under the cap to ask for over the control's, if it is measurably slower.
    pub slowdown: Option<f64>,
    /// The figures of `--measure` under a few caps, lowest first, and last those with no cap.
    pub trade_off: Vec<SpeedRow>,
}

/// The medians of the figures under one cap.
pub struct SpeedRow {
    pub cap: Option<Mib>,
    pub figures: BTreeMap<String, f64>,
    /// The reason that the cap is no pass, if it is none.
    pub flaw: Option<Flaw>,
}

/// The next trial to run alone, so that the cap to ask for is timed. `None` once there is no need.
pub fn next_timing(options: &Options, counted: &Counted, answer: &Answer) -> Option<TrialSpec> {
    let (cap, controls) = (answer.recommended, &counted.controls);
    let timed = timed_runs(counted, cap);
    let wants_a_run = match timed.len() {
        _ if answer.recommended_passes == 0 => false,
        0 => !options.measure.is_empty() || may_be_slower(counted, answer),
        _ if runs_as_a_control(counted, answer) => false,
        _ if !is_slower(quickest(&timed)?, quickest_control(controls)) => false,
        // A control after the first slow run shows that the machine itself has not slowed.
        _ if controls.len() == timed[0].controls_before => {
            return Some(TrialSpec::control(options, Purpose::Control));
        }
        runs => runs < TIMED_RUNS && is_slower(quickest(&timed)?, controls.last()?.wall),
    };
    wants_a_run.then(|| TrialSpec::probe(options, controls, Reason::Confirm.at(cap), false))
}

/// The next trial for the table of figures against caps, if some figure under the cap to ask for
/// differs from the control's. These trials fill the gaps between that cap and the controls' peak.
pub fn next_row(options: &Options, counted: &Counted, answer: &Answer) -> Option<TrialSpec> {
    let (low, peak, controls) = (answer.recommended, peak(counted), &counted.controls);
    let figures = median_figures(timed_runs(counted, low).iter().map(|run| &run.trial.evidence));
    let differs = Reference::of(controls).figures.iter().any(|(name, usual)| {
        figures.get(name).is_some_and(|value| (value - usual).abs() > SAME_FIGURE * usual.abs())
    });
    let step = options.step;
    let stride = peak.saturating_sub(low) / (ROWS_ON_A_SIDE as u64 + 1) / step * step;
    let is_untried =
        |&cap: &Mib| counted.probes.iter().all(|probe| probe.cap().abs_diff(cap) > stride / 2);
    let cap = (1..=ROWS_ON_A_SIDE as u64).map(|row| low + row * stride).find(is_untried)?;
    let is_due = differs && stride > 0 && options.method.abilities().caps_whole_process;
    is_due.then(|| TrialSpec::probe(options, controls, Reason::Confirm.at(cap), false))
}

/// The highest peak of the controls, leaving out a first run that needed more.
fn peak(counted: &Counted) -> Mib {
    counted.usual_controls().iter().map(|control| control.usages[0].peak).max().unwrap_or(0)
}

impl Speed {
    pub fn of(options: &Options, counted: &Counted, answer: &Answer) -> Self {
        Self {
            slowdown: slowdown(counted, answer),
            trade_off: if options.measure.is_empty() { Vec::new() } else { rows(counted, answer) },
        }
    }

    /// The figures under `cap`, or for `None` with no cap.
    pub fn figures_at(&self, cap: Option<Mib>) -> BTreeMap<String, f64> {
        let row = self.trade_off.iter().find(|row| row.cap == cap);
        row.map(|row| row.figures.clone()).unwrap_or_default()
    }
}

/// How many times as long the workload takes under the cap to ask for. It is `None` unless enough
/// runs were timed, and all were measurably slower than the latest control.
fn slowdown(counted: &Counted, answer: &Answer) -> Option<f64> {
    let timed = timed_runs(counted, answer.recommended);
    if timed.len() < TIMED_RUNS || answer.variation.is_some() || runs_as_a_control(counted, answer)
    {
        return None;
    }
    let (time, controls) = (quickest(&timed)?, &counted.controls);
    is_slower(time, controls.last()?.wall)
        .then(|| time.div_duration_f64(quickest_control(controls)))
}

/// The passes under `cap` that ran alone.
fn timed_runs(counted: &Counted, cap: Mib) -> Vec<&Probe> {
    counted.passes().filter(|probe| probe.cap() == cap && probe.trial.was_alone).collect()
}

fn quickest(runs: &[&Probe]) -> Option<Duration> {
    runs.iter().map(|run| run.trial.evidence.wall).min()
}

fn is_slower(time: Duration, control: Duration) -> bool {
    time > control.mul_f64(SLOWER_FACTOR).max(control + SLOWER_MARGIN)
}

/// Whether the cap to ask for is too high to affect the workload. A slow run is then the machine's
/// fault.
fn runs_as_a_control(counted: &Counted, answer: &Answer) -> bool {
    answer.is_exact && peak(counted) <= answer.recommended
}

/// Whether the nearest pass up to the cap to ask for gives a reason to time that cap.
fn may_be_slower(counted: &Counted, answer: &Answer) -> bool {
    let (cap, controls) = (answer.recommended, &counted.controls);
    if runs_as_a_control(counted, answer) {
        return false;
    }
    let passes = counted.passes().filter(|probe| probe.cap() <= cap);
    passes.max_by_key(|probe| (probe.cap(), probe.trial.was_alone)).is_some_and(|nearest| {
        // Later controls ran among other trials, as this one did.
        let crowded = controls[1..].iter().map(|control| control.wall).max();
        let control = crowded.filter(|_| !nearest.trial.was_alone);
        is_slower(nearest.trial.evidence.wall, control.unwrap_or(quickest_control(controls)))
    })
}

/// The rows of the trade-off: the answer's caps, a few on each side of them, and the control.
fn rows(counted: &Counted, answer: &Answer) -> Vec<SpeedRow> {
    let has_figures = |run: &Evidence| run.has_succeeded() && !run.figures.numbers().is_empty();
    let trials = counted.passes().chain(counted.failures().filter(|it| it.trial.flaw.is_some()));
    let by_cap =
        trials.filter(|it| has_figures(&it.trial.evidence)).into_group_map_by(|it| it.cap());
    let caps = by_cap.keys().copied().sorted().collect_vec();
    let below = evenly(caps.iter().filter(|&&cap| cap < answer.minimum).collect());
    let between = answer.recommended + 1..=peak(counted);
    let above = evenly(caps.iter().filter(|cap| between.contains(cap)).collect());
    let chosen = below.chain([answer.minimum, answer.recommended]).chain(above).dedup();
    let row = |cap| {
        let trials = || Some(by_cap.get(&cap)?.iter().map(|probe| &probe.trial));
        Some(SpeedRow {
            cap: Some(cap),
            figures: median_figures(trials()?.map(|trial| &trial.evidence)),
            flaw: trials()?.find_map(|trial| trial.flaw.clone()),
        })
    };
    let control =
        SpeedRow { cap: None, figures: Reference::of(&counted.controls).figures, flaw: None };
    chosen.filter_map(row).chain([control]).collect()
}

/// Up to [`ROWS_ON_A_SIDE`] of the sorted `caps`: those nearest to even steps from first to last.
fn evenly(caps: Vec<&Mib>) -> impl Iterator<Item = Mib> {
    (0..ROWS_ON_A_SIDE as u64).filter_map(move |step| {
        let (low, high) = (**caps.first()?, **caps.last()?);
        let target = low + (high - low) * step / (ROWS_ON_A_SIDE as u64 - 1);
        caps.iter().map(|&&cap| cap).min_by_key(|cap| cap.abs_diff(target))
    })
}
