//! What one case's trials came to: why the next value fails, the warnings, and the row.

use crate::cards::Target;
use crate::io::exit::Status;
use crate::io::words::or_empty;
use crate::judge::{CapTrials, Flaw, JudgedTrial, median_figures};
use crate::results::{BallastVerdict, FORMAT, FigureCell, FitRow, LimitedBy, NeedsCell, rounded};
use crate::scenario::{Case, ValueRange};
use crate::search::Needs;
use crate::search::largest::Edge;
use crate::session::PreparedCase;
use crate::session::executor::Executor;
use crate::trial::Part;
use crate::warnings::{BallastFinding, Disagreeing, StoredCodes, Warning};
use itertools::Itertools;
use std::collections::BTreeMap;

/// A control shows what the cap changes only if it had at least this many times as much room.
const ROOM_FOR_A_CONTROL: f64 = 1.25;

/// The trials of one case, and the edge between the values that passed and failed.
pub struct FitAnswer<'a> {
    pub edge: Edge,
    /// Whether the need varies from run to run.
    pub varies: bool,
    /// The samples of the largest value, if the need varies and its runs show it.
    pub needs: Option<Needs>,
    pub values: BTreeMap<u64, CapTrials<'a>>,
    pub verification: Option<BallastCheck>,
}

/// What both ends of the edge did under ballast.
#[derive(Clone, Copy, PartialEq)]
pub enum BallastCheck {
    Agrees,
    Differs {
        value: u64,
        has_passed: bool,
    },
    /// The ballast's own context leaves less than the cap.
    NoRoom,
}

/// Why a value does not fit.
pub struct Cause<'a> {
    pub limited_by: LimitedBy,
    /// The reason, in words that complete "it ...".
    pub reason: String,
    /// The trial that shows it.
    pub trial: &'a JudgedTrial,
}

impl FitAnswer<'_> {
    /// The trials of the largest value.
    pub fn largest(&self) -> Option<&CapTrials<'_>> {
        self.values.get(&self.edge.pass?)
    }

    /// The part of the job that was measured at the largest value, if `--for` stopped it.
    fn part(&self) -> Option<Part> {
        self.largest()?.controls.iter().find_map(|control| control.part)
    }

    /// Why the value after the largest fails. `None` if the whole range fits.
    pub fn cause(&self) -> Option<Cause<'_>> {
        let trials = self.values.get(&self.edge.failure?)?;
        if trials.has_passed() && self.varies {
            let reason = "leaves too little room for how its need varies".into();
            return Some(Cause {
                limited_by: LimitedBy::Memory,
                reason,
                trial: trials.probes.last()?,
            });
        }
        let how = |trial: &JudgedTrial| match &trial.flaw {
            Some(flaw) => flaw.to_string(),
            None => trial.evidence.how_it_ended(),
        };
        let broken = trials.broken_control().and_then(|control| control.trial.as_ref());
        let trial = trials.lacked_memory().or(broken).or(trials.failures().last())?;
        let (limited_by, reason) = match &trial.flaw {
            None if trials.lacked_memory().is_some() => {
                (LimitedBy::Memory, "ran out of memory".into())
            }
            Some(Flaw::Missed(_, Some(_)) | Flaw::TooSlow) => (LimitedBy::Requirement, how(trial)),
            _ if broken.is_some() && trials.lacked_memory().is_none() => {
                let last = trials.failures().last()?;
                (LimitedBy::NotMemory, format!("{}, and fails with no cap too", how(last)))
            }
            Some(flaw) => (LimitedBy::WholeJob, format!("exited 0, but {flaw}")),
            None if trials.controls.is_empty() => {
                (LimitedBy::Memory, format!("{}, and has no room with no cap either", how(trial)))
            }
            None => (LimitedBy::Memory, format!("{}, and passes with no cap", how(trial))),
        };
        Some(Cause { limited_by, reason, trial })
    }

    /// The values under the largest that were tried and failed.
    fn smaller_failures(&self) -> Vec<u64> {
        let smaller = self.values.range(..self.edge.pass.unwrap_or(0));
        let failed = smaller.filter(|(_, it)| !it.probes.is_empty() && !it.has_passed());
        failed.map(|(&value, _)| value).collect()
    }

    /// Every warning that applies. `parameter` is the name of the one that was varied.
    pub fn warnings(&self, executor: &Executor, parameter: &str) -> Vec<Warning> {
        let named = |value: u64| format!("{parameter}={value}");
        let first_where = |test: fn(&CapTrials) -> bool| {
            let (&value, trials) = self.values.iter().find(|(_, trials)| test(trials))?;
            Some((named(value), trials))
        };
        let mut warnings = Vec::new();
        let values = self.smaller_failures();
        if !values.is_empty() {
            warnings.push(Warning::SmallerFailed { parameter: parameter.into(), values });
        }
        warnings.extend(self.part().map(Warning::OnlyAPart));
        if let Some((value, trials)) = self.edge.pass.zip(self.largest()).filter(|_| self.varies) {
            let (value, passes, needs) =
                (named(value), trials.passes().count(), self.needs.clone());
            warnings.push(Warning::Unsteady(Disagreeing::Value { value, passes, needs }));
        }
        if let Some((value, trials)) =
            first_where(|it| it.has_passed() && it.failures().any(|it| it.was_alone))
        {
            warnings
                .push(Warning::Flaky { trials: trials.failures().count(), at_value: Some(value) });
        }
        if let Some((value, _)) =
            first_where(|it| it.has_passed() && it.failures().any(|it| !it.was_alone))
        {
            warnings.push(Warning::Collided { at_value: Some(value) });
        }
        if self.lacks_a_control(executor) {
            warnings.push(Warning::NoControl);
        }
        match self.verification {
            Some(BallastCheck::Differs { value, has_passed }) => {
                let finding = BallastFinding::Value { value: named(value), has_passed };
                warnings.push(Warning::BallastDisagrees(finding));
            }
            Some(BallastCheck::NoRoom) => warnings.push(Warning::NotVerified),
            Some(BallastCheck::Agrees) | None => {}
        }
        if let Some(pass) = self.largest().and_then(|trials| trials.passes().next()) {
            warnings.extend(Warning::of_one_run(&pass.evidence));
            warnings.extend(pass.evidence.usages[0].was_rising.then_some(Warning::Rising));
        }
        warnings
    }

    /// Whether the controls of the largest value may have been short of memory too. They then prove
    /// nothing about its whole job.
    fn lacks_a_control(&self, executor: &Executor) -> bool {
        let Some(trials) = self.largest().filter(|trials| trials.has_had_a_control()) else {
            return false;
        };
        let real = executor.card().map_or(u64::MAX, |card| card.total);
        let offered = executor.offer().size(real);
        let room = executor.prepared().case.fit_room().unwrap_or(0);
        let is_tight = (offered as f64) < ROOM_FOR_A_CONTROL * room as f64;
        // A range that never fails may be too large even for the whole card, and so for a control.
        let lowest = self.values.values().find_map(CapTrials::peak);
        let is_flat = self.values.len() > 1 && trials.peak() <= lowest;
        let is_past_the_card = self.edge.failure.is_none() && is_flat;
        (is_tight || is_past_the_card) && trials.controls.iter().all(|it| it.counts.read_free_size)
    }

    /// Fills in the cells of `row` that come from the answer.
    pub fn row(&self, warnings: &[Warning], row: FitRow) -> FitRow {
        let (cause, largest) = (self.cause(), self.largest());
        let passes = || largest.into_iter().flat_map(CapTrials::passes);
        let probes = self.values.values().flat_map(|trials| &trials.probes);
        let runs = || passes().map(|probe| &probe.evidence);
        FitRow {
            status: if largest.is_some() { Status::Ok } else { Status::DoesNotFit },
            largest: self.edge.pass,
            next: self.edge.failure,
            limited_by: Some(cause.as_ref().map_or(LimitedBy::Range, |cause| cause.limited_by)),
            reason: cause.map(|cause| cause.reason).unwrap_or_default(),
            peak_mib: largest.and_then(CapTrials::peak),
            // A figure of speed means nothing where host memory stood in.
            figures: FigureCell(median_figures(runs().filter(|run| run.host_mib().is_none()))),
            host_mib: runs().filter_map(|run| run.host_mib()).max(),
            warnings: StoredCodes::of(warnings),
            needs_mib: NeedsCell(self.needs.clone()),
            measured_for_s: self.part().map(|part| rounded(part.seconds, 1)),
            levelled_at_s: self.part().and_then(Part::levelled_at).map(|time| rounded(time, 1)),
            libraries: probes.flat_map(|it| &it.evidence.libraries).sorted().dedup().join(";"),
            processes: passes().filter_map(|probe| probe.evidence.fullest().processes).max(),
            smaller_failures: self.smaller_failures().iter().join(";"),
            ballast: match self.verification {
                Some(BallastCheck::Agrees) => Some(BallastVerdict::Agrees),
                Some(BallastCheck::Differs { .. }) => Some(BallastVerdict::Differs),
                _ => None,
            },
            ..row
        }
    }
}

/// The cells of a row that are known before any trial.
pub fn row_of_case(case: &Case, like: Option<&Target>) -> FitRow {
    let Some(goal) = &case.fit else {
        return FitRow::default();
    };
    FitRow {
        format: FORMAT,
        case: case.name.clone(),
        parameter: goal.parameter.clone(),
        low: goal.range.low,
        high: goal.range.high,
        step: goal.range.step,
        cap_mib: goal.cap,
        margin_mib: case.options.margin,
        like: like.map(|card| card.short_name.clone()).unwrap_or_default(),
        repeats: case.options.repeats,
        conditions: case.options.conditions(),
        method: case.options.method,
        device: case.options.device,
        scenario: case.scenario().unwrap_or_default().into(),
        model: case.model().unwrap_or_default().into(),
        shard: case.shard.map(|shard| shard.number),
        shards: case.shard.map(|shard| shard.count),
        total_cases: case.total_cases.try_into().ok(),
        ..FitRow::default()
    }
}

/// Adds to `row` where its trials ran, and what they cost.
pub fn row_of_run(executor: &Executor, row: FitRow) -> FitRow {
    let (PreparedCase { machine, model, .. }, cost) = (executor.prepared(), executor.cost());
    let card = executor.card().or(machine.cards.first());
    FitRow {
        gpu_name: card.map(|card| card.name.clone()),
        gpu_total_mib: card.map(|card| card.total),
        driver_version: machine.driver_version.clone(),
        runtime: or_empty(model.as_ref().map(|model| &model.runtime_label)),
        trials: cost.trials,
        wall_s: rounded(cost.time.as_secs_f64(), 3),
        ..row
    }
}

/// Corrects a `row` whose whole `searched` range fits, if that range was cut to what the model takes.
pub fn allow_for_the_models_limit(row: &mut FitRow, searched: ValueRange) {
    if row.limited_by == Some(LimitedBy::Range) && searched.high < row.high {
        row.limited_by = Some(LimitedBy::NotMemory);
        row.next = Some(searched.high + searched.step);
        let is_of_vllm = row.parameter == "batch" && !row.serve_line.is_empty();
        row.reason = match is_of_vllm {
            true => "is more than vLLM's --max-num-batched-tokens, which --engine-args can raise",
            false => "is more than the model takes",
        }
        .into();
    }
}
