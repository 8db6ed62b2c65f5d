//! Fits a line or a parabola to a case's need over one parameter. Pure.

use statrs::statistics::Statistics;

/// No estimate goes past this many times the largest measured value. Programs change their
/// algorithms as they grow.
pub const FURTHEST: u64 = 2;
/// A line is good enough if it misses by at most this share of the rise, or by `PAGES_MIB`.
const LINE_TOLERANCE: f64 = 0.01;
/// A few of the driver's pages: a difference in need that is too small to mean anything.
const PAGES_MIB: f64 = 8.0;

/// A need in MiB as a function of one parameter, fitted to measured points.
pub struct NeedCurve {
    /// The measured points, by rising value. There are at least three.
    pub points: Vec<MeasuredPoint>,
    /// The coefficients of 1, x and x².
    pub terms: [f64; 3],
    /// The largest miss at a measured value.
    pub error: f64,
}

/// A value of the parameter, with the need in MiB that was measured at it.
#[derive(Clone, Copy)]
pub struct MeasuredPoint {
    pub value: u64,
    pub need: f64,
}

impl NeedCurve {
    /// Fits a line by least squares, or a parabola where that is clearly better, as for attention.
    pub fn through(points: Vec<MeasuredPoint>) -> Self {
        let (xs, ys): (Vec<_>, Vec<_>) = points.iter().map(|it| (it.value as f64, it.need)).unzip();
        let squares: Vec<_> = xs.iter().map(|x| x * x).collect();
        // Regressing on what a line leaves of x² gives the third term with no matrix to invert.
        let (square_line, need_line) = (line(&xs, &squares), line(&xs, &ys));
        let rest: Vec<_> = xs.iter().map(|x| x * x - square_line[0] - square_line[1] * x).collect();
        let bend = line(&rest, &ys)[1];
        let curve = |terms: [f64; 3]| {
            let mut curve = Self { points: points.clone(), terms, error: 0.0 };
            curve.error =
                xs.iter().zip(&ys).map(|(&x, y)| (curve.at(x) - y).abs()).fold(0.0, f64::max);
            curve
        };
        let straight = curve([need_line[0], need_line[1], 0.0]);
        let bent = curve([
            need_line[0] - bend * square_line[0],
            need_line[1] - bend * square_line[1],
            bend,
        ]);
        let is_close = straight.error
            <= PAGES_MIB.max(LINE_TOLERANCE * (Statistics::max(&ys) - Statistics::min(&ys)));
        let is_bent = bend > 0.0 && !is_close && 2.0 * bent.error < straight.error;
        if !is_bent {
            return straight;
        }
        // A parabola passes through any three points, so its own miss would say nothing.
        let error = if points.len() == 3 { straight.error } else { bent.error };
        Self { error, ..bent }
    }

    /// The fitted need at the value `x`.
    pub fn at(&self, x: f64) -> f64 {
        self.terms[0] + x * (self.terms[1] + x * self.terms[2])
    }

    /// The smallest measured value.
    pub fn first_value(&self) -> u64 {
        self.points[0].value
    }

    /// The largest measured value.
    pub fn last_value(&self) -> u64 {
        self.points[self.points.len() - 1].value
    }

    /// Whether the need rises over the measured range by clearly more than the fit's error.
    pub fn grows(&self) -> bool {
        self.at(self.last_value() as f64) - self.at(self.first_value() as f64)
            > (2.0 * self.error).max(4.0)
    }

    /// Whether the need falls, as over a number of GPUs or threads. Then no value is the largest.
    pub fn falls(&self) -> bool {
        self.points[0].need - self.points[self.points.len() - 1].need > PAGES_MIB
    }

    /// Finds the largest value whose need is within `room`. It never contradicts a measured point,
    /// and is `None` if the smallest of those does not fit.
    pub fn largest_within(&self, room: f64) -> Option<u64> {
        let fitting = self.points.iter().take_while(|point| point.need <= room).count();
        let mut low = self.points[..fitting].last()?.value;
        let mut high = match self.points.get(fitting) {
            Some(point) => point.value,
            None if self.grows() => low * FURTHEST + 1,
            None => return Some(low),
        };
        // Growth may start late, once it passes what loading takes. It is then steeper than any
        // line through all the points, so the nearest two points bound the need too.
        let segment = fitting.min(self.points.len() - 1);
        let (from, to) = (self.points[segment - 1], self.points[segment]);
        let (rise, width) = (to.need - from.need, (to.value - from.value) as f64);
        let on_segment = |x: f64| from.need + rise * (x - from.value as f64) / width;
        while high - low > 1 {
            let middle = low.midpoint(high);
            let need = (self.at(middle as f64) + self.error).max(on_segment(middle as f64));
            // Rounding must not cost a value that fits exactly.
            if need <= room + 1e-6 { low = middle } else { high = middle }
        }
        Some(low)
    }
}

/// Fits a line by least squares. Returns its height at zero, and its slope.
fn line(xs: &[f64], ys: &[f64]) -> [f64; 2] {
    let slope = xs.covariance(ys) / xs.variance();
    [ys.mean() - slope * xs.mean(), slope]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(values: &[u64], need: impl Fn(f64) -> f64) -> NeedCurve {
        let point = |&value: &u64| MeasuredPoint { value, need: need(value as f64) };
        NeedCurve::through(values.iter().map(point).collect())
    }

    #[test]
    fn a_line_is_found_exactly() {
        let line = curve(&[1, 8, 32], |x| 1000.0 + 50.0 * x);
        assert!(line.error < 1e-6 && line.terms[2] == 0.0);
        let largest = [1049.0, 1050.0, 2000.0, 2049.0, 4000.0, 22_518.0]
            .map(|room| line.largest_within(room));
        assert_eq!(largest, [None, Some(1), Some(20), Some(20), Some(60), Some(64)]);
    }

    #[test]
    fn attention_is_found_to_be_a_parabola() {
        let need = |x: f64| 16_000.0 + 0.125 * x + x * x / 4096.0;
        let largest =
            curve(&[512, 1024, 2048, 4096], need).largest_within(30_000.0).unwrap() as f64;
        assert!(need(largest) <= 30_000.0 && need(largest + 1.0) > 30_000.0);
    }

    #[test]
    fn a_bend_counts_with_three_values_and_beside_large_weights() {
        let need = |x: f64| 60_000.0 + x * x / 4096.0;
        let largest = curve(&[512, 1024, 2048], need).largest_within(63_000.0).unwrap() as f64;
        assert!((62_800.0..=63_000.0).contains(&need(largest)));
    }

    #[test]
    fn growth_that_starts_late_is_not_underrated() {
        let need = |x: f64| f64::max(3000.0, 1000.0 + 100.0 * x);
        assert!(need(curve(&[1, 24, 32], need).largest_within(6000.0).unwrap() as f64) <= 6000.0);
    }

    #[test]
    fn with_no_growth_nothing_is_said_beyond_the_range() {
        assert_eq!(curve(&[1, 2, 4], |_| 900.0).largest_within(20_000.0), Some(4));
    }
}
