//! Tells a leak from loading, warming up and larger inputs, as the trial runs.
//!
//! A leak makes new peaks while the work repeats. Work counts as repeated for as long as no request
//! has a size that is new. Time is counted in launches, which follow the program's work, and not
//! its starting or exiting.

use super::Figure;

/// The fewest new peaks, with launches between them, that count as a trend.
const PEAKS_FOR_A_TREND: u64 = 6;

/// The new peaks that allocations made on one GPU.
#[repr(C)]
pub struct Growth {
    /// The new peaks in the present stretch of repeated work.
    present: PeakSeries,
    /// The last stretch that had enough of them for a trend.
    trend: PeakSeries,
}

/// The new peaks in one stretch of repeated work. Its times are counts of launches.
#[repr(C)]
struct PeakSeries {
    start: Figure,
    peaks: Figure,
    last_peak: Figure,
    longest_gap: Figure,
}

impl Growth {
    /// Marks a new peak at this count of `launches`, in the stretch that began at the count
    /// `start`.
    pub(super) fn mark(&self, start: u64, launches: u64) {
        let present = &self.present;
        if present.start.get() != start {
            present.set([start, 0, start, 0]);
        }
        let gap = launches.saturating_sub(present.last_peak.get());
        if gap == 0 {
            return;
        }
        let figures =
            [start, present.peaks.get() + 1, launches, present.longest_gap.get().max(gap)];
        present.set(figures);
        if present.peaks.get() >= PEAKS_FOR_A_TREND {
            self.trend.set(figures);
        }
    }

    /// Whether a trend covers half of a run of so many `launches`, and goes on to its end.
    pub fn was_rising(&self, launches: u64) -> bool {
        let PeakSeries { start, peaks, last_peak, longest_gap } = &self.trend;
        peaks.get() > 0
            && 2 * last_peak.get().saturating_sub(start.get()) >= launches
            && launches.saturating_sub(last_peak.get()) <= 2 * longest_gap.get()
    }
}

impl PeakSeries {
    fn set(&self, [start, peaks, last_peak, longest_gap]: [u64; 4]) {
        self.start.set(start);
        self.peaks.set(peaks);
        self.last_peak.set(last_peak);
        self.longest_gap.set(longest_gap);
    }
}
