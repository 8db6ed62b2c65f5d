//! Estimates the value at which a level, such as memory or latency, reaches its limit.
//!
//! It draws a line or a parabola through the levels seen. A pass's level is exact. A failure's is
//! only what it had reached when it stopped, so it is used only where it is likely to be complete.

/// A failure is *far over* if it exceeds the limit by this share of the rise from the first pass to
/// the limit.
const FAR_OVER: f64 = 0.3;

/// A level that must not be exceeded.
#[derive(Clone, Copy, Debug)]
pub struct LevelLimit {
    pub level: f64,
    /// How far a level may be off by rounding or noise.
    pub precision: f64,
}

/// A value of the parameter, with the level that a run reached at it.
#[derive(Clone, Copy)]
pub struct Point {
    pub value: f64,
    pub level: f64,
}

/// Where a limit is expected to be reached.
#[derive(Clone, Copy)]
pub enum LimitGuess {
    /// The limit is expected at this value.
    Edge(f64),
    /// `value` is expected to pass, and to show the curve's shape. If that is a line, the limit is
    /// at `on_a_line`.
    Cautious { value: f64, on_a_line: f64 },
}

/// A line or a parabola in Newton's form. It goes through `from`, and `bend` adds nothing there or
/// at the value `via`.
struct LevelCurve {
    from: Point,
    via: f64,
    slope: f64,
    bend: f64,
}

impl LimitGuess {
    pub fn value(self) -> f64 {
        let (Self::Edge(value) | Self::Cautious { value, .. }) = self;
        value
    }
}

impl LevelLimit {
    /// Guesses within `gap`, from the passes and the failures above them, both by rising value. The
    /// guess is the gap's top if the limit is not reached within it.
    pub fn guess(
        &self,
        passes: &[Point],
        failures: &[Point],
        gap: (f64, f64),
    ) -> Option<LimitGuess> {
        let (&first, &last) = passes.first().zip(passes.last())?;
        let is_far_over =
            |it: &Point| it.level - self.level > FAR_OVER * (self.level - first.level);
        let edge = |points: &[Point]| {
            let curve = LevelCurve::through(points, self.precision);
            Some(LimitGuess::Edge(self.reached_by(|value| curve.at(value), gap)))
        };
        if passes.len() == 1 {
            let far = failures.iter().copied().filter(is_far_over).take(2);
            let points: Vec<_> = [first].into_iter().chain(far).collect();
            return if points.len() > 1 { edge(&points) } else { None };
        }

        let curve = LevelCurve::through(passes, self.precision);
        // An error in the passes grows with the distance from them.
        let slack = |value: f64| {
            let distance = (value - first.value) / (last.value - first.value);
            self.precision * distance.powi(passes.len().min(3) as i32 - 1)
        };
        let is_whole = |it: &&Point| {
            let excess = it.level - curve.at(it.value);
            excess.abs() <= slack(it.value) || (excess > 0.0 && is_far_over(it))
        };
        if let Some(&failure) = failures.iter().find(is_whole) {
            return edge(&[passes, &[failure]].concat());
        }

        // Two passes cannot tell a line from a parabola, unless a failure lies under the line.
        let nearest = failures.first();
        if passes.len() == 2
            && last.level > first.level
            && nearest.is_none_or(|it| it.level > curve.at(it.value))
        {
            let square = |value: f64| value * value - first.value * first.value;
            let steepest = |value| {
                first.level + (last.level - first.level) * square(value) / square(last.value)
            };
            let line = self.reached_by(|value| curve.at(value), gap);
            return Some(LimitGuess::Cautious {
                value: self.reached_by(steepest, gap),
                on_a_line: line,
            });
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

impl LevelCurve {
    /// Goes through the first and the last of two or more `points`, and the one most in between.
    fn through(points: &[Point], precision: f64) -> Self {
        let (first, last) = (points[0], points[points.len() - 1]);
        let slope = |from: Point, to: Point| (to.level - from.level) / (to.value - from.value);
        let line =
            |from: Point| Self { from, via: last.value, slope: slope(from, last), bend: 0.0 };
        let spread = |it: &Point| (it.value - first.value) * (last.value - it.value);
        let inner = points[1..points.len() - 1].iter();
        let Some(&middle) = inner.max_by(|left, right| spread(left).total_cmp(&spread(right)))
        else {
            return line(first);
        };
        let bend = (slope(middle, last) - slope(first, middle)) / (last.value - first.value);
        match bend * spread(&middle) {
            sag if sag > precision => Self { bend, ..line(first) },
            // Growth that slows down is not expected to turn round.
            sag if sag < -precision => line(middle),
            _ => line(first),
        }
    }

    fn at(&self, value: f64) -> f64 {
        self.from.level + (value - self.from.value) * (self.slope + self.bend * (value - self.via))
    }
}
