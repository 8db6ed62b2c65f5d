//! Words what a replay of the control predicted. Each sentence says that it is a prediction.

use crate::cap::Method;
use crate::search::{Predicted, Span};
use crate::session::measure::Measurement;
use crate::warnings::highest_windows;

/// The remark beside the predicted minimum.
pub fn remark(predicted: &Predicted, method: Method) -> String {
    let kind = if method.abilities().caps_whole_process { "" } else { "the limit, " };
    let verdict = if predicted.has_held { "agree" } else { "show that it was wrong in part" };
    format!("{kind}by a replay of the control; the trials {verdict}")
}

/// A paragraph on why there is no prediction, or on the predicted windows that no trial has shown.
pub fn paragraph(Measurement { answer, no_prediction, .. }: &Measurement) -> Option<String> {
    if let Some(reason) = no_prediction {
        return Some(format!("Nothing was predicted: {reason}."));
    }
    let predicted = answer.predicted.as_ref().filter(|predicted| predicted.has_held)?;
    let is_unseen = |window: &&Span| {
        !answer.windows.iter().any(|seen| seen.overlap(**window) == Some(**window))
    };
    let unseen = Vec::from_iter(predicted.windows.iter().filter(is_unseen).copied());
    (!unseen.is_empty()).then(|| {
        format!(
            "Predicted, not measured: it fails {}. The cap to ask for is above that; \
             --thorough runs each edge.",
            highest_windows(&unseen)
        )
    })
}
