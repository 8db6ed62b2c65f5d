//! Makes a judged trial's row of `trials.csv`.

use crate::cap::Method;
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::judge::JudgedTrial;
use crate::results::{FigureCell, TrialName, TrialRow, rounded};
use crate::system::gpu::Card;
use crate::trial::Evidence;

/// Makes the row of `trial`. `copies` is the number of trials that ran in its round.
pub fn trial_row(
    trial: &JudgedTrial,
    case: &str,
    name: TrialName,
    method: Method,
    card: Option<&Card>,
    copies: usize,
) -> TrialRow {
    let JudgedTrial { evidence, bounds, .. } = trial;
    let (cap, gpu) = (trial.purpose.cap(), card.map(|card| card.index));
    let usage = evidence.usage_on(gpu);
    let seen = usage.filter(|usage| usage.gpu_index.is_some() && !evidence.is_partial);
    let seconds = |evidence: &Evidence| rounded(evidence.wall.as_secs_f64(), 3);
    TrialRow {
        case: case.to_owned(),
        trial: name.number,
        method,
        gpu_index: gpu,
        cap_mib: cap,
        cap_fraction: cap.zip(card).map(|(cap, card)| card.fraction(cap)),
        outcome: trial.outcome,
        exit_code: evidence.exit_code(),
        peak_mib: usage.map(|usage| usage.peak),
        context_mib: usage.and_then(|usage| Some(usage.parts?.context)),
        refusals: (!evidence.is_partial).then_some(evidence.counts.refusals()),
        wall_s: seconds(evidence),
        log: name.log,
        timeline: name.timeline,
        copies,
        span_from_mib: bounds.map(|bounds| bounds.span.from),
        span_to_mib: bounds.map(|bounds| bounds.span.to).filter(|&to| to < Mib::MAX),
        floor_mib: bounds.and_then(|bounds| bounds.floor),
        read_free_size: bounds.map(|bounds| bounds.read_free_size),
        ready_s: evidence.startup.as_deref().map(seconds),
        reason: or_empty(trial.flaw.as_ref()),
        uploaded_bytes: seen.map(|usage| usage.traffic.up),
        downloaded_bytes: seen.map(|usage| usage.traffic.down),
        launches: seen.map(|_| evidence.counts.launches),
        lost_mib: evidence.loss.as_ref().and_then(|loss| loss.mib),
        lost_at: evidence.loss.as_ref().and_then(|loss| loss.site.clone()).unwrap_or_default(),
        host_mib: evidence.host_mib(),
        figures: FigureCell(evidence.figures.numbers()),
    }
}
