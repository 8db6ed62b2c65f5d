//! Statistics of repeated runs: how much a figure varies, and how likely a failure still is.

use statrs::distribution::{Beta, ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

const CONFIDENCE: f64 = 0.95;

/// How much a figure varies from run to run.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// The sample standard deviation.
    pub stddev: f64,
    /// The 95% interval for the mean, by Student's t.
    pub interval: (f64, f64),
}

impl Spread {
    /// The spread of `values`, or `None` for fewer than two: one run's variance is unknown, not 0.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let t = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.5 + CONFIDENCE / 2.0);
        let (mean, stddev) = (values.mean(), values.std_dev());
        let half_width = t * stddev / count.sqrt();
        Some(Self { stddev, interval: (mean - half_width, mean + half_width) })
    }
}

/// How far apart two means can lie by chance (Welch's interval), from each side's standard
/// deviation and number of runs. `None` if a side has fewer than two runs.
pub fn noise_between(sides: [(f64, u32); 2]) -> Option<f64> {
    noise_with_confidence(sides, CONFIDENCE)
}

/// Does as [`noise_between`] does, with this `confidence` in place of 95%.
pub fn noise_with_confidence(sides: [(f64, u32); 2], confidence: f64) -> Option<f64> {
    if sides.iter().any(|&(_, runs)| runs < 2) {
        return None;
    }
    let variances =
        sides.map(|(stddev, runs)| (stddev.powi(2) / f64::from(runs), f64::from(runs - 1)));
    let variance: f64 = variances.iter().map(|(variance, _)| variance).sum();
    if variance == 0.0 {
        return Some(0.0);
    }
    let freedom = variance.powi(2)
        / variances.iter().map(|(variance, own)| variance.powi(2) / own).sum::<f64>();
    Some(
        StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.5 + confidence / 2.0)
            * variance.sqrt(),
    )
}

/// After `passes` runs with no failure, the highest chance of failing that is still plausible:
/// the exact (Clopper-Pearson) one-sided bound, rounded up to a thousandth.
pub fn failure_bound(passes: u32) -> Option<f64> {
    let bound = Beta::new(1.0, passes.into()).ok()?.inverse_cdf(CONFIDENCE);
    // The quantile is found by iteration, and 0.95 must not become 0.951.
    Some((bound * 1000.0 - 1e-6).ceil() / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_uses_students_t() {
        // t(0.975, 2) = 4.3027, so the half width is 4.3027 * 10 / sqrt(3).
        let spread = Spread::of(&[90.0, 100.0, 110.0]).unwrap();
        assert!((spread.stddev - 10.0).abs() < 1e-9);
        assert!(
            (spread.interval.0 - 75.159).abs() < 1e-3 && (spread.interval.1 - 124.841).abs() < 1e-3
        );
    }

    #[test]
    fn the_bound_is_the_chance_at_which_so_many_passes_have_odds_of_one_in_twenty() {
        // 1 - 0.05^(1/n)
        assert_eq!([0, 1, 6, 59].map(failure_bound), [None, Some(0.95), Some(0.394), Some(0.05)]);
    }

    #[test]
    fn the_noise_between_two_means_is_welchs() {
        // Four degrees of freedom: t = 2.7764, times the root of 2 * 100 / 3.
        assert!((noise_between([(10.0, 3), (10.0, 3)]).unwrap() - 22.669).abs() < 1e-2);
        assert_eq!(
            [noise_between([(0.0, 3), (0.0, 2)]), noise_between([(0.0, 3), (0.0, 1)])],
            [Some(0.0), None]
        );
    }

    #[test]
    fn one_value_has_no_spread() {
        assert!(Spread::of(&[100.0]).is_none());
    }
}
