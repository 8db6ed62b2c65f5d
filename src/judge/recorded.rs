//! What a baseline records of a whole job, and when that can stand in for a control.

use super::traffic::UsualTraffic;
use crate::io::size::Mib;
use crate::scenario::Options;
use crate::trial::{Counts, Evidence, Traffic};
use serde::Deserialize;

/// What a run does when it does all its work on the GPU. A pass that matches it needs no control.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedWork {
    /// Kernel launches: the fewer of a control's and those of the pass at the minimum, which was
    /// compared with that control.
    pub launches: u64,
    /// How many requests for memory were refused in that pass.
    #[serde(default)]
    pub refusals: u64,
    /// How many GPUs the control used.
    pub gpus: usize,
    /// The quickest control's run time, from which a check sets its timeout.
    pub seconds: u32,
    /// The least and the most bytes that a control uploaded. Early baselines lack it.
    pub uploaded: Option<[u64; 2]>,
    /// The least and the most bytes that a control downloaded. Early baselines lack it.
    pub downloaded: Option<[u64; 2]>,
    /// How often the pass at the minimum asked what is free, if it did. New code that asks more
    /// often may have a new part that it skips, and so still have the recorded traffic.
    pub size_reads: Option<u64>,
}

impl RecordedWork {
    /// Whether `pass` plainly did the job that was recorded with this `peak`, and so needs no control.
    /// New code may have a new part, so one that went without memory always needs one.
    pub fn vouches_for(self, pass: &Evidence, peak: Mib, options: &Options) -> bool {
        let counts = &pass.counts;
        let sees_refusals = options.method.abilities().sees_refusals;
        let has_felt_its_cap = counts.read_free_size || counts.refusals() > 0 || !sees_refusals;
        let has_usual_traffic = match self.has_traffic(counts.traffic) {
            None => !has_felt_its_cap,
            // A program can also go by the card's total, which every program reads.
            Some(false) => !has_felt_its_cap && pass.fullest().peak >= peak,
            // Skipping one step of many can leave the traffic within the recorded range.
            Some(true) if counts.launches < self.launches && pass.fullest().peak < peak => false,
            Some(true) => counts.size_reads <= self.size_reads.unwrap_or(0),
        };
        let is_whole = has_usual_traffic && pass.loss.is_none();
        !pass.had_idle_load
            && self.has_stayed_on_the_gpu(counts)
            && (is_whole || options.allow_partial)
    }

    /// Whether `traffic` is what was recorded. `None` if none was.
    fn has_traffic(self, traffic: Traffic) -> Option<bool> {
        let ends = self.uploaded?.into_iter().zip(self.downloaded?).map(Traffic::from);
        Some(UsualTraffic::of(ends).difference(traffic).is_none())
    }

    /// Whether a pass launched what was recorded, and was refused only if the recorded run was too.
    /// One that launched nothing, or nothing after a refusal, must match the launches exactly.
    fn has_stayed_on_the_gpu(self, pass: &Counts) -> bool {
        let has_done_enough = match pass.launches == 0 || pass.stopped_launching() {
            true => {
                pass.launches == self.launches
                    && pass.refusals() <= self.refusals
                    && !pass.gave_up()
            }
            false => !pass.launched_far_fewer_than(self.launches),
        };
        pass.gpus == self.gpus && (pass.refusals() == 0 || self.refusals > 0) && has_done_enough
    }
}
