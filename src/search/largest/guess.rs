//! Estimates the value at which a level, such as memory or latency, reaches its limit.
//!
//! It draws a line or a parabola through the levels seen. A pass's level is exact. A failure's is
//! only what it had reached when it stopped, so it is used only where it is likely to be all.

/// A failure is far over if it passed the limit by this share of the rise up to the limit.
const FAR_OVER: f64 = 0.3;

/// A level that must not be exceeded.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub level: f64,
    /// How far a level may be off by rounding or noise.
    pub precision: f64,
}

/// A value with its level.
#[derive(Clone, Copy)]
pub struct Point(pub f64, pub f64);

#[derive(Clone, Copy)]
pub enum Guess {
    /// The limit is expected at this value.
    Edge(f64),
    /// The first value is expected to pass, and to show the curve's shape. If that is a line, the
    /// limit is at the second.
    Cautious(f64, f64),
}

/// A line or a parabola: `from`, and the factors of Newton's form with a second value `via`.
struct Curve {
    from: Point,
    via: f64,
    slope: f64,
    bend: f64,
}

impl Guess {
    pub fn value(self) -> f64 {
        let (Self::Edge(value) | Self::Cautious(value, _)) = self;
        value
    }
}

impl Limit {
    /// Guesses within `gap`, from the passes and the failures above them, both by rising value. The
    /// guess is the gap's top if the limit is not reached within it.
    pub fn guess(&self, passes: &[Point], failures: &[Point], gap: (f64, f64)) -> Option<Guess> {
        let (&first, &last) = passes.first().zip(passes.last())?;
        let is_far_over = |it: &Point| it.1 - self.level > FAR_OVER * (self.level - first.1);
        let edge = |points: &[Point]| {
            let curve = Curve::through(points, self.precision);
            Some(Guess::Edge(self.reached_by(|value| curve.at(value), gap)))
        };
        if passes.len() == 1 {
            let far = failures.iter().copied().filter(is_far_over).take(2);
            let points: Vec<_> = [first].into_iter().chain(far).collect();
            return if points.len() > 1 { edge(&points) } else { None };
        }

        let curve = Curve::through(passes, self.precision);
        // An error in the passes grows with the distance from them.
        let slack = |value: f64| {
            let distance = (value - first.0) / (last.0 - first.0);
            self.precision * distance.powi(passes.len().min(3) as i32 - 1)
        };
        let is_whole = |it: &&Point| {
            let excess = it.1 - curve.at(it.0);
            excess.abs() <= slack(it.0) || (excess > 0.0 && is_far_over(it))
        };
        if let Some(&failure) = failures.iter().find(is_whole) {
            return edge(&[passes, &[failure]].concat());
        }

        // Two passes cannot tell a line from a parabola, unless a failure lies under the line.
        let nearest = failures.first();
        if passes.len() == 2 && last.1 > first.1 && nearest.is_none_or(|it| it.1 > curve.at(it.0)) {
            let square = |value: f64| value * value - first.0 * first.0;
            let steepest = |value| first.1 + (last.1 - first.1) * square(value) / square(last.0);
            let line = self.reached_by(|value| curve.at(value), gap);
            return Some(Guess::Cautious(self.reached_by(steepest, gap), line));
        }
        edge(passes)
    }

    /// The value within `gap` at which `level_at` crosses the limit.
    fn reached_by(&self, level_at: impl Fn(f64) -> f64, (mut low, mut high): (f64, f64)) -> f64 {
        if level_at(high) <= self.level {
            return high;
        }
        while high - low > 1e-3 {
            let middle = low.midpoint(high);
            if level_at(middle) <= self.level { low = middle } else { high = middle }
        }
        low
    }
}

impl Curve {
    /// Goes through the first and the last of two or more `points`, and the one most in between.
    fn through(points: &[Point], precision: f64) -> Self {
        let (first, last) = (points[0], points[points.len() - 1]);
        let slope = |from: Point, to: Point| (to.1 - from.1) / (to.0 - from.0);
        let line = |from: Point| Self { from, via: last.0, slope: slope(from, last), bend: 0.0 };
        let spread = |it: &Point| (it.0 - first.0) * (last.0 - it.0);
        let inner = points[1..points.len() - 1].iter();
        let Some(&middle) = inner.max_by(|left, right| spread(left).total_cmp(&spread(right)))
        else {
            return line(first);
        };
        let bend = (slope(middle, last) - slope(first, middle)) / (last.0 - first.0);
        match bend * spread(&middle) {
            sag if sag > precision => Self { bend, ..line(first) },
            // Growth that slows down is not expected to turn round.
            sag if sag < -precision => line(middle),
            _ => line(first),
        }
    }

    fn at(&self, value: f64) -> f64 {
        self.from.1 + (value - self.from.0) * (self.slope + self.bend * (value - self.via))
    }
}
