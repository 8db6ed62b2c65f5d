//! Says whether a running job's memory has levelled off, for a job that is measured only in part.
//!
//! A leak raises the *floor*: the least that the program holds between its steps. For PyTorch that
//! is counted in tensors, since a leak can hide for long in the allocator's cache. Work that keeps
//! growing, as a longer and longer context does, may instead keep making new peaks.

use crate::ledger::MIB;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::time::Duration;

/// A slower rise is no leak to speak of: a list of each step's loss causes one.
const LEAST_MIB_PER_MINUTE: f64 = 1.0;
/// Readings are merged once they are closer together than the time so far divided by this.
const FINEST: f64 = 1000.0;

/// The part of a job that ran before it was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// How long it had been at work on the GPU.
    pub seconds: f64,
    pub trend: Trend,
}

/// What a job's memory did in the second half of that part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trend {
    /// It made no new peak. The last came after so many seconds of work.
    Level {
        since: f64,
    },
    /// It made a new peak, but did not keep rising.
    RoseLate,
    Rising {
        mib_per_minute: f64,
    },
}

/// What a job held at one time. Sizes are bytes.
#[derive(Clone, Copy)]
pub struct Reading {
    /// The seconds that it had been at work.
    pub time: f64,
    /// The most that it has ever held.
    pub peak: u64,
    pub held: u64,
    /// The least that its tensors took since the last reading, if it made any.
    pub tensors: Option<u64>,
}

/// A job's readings, in order.
#[derive(Default)]
pub struct Readings(Vec<Reading>);

impl Readings {
    pub fn add(&mut self, new: Reading) {
        match self.0.last_mut().filter(|last| new.time - last.time <= new.time / FINEST) {
            Some(last) => {
                let tensors = last.tensors.into_iter().chain(new.tensors).min();
                *last = Reading {
                    time: last.time,
                    peak: new.peak,
                    held: last.held.min(new.held),
                    tensors,
                };
            }
            None => self.0.push(new),
        }
    }

    /// The part that these readings cover, which lasted `time`.
    pub fn part(&self, time: Duration) -> Part {
        let seconds = time.as_secs_f64();
        let peak = self.0.last().map_or(0, |last| last.peak);
        let since = self.0.iter().find(|it| it.peak == peak).map_or(0.0, |it| it.time);
        let (floor, top) = (self.rise_of_the_floor(seconds), self.rise_of_the_peak(seconds));
        // Tensors and the peak are exact. Any other floor is polled, and may miss the lows between steps.
        let rise = if self.has_tensors() { floor.or(top) } else { top.or(floor) };
        let rate = rise.map(|bytes| bytes as f64 / MIB as f64 / (seconds / 2.0) * 60.0);
        let trend = match rate.filter(|&rate| rate >= LEAST_MIB_PER_MINUTE) {
            Some(mib_per_minute) => Trend::Rising { mib_per_minute },
            None if since < seconds / 2.0 => Trend::Level { since },
            None => Trend::RoseLate,
        };
        Part { seconds, trend }
    }

    fn has_tensors(&self) -> bool {
        self.0.iter().any(|it| it.tensors.is_some())
    }

    /// How far the floor rose in half of `seconds`, if it did so in each of the last two quarters.
    fn rise_of_the_floor(&self, seconds: f64) -> Option<u64> {
        let has_tensors = self.has_tensors();
        let floor = |quarter: u32| {
            let within =
                self.0.iter().filter(|it| (4.0 * it.time / seconds).min(3.0) as u32 == quarter);
            within.filter_map(|it| if has_tensors { it.tensors } else { Some(it.held) }).min()
        };
        let (early, middle, late) = (floor(1)?, floor(2)?, floor(3)?);
        (early < middle && middle < late).then(|| late - early)
    }

    /// How far the peak rose in the second half, if it did so in three of its four eighths. Batches of
    /// random size also make new peaks, but ever more seldom.
    fn rise_of_the_peak(&self, seconds: f64) -> Option<u64> {
        let by = |eighths: u32| {
            let until = seconds * f64::from(eighths) / 8.0;
            self.0.iter().rfind(|it| it.time <= until).map_or(0, |it| it.peak)
        };
        let rises = (4..=8).map(by).tuple_windows().filter(|(before, after)| before < after);
        (rises.count() >= 3).then(|| by(8) - by(4))
    }
}

impl Part {
    /// The seconds of work after which its memory was level, if it was.
    pub fn levelled_at(self) -> Option<f64> {
        if let Trend::Level { since } = self.trend { Some(since) } else { None }
    }

    /// The MiB a minute by which its memory was still rising, if it was.
    pub fn rate(self) -> Option<f64> {
        if let Trend::Rising { mib_per_minute } = self.trend { Some(mib_per_minute) } else { None }
    }
}

/// It reads as a sentence with no full stop, which starts in lower case.
impl Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "after {:.1} s at work on the GPU, its memory ", self.seconds)?;
        match self.trend {
            Trend::Level { since } => write!(out, "had been level since {since:.1} s"),
            Trend::RoseLate => {
                out.write_str("had not levelled off: it made a new peak in the second half")
            }
            Trend::Rising { mib_per_minute } => {
                write!(out, "was still rising, by {mib_per_minute:.0} MiB a minute")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trend of a minute in which `at` gives, for each time, the MiB held and those in tensors.
    fn trend(mut at: impl FnMut(f64) -> (f64, Option<f64>)) -> Trend {
        let (mut readings, mut peak) = (Readings::default(), 0);
        let bytes = |mib: f64| (mib * MIB as f64) as u64;
        for time in (0..=3000).map(|tick| f64::from(tick) / 50.0) {
            let (held, tensors) = at(time);
            peak = peak.max(bytes(held));
            readings.add(Reading { time, peak, held: bytes(held), tensors: tensors.map(bytes) });
        }
        readings.part(Duration::from_secs(60)).trend
    }

    fn rate(trend: Trend) -> Option<f64> {
        Part { seconds: 60.0, trend }.rate().map(f64::round)
    }

    #[test]
    fn loading_and_then_steady_steps_are_level() {
        let steps = |time: f64| (200.0 * time.min(5.0), Some(500.0 + time % 0.3));
        assert_eq!(trend(steps), Trend::Level { since: 5.0 });
    }

    #[test]
    fn a_leak_has_its_rate_even_while_the_cache_hides_it() {
        assert_eq!(rate(trend(|time| (1000.0 + 2.0 * time, None))), Some(120.0));
        assert_eq!(rate(trend(|time| (4000.0, Some(1000.0 + 2.0 * time)))), Some(120.0));
    }

    #[test]
    fn a_low_that_polling_saw_only_once_does_not_raise_the_rate() {
        let held = |time: f64| 1000.0 + 2.0 * time - if time == 20.0 { 500.0 } else { 0.0 };
        assert_eq!(rate(trend(|time| (held(time), None))), Some(120.0));
    }

    #[test]
    fn a_few_bytes_for_each_step_are_no_leak() {
        assert_eq!(
            trend(|time| (4000.0, Some(1000.0 + time / 200.0))),
            Trend::Level { since: 0.0 }
        );
    }

    #[test]
    fn steps_that_keep_growing_are_rising_and_one_late_peak_is_not() {
        assert_eq!(rate(trend(|time| (1000.0 + 2.0 * time, Some(500.0)))), Some(120.0));
        assert_eq!(
            trend(|time| (if time < 40.0 { 1000.0 } else { 2000.0 }, None)),
            Trend::RoseLate
        );
    }

    #[test]
    fn batches_of_random_size_are_seldom_taken_for_a_rise() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut job = || trend(|_| (1000.0 + 3000.0 * random.f64().powi(40), Some(900.0)));
        assert!((0..200).filter(|_| rate(job()).is_some()).count() <= 4);
    }
}
