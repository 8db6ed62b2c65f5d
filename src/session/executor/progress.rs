//! Shows a search's progress on standard error: a bar on a terminal, plain lines elsewhere.

use super::concurrency::CopyLimit;
use super::spec::TrialSpec;
use crate::io::size::Mib;
use crate::io::words::{counted, figure, or_empty};
use crate::io::{console, progress_bar};
use crate::judge::{JudgedTrial, Outcome, Purpose};
use crate::results::TrialRow;
use crate::search::{Attempt, Forecast, Reason};
use crate::trial::Part;
use indicatif::{HumanDuration, ProgressBar};
use std::path::Path;
use std::time::{Duration, Instant};

/// A search that is expected to take this long says so before it starts.
const LONG_SEARCH: Duration = Duration::from_secs(60);

/// The progress of one case.
pub struct Progress {
    bar: ProgressBar,
    print: fn(String),
    started: Instant,
    /// The number of copies that the user was last told of.
    announced: Option<CopyLimit>,
    /// Whether the user has been told what `--thorough` will cost.
    has_stated_cost: bool,
    /// How many trials in all the user was last told to expect.
    expected_trials: u64,
    /// Whether the user has been told of a cap that is enough.
    has_stated_a_bound: bool,
}

impl Progress {
    pub fn on_stderr() -> Self {
        let bar = progress_bar::new("{spinner} [{bar:16}] {wide_msg}");
        bar.set_message("measuring with no cap");
        Self::new(bar, console::note)
    }

    /// Shows progress in `bar`, and gives whole lines to `print`.
    pub fn new(bar: ProgressBar, print: fn(String)) -> Self {
        Self {
            bar,
            print,
            started: Instant::now(),
            announced: None,
            has_stated_cost: false,
            expected_trials: 0,
            has_stated_a_bound: false,
        }
    }

    /// Says that a run goes on from `earlier_trials`, if there are any.
    pub fn resumes_from(&self, earlier_trials: usize) {
        if earlier_trials > 0 {
            self.note(format!("going on from {earlier_trials} earlier trials"));
        }
    }

    /// Says how many copies will run at once: before the first round, before one that is larger
    /// than was said, and when copies must stop overlapping.
    pub fn announce_copies(&mut self, limit: CopyLimit, copies: usize) {
        let is_news = |said: CopyLimit| {
            copies > said.copies || (limit.copies == 1 && said.copies > 1 && !limit.may_rise())
        };
        if copies == 0 || !self.announced.is_none_or(is_news) {
            return;
        }
        let CopyLimit { copies: most, constraint } = limit;
        self.note(match most {
            1 => format!("running one copy at a time, limited by {constraint}"),
            _ => format!(
                "running up to {most} copies at once, limited by {constraint}; --jobs 1 runs one \
                 at a time"
            ),
        });
        self.announced = Some(limit);
    }

    /// Says what a long search will cost, and again if that proves too little. It runs `copies` trials
    /// at a time, and one takes the time `each`.
    pub fn announce_cost(&mut self, forecast: &Forecast, copies: usize, each: Duration) {
        let time = |trials: u64| each.saturating_mul(trials.div_ceil(copies as u64) as u32);
        let cost =
            |trials| format!("{} and {}", counted(trials, "trial"), HumanDuration(time(trials)));
        let (likely, done) = (forecast.trials_left, self.bar.position());
        let most = forecast.if_mispredicted.unwrap_or(0).max(likely);
        if time(most) >= LONG_SEARCH
            && done + likely > self.expected_trials + self.expected_trials / 4
        {
            self.expected_trials = done + most;
            let otherwise =
                (most > likely).then(|| format!(", or {} if the prediction is wrong", cost(most)));
            self.note(format!("expect about {} from here{}", cost(likely), or_empty(otherwise)));
        }
    }

    /// Makes the function that suggests `--for`, which a trial's own thread calls.
    pub fn suggester_of_for(&self) -> Box<dyn Fn(Part) + Send> {
        let (bar, print) = (self.bar.clone(), self.print);
        Box::new(move |part| {
            let seconds = (3.0 * part.levelled_at().unwrap_or(0.0)).max(10.0);
            let text = format!(
                "{part}. If no later phase needs more, stop this and add --for {seconds:.0}s, so that \
                 each trial runs only that far"
            );
            bar.suspend(|| print(text));
        })
    }

    /// Shows the cap that the workload `fits_in` or the range that its minimum lies in, and the time
    /// left. Call it after at least one trial, which sets the pace.
    pub fn round_starts(&mut self, forecast: Forecast, round: &[TrialSpec], fits_in: Option<Mib>) {
        if let Some(mib) = fits_in
            && !std::mem::replace(&mut self.has_stated_a_bound, true)
        {
            self.note(format!("fits in {mib} MiB; narrowing. Ctrl-C keeps that as an upper bound"));
        }
        let (done, trials_left) =
            (self.bar.position(), forecast.trials_left.max(round.len() as u64));
        let left =
            HumanDuration(self.started.elapsed().mul_f64(trials_left as f64 / done.max(1) as f64));
        let is_thorough = |spec: &TrialSpec| {
            matches!(
                spec.purpose,
                Purpose::Probe { attempt: Attempt { reason: Reason::Thorough, .. }, .. }
            )
        };
        if round.iter().any(is_thorough) && !std::mem::replace(&mut self.has_stated_cost, true) {
            let Forecast { thorough_trials, thorough_at_most, .. } = forecast;
            self.note(format!(
                "--thorough: {thorough_at_most} caps are left to cover, in about \
                 {thorough_trials} trials and {left}"
            ));
        }
        let bracket = match (fits_in, forecast.bracket) {
            (Some(mib), _) => format!("fits in {mib} MiB; "),
            (None, bracket) => {
                or_empty(bracket.map(|(low, high)| format!("{low} to {high} MiB, ")))
            }
        };
        let activity = match (round.len(), round[0].purpose.cap()) {
            (1, None) => "measuring with no cap".into(),
            (1, Some(cap)) => format!("trying {cap}"),
            (copies, _) => format!("{copies} trials at once"),
        };
        self.bar.set_length(done + trials_left);
        self.bar.set_message(format!("{bracket}{activity}; about {left} left"));
    }

    /// Shows the cap of a trial that is no part of a search.
    pub fn trial_starts(&self, cap: Mib) {
        self.bar.set_message(format!("trying {cap} MiB"));
    }

    /// Shows `activity`, with about `trials_left` to go.
    pub fn activity_starts(&self, activity: String, trials_left: u64) {
        self.bar.set_length(self.bar.position() + trials_left);
        self.bar.set_message(activity);
    }

    pub fn note(&self, text: String) {
        self.bar.suspend(|| (self.print)(text));
    }

    /// Advances the bar, or prints a line for the trial if no bar is shown. `varied` is the name
    /// and the value of `fit`'s parameter.
    pub fn trial_ended(
        &self,
        row: &TrialRow,
        trial: &JudgedTrial,
        varied: Option<(String, String)>,
        folder: &Path,
        names_gpu: bool,
    ) {
        self.bar.inc(1);
        if self.bar.is_hidden() {
            let method = if row.method.abilities().lets_the_driver_refuse {
                format!(" under {}", row.method.name())
            } else {
                String::new()
            };
            let cap = row.cap_mib.map_or("control".into(), |cap| format!("cap {cap} MiB{method}"));
            let unit = row.method.unit();
            let peak = row.peak_mib.map(|peak| format!(", peak {peak} {unit}")).unwrap_or_default();
            let on_host = or_empty(row.host_mib.map(|mib| format!(" ({mib} on the host)")));
            let gpu = row
                .gpu_index
                .filter(|_| names_gpu)
                .map(|index| format!(" on GPU {index}"))
                .unwrap_or_default();
            let has_failed = !matches!(row.outcome, Outcome::Pass | Outcome::Stopped);
            let log = if has_failed {
                format!(", {}", folder.join(&row.log).display())
            } else {
                String::new()
            };
            let reason = or_empty(trial.remark().map(|remark| format!(" ({remark})")));
            let figures = row.figures.0.iter();
            let figures: String =
                figures.map(|(name, &value)| format!(", {name} {}", figure(value))).collect();
            // With a fixed cap, it is the value that is at fault.
            let is_too_large = varied.is_some() && row.outcome == Outcome::TooSmall;
            let outcome = if is_too_large { "too large" } else { row.outcome.words() };
            let varied = or_empty(varied.map(|(name, value)| format!("{name}={value}, ")));
            self.note(format!(
                "trial {}: {varied}{cap}{gpu}: {outcome}{reason}{peak}{on_host}{figures}, {:.1} s{log}",
                row.trial, row.wall_s
            ));
        }
    }

    /// Takes the bar off the screen.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
