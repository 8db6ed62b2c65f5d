//! Ranks the changes that could free memory. Each figure is a bound: all that the change could reach
//! of what is held at one moment.

use super::findings::{self, Advice, Setting};
use crate::io::size::Mib;
use crate::recording::owners::{Breakdown, RecordedRun, Role};
use crate::recording::{Frame, Language};
use crate::results::Summary;
use itertools::Itertools;
use std::cmp::Reverse;

/// A change is listed only if it could free this share of all that is held.
const LEAST_SHARE: Mib = 100;

/// A change that could make a workload need less.
#[derive(Clone, PartialEq)]
pub enum Remedy {
    SmallerBatch,
    Checkpointing,
    LossInChunks,
    LeanerOptimizer,
    HalfPrecision,
    Quantisation,
    InferenceMode,
    Set(Setting),
}

/// A change, and how much it could free.
#[derive(Clone)]
pub struct Saving {
    pub remedy: Remedy,
    pub mib: Mib,
    /// Whether searches with and without the change gave `mib`. Otherwise it is a bound.
    pub is_measured: bool,
}

impl Saving {
    /// The changes that could free some of `breakdown`, the largest first. `advice` is what was found
    /// in `run`, and `row` is its case's row of the summary.
    pub fn all(
        run: &RecordedRun,
        breakdown: &Breakdown,
        advice: &[Advice],
        row: &Summary,
    ) -> Vec<Self> {
        use Role::{Activations, Cache, Gradients, Logits, Optimizer, Other, Weights};
        let held = |roles: &[Role]| breakdown.mib(|row| roles.contains(&row.role));
        // What has no known role may be a batch, so a bound must include it.
        let of_the_batch = held(&[Activations, Cache, Logits])
            + breakdown.mib(|row| row.role == Other && row.kind.is_the_programs_own());
        let mut bounds = vec![
            (Remedy::SmallerBatch, of_the_batch),
            (Remedy::LeanerOptimizer, held(&[Optimizer])),
        ];
        if findings::trains(run) || died_with_autograd_on(run, breakdown) {
            bounds.push((Remedy::Checkpointing, held(&[Activations])));
            bounds.push((Remedy::LossInChunks, held(&[Logits])));
        } else {
            // From 32 bits to 4 is the furthest that it goes.
            bounds.push((Remedy::Quantisation, held(&[Weights]) * 7 / 8));
        }
        if !is_known_to_be_in_16_bits(run, breakdown, row) {
            let numbers = of_the_batch + held(&[Weights, Gradients, Optimizer]);
            bounds.push((Remedy::HalfPrecision, numbers / 2));
        }
        bounds.retain(|&(_, mib)| mib > breakdown.level / LEAST_SHARE);
        bounds.extend(advice.iter().filter_map(|it| {
            Some((it.setting().map_or(Remedy::InferenceMode, Remedy::Set), it.most_freed()?))
        }));
        let all = bounds.into_iter().map(|(remedy, mib)| Self { remedy, mib, is_measured: false });
        all.sorted_by_key(|it| Reverse(it.mib)).collect()
    }

    /// Replaces the bound of `setting` among `all` with the `mib` that it was measured to save.
    pub fn put_measured(all: &mut [Self], setting: &Setting, mib: Mib) {
        for saving in all.iter_mut().filter(|it| it.remedy == Remedy::Set(setting.clone())) {
            (saving.mib, saving.is_measured) = (mib, true);
        }
        all.sort_by_key(|it| Reverse(it.mib));
    }
}

/// Whether `run` ran out of memory in a forward pass that was meant to be followed by a backward one.
fn died_with_autograd_on(run: &RecordedRun, breakdown: &Breakdown) -> bool {
    let is_the_mark = |frame: &Frame| frame.language == Language::Autograd;
    let mut activations = breakdown.parts.iter().filter(|it| it.role == Role::Activations);
    run.recording.header.refused.is_some()
        && activations.any(|it| run.stacks.frames(it.stack).iter().any(is_the_mark))
}

/// Whether the weights are in half precision already. A recording has no types, so that shows only
/// in a model's settings, or where the program converted them.
fn is_known_to_be_in_16_bits(run: &RecordedRun, breakdown: &Breakdown, row: &Summary) -> bool {
    let converts = |frame: &Frame| ["half", "bfloat16"].contains(&frame.function);
    let weights = breakdown.parts.iter().filter(|it| it.role == Role::Weights);
    let (converted, others): (Vec<_>, Vec<_>) =
        weights.partition(|it| run.stacks.frames(it.stack).iter().any(converts));
    let [converted, others] =
        [converted, others].map(|it| it.iter().map(|it| it.bytes).sum::<u64>());
    converted > others
        || row.settings.split(';').any(|it| it.starts_with("dtype=") && it.ends_with("16"))
}

impl Remedy {
    /// What to do, and what memory that can reach.
    pub fn words(&self) -> (String, &'static str) {
        let (change, reach) = match self {
            Self::SmallerBatch => {
                ("Use a smaller batch, or shorter inputs", "what grows with the input")
            }
            Self::Checkpointing => ("Turn on gradient checkpointing", "activations"),
            Self::LossInChunks => ("Compute the loss in chunks", "logits and loss"),
            Self::LeanerOptimizer => {
                ("Use a leaner optimizer: 8-bit, Adafactor or SGD", "optimizer")
            }
            Self::HalfPrecision => {
                ("Use half precision, if it is in 32 bits now", "half of all tensors")
            }
            Self::Quantisation => ("Quantise the weights to 8 or 4 bits", "most of the weights"),
            Self::InferenceMode => ("Run it under torch.inference_mode()", "activations"),
            Self::Set(setting) => return (format!("Set {setting}"), ""),
        };
        (change.into(), reach)
    }
}
