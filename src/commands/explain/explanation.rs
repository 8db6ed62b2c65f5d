//! All that is said of one case on one GPU.

use super::over_time::OverTime;
use super::paths::{self, CallPath};
use super::trying::TriedSettings;
use crate::advice::{Advice, CardAdvice, KnownNeed, LikeCard, Saving, findings};
use crate::io::size::Mib;
use crate::recording::owners::{Breakdown, RecordedRun, WhichMoment};
use crate::recording::{Frame, Language, Refusal, Site};
use crate::results::{History, Summary};
use crate::session::estimate::Estimate;
use crate::session::measure::replayed::NoPrediction;
use crate::warnings::Warning;
use anyhow::{Context, Result};
use std::path::Path;

/// All that `explain` says of one case on one GPU, which every output is drawn from.
pub struct Explanation {
    /// The case's row of the summary.
    pub summary: Summary,
    pub breakdown: Breakdown,
    /// Whether the run ran out of memory, and so shows only a part of the job.
    pub has_failed: bool,
    /// The request that was refused at the moment that is explained.
    pub refused: Option<RefusedRequest>,
    /// The size of that request, if the run died of it.
    fatal_request: Option<Mib>,
    /// The first request that the case was refused, in this run or an earlier one, if that is another.
    pub first_refused: Option<RefusedRequest>,
    /// Why a program that uses PyTorch is explained at its peak, if that was not asked for.
    pub no_prediction: Option<NoPrediction>,
    pub read_free_size: bool,
    /// Whether some of the memory was asked for by Python whose frames could not be read.
    pub lacks_python_lines: bool,
    /// What a reader must know of an estimate, or of a run that was stopped.
    pub warnings: Vec<Warning>,
    pub advice: Vec<Advice>,
    savings: Vec<Saving>,
    /// How it fits the card of `--like`.
    pub on_card: Option<CardAdvice>,
    /// What `--try` measured.
    pub tried: Option<TriedSettings>,
    pub paths: Vec<CallPath>,
    pub over_time: OverTime,
}

/// A request that a run was refused, and went without.
#[derive(PartialEq)]
pub struct RefusedRequest {
    /// Its size. A request for a context or a kernel has none.
    pub mib: Option<Mib>,
    pub site: Site,
}

impl RefusedRequest {
    fn of(run: &RecordedRun, refusal: &Refusal) -> Self {
        Self { mib: refusal.mib(), site: run.site_of_refusal(refusal) }
    }

    /// The first request that a control of `summary`'s case was refused, if one ran out of memory.
    fn first(summary: &Summary, history: &History) -> Option<Self> {
        let path = history.failures(&summary.case).into_iter().next()?;
        let run = RecordedRun::read_failure(&path, summary.gpu_index?).ok()?;
        Some(Self::of(&run, run.refusals().first()?))
    }
}

impl Explanation {
    /// Explains the `recording` of a pass of the case and GPU that `summary` names.
    pub fn of_pass(
        summary: Summary,
        recording: &Path,
        history: &History,
        wants_the_peak: bool,
    ) -> Result<Self> {
        let first_refused = RefusedRequest::first(&summary, history);
        let run = RecordedRun::read(recording, summary.gpu_index.context("it used no GPU")?)?;
        let (breakdown, no_prediction) = if wants_the_peak {
            (Breakdown::at_peak(&run), None)
        } else {
            match Breakdown::at_minimum(&run) {
                Ok(breakdown) => (breakdown, None),
                Err(unusable) => (Breakdown::at_peak(&run), NoPrediction::of(unusable)),
            }
        };
        Ok(Self { first_refused, no_prediction, ..Self::new(summary, &run, breakdown)? })
    }

    /// Explains the last control of `summary`'s case that ran out of memory. `None` if none did.
    pub fn of_failure(summary: &Summary, history: &History) -> Option<Result<Self>> {
        let (recording, usual_gpu) = (history.failures(&summary.case).pop()?, summary.gpu_index?);
        let first = RefusedRequest::first(summary, history);
        Some(RecordedRun::read_failure(&recording, usual_gpu).and_then(|run| {
            // The row is of the first GPU that the case used, and another may have refused it.
            let gpu_name = summary.gpu_name.clone().filter(|_| run.gpu == usual_gpu);
            let summary = Summary { gpu_index: Some(run.gpu), gpu_name, ..summary.clone() };
            let refused = run.refusals().last().map(|last| RefusedRequest::of(&run, last));
            Ok(Self {
                has_failed: true,
                first_refused: first.filter(|first| Some(first) != refused.as_ref()),
                refused,
                ..Self::new(summary, &run, Breakdown::at_refusal(&run))?
            })
        }))
    }

    /// Explains a run with no GPU, and holds it against the card of `--like`.
    pub fn of_estimate(estimate: Estimate, like: Option<&LikeCard>) -> Result<Self> {
        let on_card = like.and_then(|like| CardAdvice::of_estimate(like, &estimate));
        let warnings = estimate.all_warnings();
        Ok(Self {
            warnings,
            on_card,
            ..Self::new(estimate.row, &estimate.run, estimate.breakdown)?
        })
    }

    fn new(summary: Summary, run: &RecordedRun, breakdown: Breakdown) -> Result<Self> {
        anyhow::ensure!(breakdown.level > 0, "its recording shows no memory on GPU {}", run.gpu);
        let is_unread = |frames: Vec<Frame>| {
            frames.iter().any(Frame::is_the_interpreters)
                && frames.iter().all(|it| it.language != Language::Python)
        };
        let advice = findings::of(run, &breakdown, &summary.environment);
        Ok(Self {
            lacks_python_lines: breakdown
                .parts
                .iter()
                .any(|it| is_unread(run.stacks.frames(it.stack))),
            savings: Saving::all(run, &breakdown, &advice, &summary),
            paths: paths::of(run, &breakdown),
            over_time: OverTime::of(run, breakdown.events),
            // vLLM reads it only for its log, once minvram has pinned it.
            read_free_size: run.recording.header.read_free_size && summary.serve_line.is_empty(),
            has_failed: false,
            refused: None,
            fatal_request: run.fatal_request(),
            first_refused: None,
            no_prediction: None,
            on_card: None,
            tried: None,
            warnings: Vec::from_iter(summary.part().map(Warning::OnlyAPart)),
            advice,
            summary,
            breakdown,
        })
    }

    /// Holds it against `like`, by the best figure that there is: a search's, or else its own level
    /// plus `margin`.
    pub fn hold_against(&mut self, like: &LikeCard, margin: Mib) {
        let searched = self.tried.as_ref().and_then(|it| it.as_it_is.row_beside(&self.summary));
        let (row, mib) = (searched.unwrap_or(&self.summary), self.breakdown.level);
        let known = match self.breakdown.basis {
            _ if self.has_failed => {
                KnownNeed::at_least(&self.breakdown, self.fatal_request, margin)
            }
            _ if row.minimum_mib.is_some() => KnownNeed::Searched,
            WhichMoment::PredictedMinimum => KnownNeed::Predicted { mib, margin },
            _ => KnownNeed::Peak { mib, margin },
        };
        let mut savings = self.savings.clone();
        for (setting, measured) in self.tried.iter().flat_map(|it| &it.settings) {
            let after = measured.as_ref().ok().and_then(|it| it.minimum_beside(row));
            if let Some((before, after)) = row.minimum_mib.zip(after) {
                Saving::put_measured(&mut savings, setting, before.saturating_sub(after));
            }
        }
        self.on_card = CardAdvice::new(like, std::slice::from_ref(row), known, || savings);
    }
}
