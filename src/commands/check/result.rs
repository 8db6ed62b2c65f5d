//! Turns what a case's trials showed into its verdict and its message.

use super::varying::{self, Samples};
use super::{CaseLimit, Record, RecordedFigure};
use crate::cap::Method;
use crate::io::exit::Failure;
use crate::io::message::Message;
use crate::io::size::Mib;
use crate::io::text_file::Place;
use crate::judge::{Limit, Verdict};
use crate::recording::owners::{Grown, Owners};
use crate::results::Summary;
use crate::scenario::{Case, Metric, Options};
use crate::search::Needs;
use crate::session::executor::Cost;
use crate::warnings::Warning;
use serde::Serialize;

/// What a case's trials showed.
pub enum Finding {
    /// One run passed within the limit. This is its peak.
    Within(RecordedFigure),
    /// Every run with no cap went past the limit. This is the peak that is reported.
    PeakOver(RecordedFigure),
    /// The peak with no cap varies, so these samples of it were taken.
    Peaks { highest: RecordedFigure, peaks: Needs },
    /// A search found the minimum.
    Searched {
        record: Box<Record>,
        /// Whether the case failed twice under its budget, short of memory.
        failed_at_budget: bool,
        /// How many trials ran out of memory under the limit, before the search.
        ran_out: usize,
        /// The least that each failed run needed, if the record's samples are only the caps that runs had.
        refused: Option<Vec<Mib>>,
    },
    /// A run with no GPU gave these figures.
    Estimated {
        record: Box<Record>,
        /// Whether they are lower bounds, with nothing to say how much more the case needs.
        has_no_ceiling: bool,
    },
    /// A `first` run with no cap peaked over the limit, and a `later` one passed under it.
    FirstRun { first: Mib, later: Mib },
    /// The case failed twice under its limit, short of memory. The failure says why no search could
    /// follow.
    TooLarge(Failure),
}

/// What one case's trials came to.
pub struct CaseTrials {
    pub finding: Result<Finding, Failure>,
    pub warnings: Vec<Warning>,
    /// Its rows of `summary.csv`: one for each GPU that it used, and at least one.
    pub rows: Vec<Summary>,
    pub cost: Cost,
    /// Who held its memory, if a run was recorded.
    pub owners: Owners,
}

/// What `check` says of one case. The fields are those of `--json`: add some, but rename none.
#[derive(Default, Serialize)]
pub struct CheckResult {
    pub case: String,
    pub verdict: Verdict,
    pub metric: Metric,
    pub method: Method,
    pub gpu_name: Option<String>,
    pub limit_mib: Option<Mib>,
    pub budget_mib: Option<Mib>,
    pub baseline_mib: Option<Mib>,
    /// How far the case may grow over the baseline, or under `--update`, over its new figure.
    pub tolerance_mib: Option<Mib>,
    /// The minimum, which only a search gives.
    pub minimum_mib: Option<Mib>,
    /// The peak of the deciding run: under the limit, at the minimum, or uncapped for that metric.
    pub peak_mib: Option<Mib>,
    /// The metric's figure minus the baseline's. Where both have samples, it is that of their means.
    pub growth_mib: Option<i64>,
    pub context_growth_mib: Option<i64>,
    /// The growth in memory for kernels and stacks.
    pub implicit_growth_mib: Option<i64>,
    pub allocations_growth_mib: Option<i64>,
    /// For a case that is over its limit, the owners that hold more than in the baseline.
    pub grown: Vec<Grown>,
    /// The owners that hold less than in the baseline, as when a function has a new name or the
    /// peak has moved.
    pub shrunk: Vec<Grown>,
    pub driver_version: Option<String>,
    pub baseline_driver_version: Option<String>,
    pub trials: u32,
    pub wall_s: f64,
    /// The reason for the verdict. It may end with lines of the workload's output.
    pub message: Message,
    pub warnings: Vec<Warning>,
    /// Advice to tighten the limit.
    pub hint: Option<String>,
    /// Under `--like`, how the case fits that card and what could make it fit, in sentences.
    pub advice: Vec<String>,
    /// Whether the verdict rests on samples of a need that varies.
    #[serde(skip)]
    pub is_sampled: bool,
    /// Where the case is declared, for annotations.
    #[serde(skip)]
    pub place: Place,
}

impl CheckResult {
    /// Starts a result for `case`. Its verdict is `NotMeasured` until a finding decides it.
    pub fn new(case: &Case, record: Option<&Record>) -> Self {
        let metric = case.options.metric;
        Self {
            case: case.name.to_string(),
            metric,
            method: case.options.method,
            budget_mib: case.options.budget,
            baseline_mib: record.map(|record| record.level(metric).mib),
            baseline_driver_version: record
                .map(|record| record.driver.clone())
                .filter(|text| !text.is_empty()),
            place: case.place.clone(),
            ..Self::default()
        }
    }

    /// Sets the verdict, the figures and the message, from `finding` and `limit`.
    pub fn decide(&mut self, finding: &Finding, limit: &CaseLimit) {
        let words = limit.words();
        let (verdict, message) = match finding {
            Finding::Within(level) => {
                self.peak_mib = Some(level.mib);
                // A run with a warning may have held less because it did less.
                self.hint = limit.hint_to_tighten(level.mib).filter(|_| self.warnings.is_empty());
                if self.metric == Metric::Peak {
                    self.take_figure(*level, limit.record);
                }
                let (peak, unit) = (level.mib, self.method.unit());
                (
                    Verdict::Fits,
                    format!("it passed within {words}, with a peak of {peak} {unit}.").into(),
                )
            }
            Finding::PeakOver(level) => {
                let figure = self.take_figure(*level, limit.record);
                (Verdict::Over, is_over(&figure, **limit))
            }
            Finding::Peaks { highest, peaks } => {
                self.take_figure(*highest, limit.record);
                self.hold_samples(Samples::of(peaks), Some(**limit), limit.record, Verdict::Fits)
            }
            Finding::Searched { record, failed_at_budget, ran_out, refused } => {
                let figure = self.take_figure(record.minimum, limit.record);
                // Failures by chance are the samples' to judge, but not those in a window.
                let window = limit.budget.filter(|&mib| record.fails_at(mib));
                let failed_budget = window.or(limit.budget.filter(|_| *failed_at_budget));
                if let Some(budget) = window.filter(|_| record.needs.is_some()) {
                    (Verdict::Over, fails_at_budget(&figure, budget))
                } else if let Some(needs) = &record.needs {
                    let samples = Samples { needs, ran_out: *ran_out, refused: refused.as_deref() };
                    self.hold_samples(samples, Some(**limit), limit.record, Verdict::Fits)
                } else if Verdict::of(record.minimum.mib, Some(**limit), false) == Verdict::Over {
                    (Verdict::Over, is_over(&figure, **limit))
                } else if let Some(budget) = failed_budget {
                    (Verdict::Over, fails_at_budget(&figure, budget))
                } else if let Some(first) = record.first_run_over(limit.for_a_first_run()) {
                    (Verdict::Over, first_run_is_over(&figure, first, limit.for_a_first_run()))
                } else {
                    self.warnings.push(Warning::NeededASearch);
                    (Verdict::Fits, format!("{figure} That is within {words}.").into())
                }
            }
            Finding::Estimated { record, has_no_ceiling } => {
                let level = record.level(self.metric);
                let figure = self.take_figure(level, limit.record);
                if Verdict::of(level.mib, Some(**limit), false) == Verdict::Over {
                    (Verdict::Over, is_over(&figure, **limit))
                } else if *has_no_ceiling && limit.budget.is_some() {
                    let doubt =
                        "It needs at least that, so nothing shows that it is within its budget.";
                    (Verdict::NotMeasured, format!("{figure} {doubt}").into())
                } else {
                    self.hint = limit.hint_to_tighten(level.mib).filter(|_| !has_no_ceiling);
                    (Verdict::Fits, format!("{figure} That is within {words}.").into())
                }
            }
            &Finding::FirstRun { first, later } => {
                let figure = format!("it passed within {words}, with a peak of {later} MiB.");
                let most = limit.for_a_first_run();
                if first > most {
                    self.peak_mib = Some(first);
                    (Verdict::Over, first_run_is_over(&figure, first, most))
                } else {
                    self.peak_mib = Some(later);
                    (Verdict::Fits, figure.into())
                }
            }
            Finding::TooLarge(cause) => {
                let start = format!(
                    "it ran out of memory twice under {words}. Its new minimum is unknown: "
                );
                (Verdict::Over, cause.reason().after(start))
            }
        };
        (self.verdict, self.message) = (verdict, message);
    }

    /// Sets the verdict on a `new` record under `--update`, where only a budget can fail a case.
    pub fn decide_update(&mut self, new: &Record, old: Option<&Record>, options: &Options) {
        let level = new.level(self.metric);
        let figure = self.take_figure(level, old);
        self.limit_mib = self.budget_mib;
        self.tolerance_mib = Some(level.allowance(options.tolerance).tolerance);

        let budget = Limit::of(self.budget_mib, None);
        let verdict = Verdict::of(level.mib, budget, true);
        let is_in_a_window = |it: &Limit| self.metric == Metric::Minimum && new.fails_at(it.mib);
        let window = budget.filter(is_in_a_window);
        if let Some(needs) = new.samples(self.metric).filter(|_| window.is_none()) {
            (self.verdict, self.message) =
                self.hold_samples(Samples::of(needs), budget, old, Verdict::Measured);
            return;
        }
        (self.verdict, self.message) = match budget {
            Some(budget) if verdict == Verdict::Over => (verdict, is_over(&figure, budget)),
            Some(budget) if window.is_some() => {
                (Verdict::Over, fails_at_budget(&figure, budget.mib))
            }
            Some(budget) => match new.first_run_over(budget.mib) {
                Some(first) => (Verdict::Over, first_run_is_over(&figure, first, budget.mib)),
                None => (verdict, figure.into()),
            },
            None => (verdict, figure.into()),
        };
    }

    /// The verdict on samples, with its message. It is `within` if they are within `limit`, and have
    /// not grown over those of the `old` record.
    fn hold_samples(
        &mut self,
        Samples { needs, ran_out, refused }: Samples,
        limit: Option<Limit>,
        old: Option<&Record>,
        within: Verdict,
    ) -> (Verdict, Message) {
        let recorded = old.and_then(|old| old.samples(self.metric));
        // The parts are those of single runs, which differ by chance.
        (self.is_sampled, self.allocations_growth_mib) = (true, None);
        let mut figure = varying::in_words(needs);
        if let Some(recorded) = recorded {
            let growth = self.growth_mib.insert(varying::growth(needs, recorded));
            figure += &format!(" Their mean has changed by {growth:+} MiB.");
        }
        let highest = needs.highest().max(self.minimum_mib.unwrap_or(0));
        let Some(limit) = limit else {
            return (within, figure.into());
        };
        let count_over = |all: &[Mib]| all.iter().filter(|&&mib| mib > limit.mib).count();
        let (over, recorded) = match refused {
            // A run that passed may have needed far less than its cap, so only failures count.
            Some(refused) => (count_over(refused), None),
            // The highest need may be that of a run which is no sample.
            None => (count_over(needs.all()).max(usize::from(highest > limit.mib)), recorded),
        };
        let over = ran_out + over;
        match varying::breach(needs, over, limit, recorded) {
            Some(breach) => (Verdict::Over, format!("{figure} {breach}").into()),
            None if over > 0 => {
                (within, format!("{figure} Only one odd run was over {}.", limit.words()).into())
            }
            None => (within, format!("{figure} All were within {}.", limit.words()).into()),
        }
    }

    /// Stores `now` as the metric's figure, with its growth over `record`. Returns both in words.
    fn take_figure(&mut self, now: RecordedFigure, record: Option<&Record>) -> String {
        self.peak_mib = Some(now.held());
        self.minimum_mib = (self.metric == Metric::Minimum).then_some(now.mib);
        let figure = format!("its {} is {} {}", self.metric.name(), now.mib, self.method.unit());
        let Some(was) = record.map(|record| record.level(self.metric)) else {
            return figure + &now.parts().map_or(".".into(), |parts| format!(": {parts}."));
        };
        let change = |now: Mib, was: Mib| now as i64 - was as i64;
        let growth = *self.growth_mib.insert(change(now.mib, was.mib));
        let driver = self.driver_change().map(|change| format!(" ({change})")).unwrap_or_default();
        let figure = format!("{figure}{driver}, {growth:+} MiB on the baseline");
        let unused = match growth - change(now.held(), was.held()) {
            -2..=2 => String::new(),
            rest => format!(", room that it wants but does not use (or a coarse --step) {rest:+}"),
        };
        let Some((now, was)) = now.parts().zip(was.parts()) else {
            return figure + ".";
        };
        format!(
            "{figure}: context {:+}, kernels and stacks {:+}, the program's own allocations \
             {:+}{unused}.",
            self.context_growth_mib.insert(change(now.context, was.context)),
            self.implicit_growth_mib.insert(change(now.implicit, was.implicit)),
            self.allocations_growth_mib.insert(change(now.allocations, was.allocations)),
        )
    }

    /// Names both drivers, if this run's differs from the baseline's.
    pub fn driver_change(&self) -> Option<String> {
        let (now, was) = self.driver_version.as_ref().zip(self.baseline_driver_version.as_ref())?;
        (now != was).then(|| format!("driver {now}, was {was}"))
    }
}

/// The message for a case whose `figure` is over its `limit`.
fn is_over(figure: &str, limit: Limit) -> Message {
    format!("{figure} That is over {}.", limit.words()).into()
}

/// The message for a case whose minimum is within its budget, but which fails at that very size.
fn fails_at_budget(figure: &str, budget: Mib) -> Message {
    format!(
        "{figure} But it fails with the {budget} MiB of its budget, so it would not run on a card \
         of that size."
    )
    .into()
}

/// The message for a case that is within its limit only once it has run before.
fn first_run_is_over(figure: &str, first: Mib, most: Mib) -> Message {
    format!(
        "{figure} But that was after a first run with no cap, which took {first} MiB and may take \
         {most}. If that is meant, run it once before the check, or record it in a baseline."
    )
    .into()
}
