//! Shows a search's progress on standard error: a bar on a terminal, plain lines elsewhere.

use crate::cap::Method;
use crate::console;
use crate::results::TrialRow;
use crate::search::Search;
use crate::size::Mib;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

pub struct Progress {
    bar: ProgressBar,
    started: Instant,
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
        Self { bar, started: Instant::now() }
    }

    pub fn show_bracket(&self, search: &Search, cap: Mib) {
        let bracket = match search.bracket() {
            (low, Some(high)) => format!("{low} to {high} MiB, "),
            (_, None) => String::new(),
        };
        self.expect(format!("{bracket}trying {cap}"), search.trials_left());
    }

    /// Call after at least one trial, whose time the estimate rests on.
    pub fn expect(&self, activity: String, trials_left: u32) {
        let done = self.bar.position();
        let left = self.started.elapsed().mul_f64(f64::from(trials_left) / done.max(1) as f64);
        self.bar.set_length(done + u64::from(trials_left));
        self.bar.set_message(format!("{activity}; about {} left", HumanDuration(left)));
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
