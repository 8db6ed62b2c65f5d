//! Shows a search's progress on standard error: a bar on a terminal, plain lines elsewhere.

use super::recorder::Job;
use super::room::Bound;
use super::verdict::Purpose;
use crate::cap::Method;
use crate::io::console;
use crate::io::size::Mib;
use crate::results::TrialRow;
use crate::search::{Attempt, Forecast, Reason};
use crate::trial::Outcome;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::path::Path;
use std::time::{Duration, Instant};

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    announced: Option<Bound>,
    has_stated_cost: bool,
}

impl Progress {
    pub fn new(earlier_trials: usize) -> Self {
        if earlier_trials > 0 {
            console::note(format_args!("going on from {earlier_trials} earlier trials"));
        }
        let style =
            ProgressStyle::with_template("{spinner} [{bar:16}] {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::no_length()
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        bar.set_message("measuring with no cap");
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, started: Instant::now(), announced: None, has_stated_cost: false }
    }

    /// Speaks before the first round, before one that is larger than was said, and when copies must stop overlapping.
    pub fn announce_copies(&mut self, bound: Bound, copies: usize) {
        let is_news =
            |said: &Bound| copies > said.copies || (bound.copies == 1 && said.copies > 1 && !bound.may_lift);
        if copies == 0 || !self.announced.as_ref().is_none_or(is_news) {
            return;
        }
        let Bound { copies: most, cause, .. } = &bound;
        self.note(match most {
            1 => format!("running one copy at a time, limited by {cause}"),
            _ => format!(
                "running up to {most} copies at once, limited by {cause}; --jobs 1 runs one at a time"
            ),
        });
        self.announced = Some(bound);
    }

    /// Call after at least one trial, whose time the estimate rests on.
    pub fn round_starts(&mut self, forecast: Forecast, jobs: &[Job]) {
        let (done, trials_left) = (self.bar.position(), forecast.trials_left.max(jobs.len() as u64));
        let left = HumanDuration(self.started.elapsed().mul_f64(trials_left as f64 / done.max(1) as f64));
        let is_thorough = |job: &Job| {
            matches!(job.purpose, Purpose::Probe { attempt: Attempt { reason: Reason::Thorough, .. }, .. })
        };
        if jobs.iter().any(is_thorough) && !std::mem::replace(&mut self.has_stated_cost, true) {
            let Forecast { thorough_trials, thorough_at_most, .. } = forecast;
            self.note(format!(
                "--thorough: {thorough_at_most} caps are left to cover, in about {thorough_trials} trials and {left}"
            ));
        }
        let bracket =
            forecast.bracket.map(|(low, high)| format!("{low} to {high} MiB, ")).unwrap_or_default();
        let activity = match (jobs.len(), jobs[0].purpose.cap()) {
            (1, None) => "measuring with no cap".into(),
            (1, Some(cap)) => format!("trying {cap}"),
            (copies, _) => format!("{copies} trials at once"),
        };
        self.bar.set_length(done + trials_left);
        self.bar.set_message(format!("{bracket}{activity}; about {left} left"));
    }

    /// For a trial outside any search.
    pub fn trial_starts(&self, cap: Mib) {
        self.bar.set_message(format!("trying {cap} MiB"));
    }

    fn note(&self, text: String) {
        self.bar.suspend(|| console::note(text));
    }

    pub fn trial_ended(&self, row: &TrialRow, folder: &Path, names_gpu: bool) {
        self.bar.inc(1);
        if self.bar.is_hidden() {
            let method = if row.method == Method::Ballast { " under ballast" } else { "" };
            let cap = row.cap_mib.map_or("control".into(), |cap| format!("cap {cap} MiB{method}"));
            let kind = if row.method == Method::Heap { " of host memory" } else { "" };
            let peak = row.peak_mib.map(|peak| format!(", peak {peak} MiB{kind}")).unwrap_or_default();
            let gpu = row
                .gpu_index
                .filter(|_| names_gpu)
                .map(|index| format!(" on GPU {index}"))
                .unwrap_or_default();
            let has_failed = !matches!(row.outcome, Outcome::Pass | Outcome::Stopped);
            let log =
                if has_failed { format!(", {}", folder.join(&row.log).display()) } else { String::new() };
            console::note(format_args!(
                "trial {}: {cap}{gpu}: {}{peak}, {:.1} s{log}",
                row.trial,
                row.outcome.words(),
                row.wall_s
            ));
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
