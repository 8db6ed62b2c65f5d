//! The answers of `fit`: a table, and a chart of the largest value over a second parameter.

use crate::render::chart::{Axis, Mark, Plane};
use crate::render::html_parts;
use crate::results::tables::frontier::Frontier;
use maud::{Markup, html};

/// The table of `frontier`, and its chart if the answers differ in a second parameter.
pub fn section(frontier: &Frontier) -> Markup {
    html! {
        (html_parts::section(&frontier.section()))
        @if let Some((other, points)) = frontier.points() { (chart(frontier, other, &points)) }
    }
}

/// Draws `points`, each of which is a value of the `other` parameter with its largest value.
fn chart(frontier: &Frontier, other: &str, points: &[(f64, f64)]) -> Markup {
    let x = Axis::up_to(points.iter().map(|point| point.0).chain([5.0]));
    let plane = Plane { x, y: Axis::up_to(points.iter().map(|point| point.1).chain([5.0])) };
    let name = &frontier.0[0].parameter;
    let title = format!("The largest {name} for each {other}");
    // Between two measured values, only the smaller of their answers is known to fit.
    let steps = points.windows(2).flat_map(|pair| {
        let lower = pair[0].1.min(pair[1].1);
        [pair[0], (pair[0].0, lower), (pair[1].0, lower), pair[1]]
    });
    let contents = html! {
        (plane.line("capped", steps))
        @for &(value, largest) in points {
            @let (across, down) = (x.across(value), plane.y.down(largest));
            (Mark::Pass.at(&across, &down, format!("{other} {value}: {name} {largest}")))
            text.label x=(across) y=(down) dx="8" dy="-7" { (largest) }
        }
    };
    html! { figure.frontier { figcaption { (title) } (plane.draw((other, ""), &title, contents)) } }
}
