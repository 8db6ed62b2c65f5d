//! A trial to run: why it is run, under which cap, and for how long.

use crate::io::size::Mib;
use crate::judge::{Purpose, Standard};
use crate::recording::Detail;
use crate::scenario::{Options, Strategy};
use crate::search::Attempt;
use crate::trial::Evidence;
use std::time::Duration;

/// The default timeout of a control.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(3600);
/// The default timeout of a trial with no control before it. If it is too short, a control follows,
/// and then a longer trial.
const BLIND_TIMEOUT: Duration = Duration::from_secs(600);
/// Any other trial's default timeout is this many times the control's time, and at least
/// [`SHORTEST_TIMEOUT`].
const TIMEOUT_IN_CONTROLS: u32 = 10;
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);

/// One trial for an executor to run.
#[derive(Clone)]
pub struct TrialSpec {
    pub purpose: Purpose,
    pub standard: Standard,
    pub timeout: Duration,
    /// The time after which `--max-slowdown` fails it.
    pub too_slow_after: Option<Duration>,
    /// How much to record of its memory, if anything.
    pub records: Option<Detail>,
    /// Whether to keep that recording if the run is interrupted or times out.
    pub keeps_an_unfinished_run: bool,
    /// The value of the parameter that `fit` varies.
    pub value: Option<u64>,
    /// Whether to measure the trial's use of cores, ports and host memory, which decides how many
    /// trials can run at once.
    pub sizes_rounds: bool,
}

impl TrialSpec {
    fn new(purpose: Purpose, standard: Standard, timeout: Duration) -> Self {
        let (too_slow_after, records, value) = (None, None, None);
        let (keeps_an_unfinished_run, sizes_rounds) = (false, false);
        Self {
            purpose,
            standard,
            timeout,
            too_slow_after,
            records,
            keeps_an_unfinished_run,
            value,
            sizes_rounds,
        }
    }

    /// A run with no cap.
    pub fn control(options: &Options, purpose: Purpose) -> Self {
        let timeout = options.timeout.unwrap_or(beyond_for(options, CONTROL_TIMEOUT));
        Self::new(purpose, Standard::for_a_control(options), timeout)
    }

    /// A case's first run with no cap, which is recorded, and shows how many can run at once.
    pub fn first_control(options: &Options, purpose: Purpose) -> Self {
        let records = Self::usual_recording(options);
        Self { records, sizes_rounds: true, ..Self::control(options, purpose) }
    }

    /// How much a control records, or `None` if `options` turn the replay off.
    pub fn usual_recording(options: &Options) -> Option<Detail> {
        (options.search == Strategy::Guided && !options.no_replay).then_some(Detail::Usual)
    }

    /// The same trial, recorded for a replay. That slows it a little, so a timed one is left as it is.
    pub fn recorded(self, options: &Options) -> Self {
        Self { records: Self::usual_recording(options).filter(|_| !options.is_timed()), ..self }
    }

    /// A run under `cap` with no control before it. `usual_time` is how long it took in a baseline.
    pub fn at_limit(options: &Options, cap: Mib, usual_time: Option<Duration>) -> Self {
        let timeout = options
            .timeout
            .or(usual_time.map(timeout_for))
            .unwrap_or(beyond_for(options, BLIND_TIMEOUT));
        Self::new(Purpose::Limit(cap), Standard::new(options, &[]), timeout)
    }

    /// A run under `attempt`'s cap, to be compared with `controls`, which is never empty.
    pub fn probe(
        options: &Options,
        controls: &[Evidence],
        attempt: Attempt,
        is_a_recheck: bool,
    ) -> Self {
        let purpose = Purpose::Probe { attempt, is_a_recheck };
        let timeout = options.timeout.unwrap_or(timeout_for(controls[0].wall));
        Self {
            too_slow_after: options
                .max_slowdown
                .map(|factor| quickest_control(controls).mul_f64(factor)),
            ..Self::new(purpose, Standard::new(options, controls), timeout)
        }
    }
}

/// The control with the highest peak. `controls` is never empty.
pub fn highest_control(controls: &[Evidence]) -> &Evidence {
    controls.iter().max_by_key(|control| control.usages[0].peak).unwrap_or(&controls[0])
}

/// The time that the quickest of `controls` took.
pub fn quickest_control(controls: &[Evidence]) -> Duration {
    controls.iter().map(|control| control.wall).min().unwrap_or_default()
}

/// `timeout`, on top of any time that `--for` lets a trial work.
fn beyond_for(options: &Options, timeout: Duration) -> Duration {
    timeout.saturating_add(options.r#for.unwrap_or_default())
}

/// The default timeout for a workload that takes `usual_time` with no cap.
fn timeout_for(usual_time: Duration) -> Duration {
    (usual_time * TIMEOUT_IN_CONTROLS).max(SHORTEST_TIMEOUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_given_ten_controls_and_at_least_a_minute() {
        assert_eq!(
            [2, 45].map(|seconds| timeout_for(Duration::from_secs(seconds)).as_secs()),
            [60, 450]
        );
    }
}
