//! A sweep's chart: its measured points, its fitted curves, and a line at each card's size.

use crate::cards::Target;
use crate::plan::{NeedCurve, Sweep};
use crate::render::chart::{Axis, Mark, Plane};
use itertools::Itertools;
use maud::{Markup, html};

/// The curve is drawn to at least this many times the largest measured value.
const EXTRAPOLATION: f64 = 2.0;
/// How many straight pieces draw one stretch of a curve.
const SEGMENTS: u32 = 24;

/// Draws `sweep`, with a line for each of `targets` that is in range and has room for a label.
pub fn chart(sweep: &Sweep, targets: &[Target]) -> Markup {
    let curves = || sweep.curves.iter().map(|(_, curve)| curve);
    let last = curves().map(NeedCurve::last_value).max().unwrap_or(1) as f64;
    let x = Axis::up_to([EXTRAPOLATION * last]);
    let highest = curves()
        .flat_map(|curve| curve.points.iter().map(|point| point.need).chain([curve.at(x.end)]));
    let plane = Plane { x, y: Axis::up_to(highest) };
    let stretch = |class, curve: &NeedCurve, from: f64, to: f64| {
        let values =
            (0..=SEGMENTS).map(|step| from + (to - from) * f64::from(step) / f64::from(SEGMENTS));
        plane.line(
            class,
            values
                .map(|value| (value, curve.at(value)))
                .filter(|&(_, need)| (0.0..=plane.y.end).contains(&need)),
        )
    };
    // A card is left out if its label would overlap that of the one under it.
    let cards = targets
        .iter()
        .filter(|target| target.usable as f64 <= plane.y.end)
        .sorted_by_key(|target| target.usable);
    let cards = cards
        .dedup_by(|lower, higher| ((higher.usable - lower.usable) as f64) < 0.09 * plane.y.end);
    let contents = html! {
        rect.unmeasured x=(x.across(last)) width=(x.across(x.end - last)) height="100%" {}
        text.end x="100%" y="100%" dx="-6" dy="-8" { "not measured" }
        @for card in cards { (plane.level(card.usable as f64, card.label())) }
        @for (card, curve) in &sweep.curves {
            (stretch("capped", curve, curve.first_value() as f64, curve.last_value() as f64))
            (stretch("free", curve, curve.last_value() as f64, x.end))
            @for point in &curve.points {
                @let title = format!("{}: {} MiB on {card}", point.value, point.need);
                (Mark::Pass.at(&x.across(point.value as f64), &plane.y.down(point.need), title))
            }
        }
    };
    html! {
        figure {
            figcaption { "The cap to ask for" }
            (plane.draw((&sweep.parameter, "MiB"), "The cap to ask for, over the sweep", contents))
            p.key {
                (Mark::Pass.key("measured"))
                span { i.swatch.capped {} "fit" }
                span {
                    i.swatch.free {} "fit, outside the measured range"
                }
            }
        }
    }
}
