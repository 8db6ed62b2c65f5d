//! Fits a line or a parabola to a case's need over one parameter. Pure.

use statrs::statistics::Statistics;

/// No estimate goes past this many times the largest measured value. Programs change their algorithms
/// as they grow.
pub const FURTHEST: u64 = 2;
/// A line is good enough if it misses by at most this share of the rise, or by `PAGES_MIB`.
const LINE_TOLERANCE: f64 = 0.01;
/// A few of the driver's pages: a difference in need that is too small to mean anything.
const PAGES_MIB: f64 = 8.0;

/// A need in MiB as a function of one parameter, fitted to measured points.
pub struct Curve {
    /// The measured values with their needs, by rising value. There are at least three.
    pub points: Vec<(u64, f64)>,
    /// The coefficients of 1, x and x².
    pub terms: [f64; 3],
    /// The largest miss at a measured value.
    pub error: f64,
}

impl Curve {
    /// Fits a line by least squares, or a parabola where that is clearly better, as for attention.
    pub fn through(points: Vec<(u64, f64)>) -> Self {
        let (xs, ys): (Vec<_>, Vec<_>) = points.iter().map(|&(x, y)| (x as f64, y)).unzip();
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
        match bend > 0.0 && !is_close && 2.0 * bent.error < straight.error {
            false => straight,
            // A parabola passes through any three points, so its own miss says nothing.
            true if points.len() == 3 => Self { error: straight.error, ..bent },
            true => bent,
        }
    }

    /// The fitted need at the value `x`.
    pub fn at(&self, x: f64) -> f64 {
        self.terms[0] + x * (self.terms[1] + x * self.terms[2])
    }

    /// The largest measured value.
    pub fn last_value(&self) -> u64 {
        self.points[self.points.len() - 1].0
    }

    /// Whether the need rises over the measured range by clearly more than the fit's error.
    pub fn grows(&self) -> bool {
        self.at(self.last_value() as f64) - self.at(self.points[0].0 as f64)
            > (2.0 * self.error).max(4.0)
    }

    /// Whether the need falls, as over a number of GPUs or threads. Then no value is the largest.
    pub fn falls(&self) -> bool {
        self.points[0].1 - self.points[self.points.len() - 1].1 > PAGES_MIB
    }

    /// Finds the largest value whose need is within `room`. It never contradicts a measured point,
    /// and is `None` if the smallest of those does not fit.
    pub fn largest_within(&self, room: f64) -> Option<u64> {
        let fitting = self.points.iter().take_while(|&&(_, need)| need <= room).count();
        let mut low = self.points[..fitting].last()?.0;
        let mut high = match self.points.get(fitting) {
            Some(&(value, _)) => value,
            None if self.grows() => low * FURTHEST + 1,
            None => return Some(low),
        };
        // Growth may start late, once it passes what loading takes. It is then steeper than any
        // line through all the points, so the nearest two points bound the need too.
        let segment = fitting.min(self.points.len() - 1);
        let ((x0, y0), (x1, y1)) = (self.points[segment - 1], self.points[segment]);
        let on_segment = |x: f64| y0 + (y1 - y0) * (x - x0 as f64) / (x1 - x0) as f64;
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

    fn curve(values: &[u64], need: impl Fn(f64) -> f64) -> Curve {
        Curve::through(values.iter().map(|&value| (value, need(value as f64))).collect())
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
