//! Draws what a replay predicted for every cap, behind the marks of the real trials.

use crate::io::size::Mib;
use crate::render::chart::Axis;
use crate::results::{PredictionStatus, Summary};
use itertools::Itertools;
use maud::{Markup, html};

/// A band for each stretch of caps, along the line of the trials that passed or of those that
/// failed.
pub fn bands(row: &Summary, axis: Axis) -> Markup {
    let Some(minimum) = row.predicted_mib else {
        return html! {};
    };
    let end = row.predicted_to_mib.unwrap_or(Mib::MAX).min(axis.end as Mib);
    // The stretches between these edges fail and pass in turn, starting with a failure from zero.
    let windows = row.predicted_failing_windows().into_iter();
    let inner = windows.flat_map(|(from, to)| [from, to.saturating_add(1)]);
    let edges = [0, minimum].into_iter().chain(inner).chain([end]).map(|cap| cap.min(end));
    let stretches = edges.tuple_windows().zip([true, false].into_iter().cycle());
    html! {
        @for ((from, to), fails) in stretches.filter(|((from, to), _)| from < to) {
            rect.predicted.fails[fails] x=(axis.across(from as f64)) y=(if fails { "70%" } else { "30%" })
                width=(axis.across((to - from) as f64)) height="16" {
                title { "predicted to " (if fails { "fail" } else { "pass" }) " from " (from) " MiB" }
            }
        }
    }
}

/// The bands' entries in the chart's key.
pub fn key(row: &Summary) -> Markup {
    html! {
        @if let Some(minimum) = row.predicted_mib {
            span { i.swatch.predicted {} "predicted to pass, from " (minimum) }
            span { i.swatch.predicted.fails {} "predicted to fail" }
            @if row.prediction == Some(PredictionStatus::Contradicted) {
                span { "The trials show that the prediction was wrong in part." }
            }
        }
    }
}
