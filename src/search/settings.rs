//! The options of a search, and where it starts.

use crate::io::size::Mib;

/// The options that shape a search.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The search's resolution: the caps that it chooses are multiples of this.
    pub step: Mib,
    /// How often each end of the final bracket is run.
    pub repeats: u32,
    /// No cap above this is tried.
    pub limit: Mib,
    /// What is added to the safe cap to give the recommended one.
    pub margin: Mib,
    /// What the program's first run needs, if later runs need less. The margin is added to it.
    pub first_run: Mib,
    /// Whether to use what the runs' allocations show, and to look for windows.
    pub is_guided: bool,
    /// Whether to go on to try the caps that no trial covers (`--thorough`).
    pub is_thorough: bool,
    /// A cap that the answer is held to. It must not lie in a window, so the edges of every predicted
    /// one are tried.
    pub budget: Option<Mib>,
    /// Whether to run the recommended cap even where another run's span covers it.
    pub runs_the_recommended_cap: bool,
    /// Whether runs with no cap asked for blocks of different sizes, and so did different work.
    pub work_varies: bool,
    /// The least that a run needed which ran out of the real card, although an earlier one had fitted.
    pub outgrown: Option<Mib>,
    /// How many runs the search may have in all, controls included, if the need varies.
    pub most_trials: usize,
}

/// Where the search begins.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Start from the controls' peak: search under it, or double it if it fails.
    Peak(Mib),
    /// Start from another method's minimum: try it and one step under, then stride away from it.
    Guess(Mib),
}

impl Settings {
    /// The next multiple of the step above `cap`, or the limit if that is lower.
    pub(super) fn cap_above(self, cap: Mib) -> Mib {
        (cap + 1).next_multiple_of(self.step).min(self.limit)
    }

    /// The cap to ask for, given the `safe` one.
    pub(super) fn recommended(self, safe: Mib) -> Mib {
        safe.max(self.first_run) + self.margin
    }
}
