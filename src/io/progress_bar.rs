//! The bar that shows progress on a terminal.

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// Whether progress is a bar. In a log, or on a terminal that cannot erase, it is a line for each step.
pub fn is_shown() -> bool {
    // indicatif would also take a terminal with no TERM for one that cannot erase.
    Term::stderr().is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// A bar of this `template` on standard error, which is hidden unless [`is_shown`]. It has no length
/// yet, and clears itself at its end.
pub fn new(template: &str) -> ProgressBar {
    let target = match is_shown() {
        true => ProgressDrawTarget::term_like_with_hz(Box::new(Term::buffered_stderr()), 20),
        false => ProgressDrawTarget::hidden(),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::with_draw_target(None, target)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
