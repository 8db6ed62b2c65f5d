//! Shows a search's progress on standard error: a bar on a terminal, plain lines elsewhere.

use super::recorder::{Job, Purpose};
use super::room::Bound;
use crate::cap::Method;
use crate::console;
use crate::results::TrialRow;
use crate::search::{Attempt, Forecast, Reason};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
    announced: Option<Bound>,
    has_stated_cost: bool,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} [{bar:16}] {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::no_length()
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        bar.set_message("measuring with no cap");
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, started: Instant::now(), announced: None, has_stated_cost: false }
    }

    /// Speaks before the first round, before one that is larger than was said, and when the bound tightens.
    pub fn announce_copies(&mut self, bound: Bound, copies: usize) {
        let is_news =
            |said: &Bound| copies > said.copies || (bound.copies < said.copies && bound.cause != said.cause);
        if copies == 0 || !self.announced.as_ref().is_none_or(is_news) {
            return;
        }
        let Bound { copies: most, cause } = &bound;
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
            self.note(format!(
                "--thorough: about {trials_left} more trials and {left}; at most {} caps are left to try",
                forecast.thorough_at_most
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

    fn note(&self, text: String) {
        self.bar.suspend(|| console::note(text));
    }

    pub fn trial_ended(&self, row: &TrialRow) {
        self.bar.inc(1);
        if self.bar.is_hidden() {
            let method = if row.method == Method::Ballast { " under ballast" } else { "" };
            let cap = row.cap_mib.map_or("control".into(), |cap| format!("cap {cap} MiB{method}"));
            let kind = if row.method == Method::Heap { " of host memory" } else { "" };
            let peak = row.peak_mib.map(|peak| format!(", peak {peak} MiB{kind}")).unwrap_or_default();
            console::note(format_args!(
                "trial {}: {cap}: {}{peak}, {:.1} s",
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
