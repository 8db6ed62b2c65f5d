//! Draws the samples of a need that varies: a dot for each run, beside the cap to ask for.

use crate::io::size::Mib;
use crate::render::chart::{Axis, Mark};
use crate::results::Summary;
use crate::search::NeedSource;
use itertools::Itertools;
use maud::{Markup, html};

/// Dots that fall in the same one of so many slots of the axis are stacked.
const SLOTS: f64 = 80.0;
/// The most room between two dots of a stack, in percent of the chart's height.
const WIDEST_GAP: f64 = 16.0;

/// The chart for `row`, on the `axis` of its caps. Nothing if its need is steady.
pub fn chart(row: &Summary, axis: Axis, title: &str) -> Markup {
    let Some(needs) = &row.needs_mib.0 else {
        return html! {};
    };
    let slot = |mib: Mib| (SLOTS * mib as f64 / axis.end) as u64;
    let stacks = needs.all().chunk_by(|&left, &right| slot(left) == slot(right)).collect_vec();
    let tallest = stacks.iter().map(|stack| stack.len()).max().unwrap_or(1);
    let gap = WIDEST_GAP.min(76.0 / tallest as f64);
    let source = row.need_source.unwrap_or(NeedSource::Peak);
    let flag = row.framework_mib.or(row.recommended_mib).map(|mib| axis.across(mib as f64));
    html! {
        figure {
            figcaption { "What each run needed, by its " (source) }
            div.plot.strip { svg role="img" aria-label="The need of each run that was sampled" {
                @if let Some(at) = &flag { line.flag x1=(at) x2=(at) y1="0" y2="100%" {} }
                @for stack in stacks { @for (height, &mib) in stack.iter().enumerate() {
                    @let down = format!("{:.1}%", 88.0 - gap * height as f64);
                    (Mark::Pass.at(&axis.across(mib as f64), &down, format!("{mib} MiB")))
                } }
                (axis.along_the_bottom(title))
            } }
            p.key { span {
                (needs.all().len()) " runs needed " (needs.lowest()) " to " (needs.highest())
                " MiB, with a median of " (needs.median()) ". The line is the cap to ask for."
            } }
        }
    }
}
