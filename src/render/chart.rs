//! Axes, lines and marks in SVG. Positions are percentages, so that a chart fits any width and its
//! text keeps its size.

use itertools::Itertools;
use maud::{Markup, Render, html};

/// The most ticks on an axis, not counting zero.
const MOST_TICKS: f64 = 5.0;

/// A linear axis from zero to a round number.
#[derive(Clone, Copy)]
pub struct Axis {
    pub end: f64,
    /// The distance between ticks.
    step: f64,
}

/// The two axes of a chart.
#[derive(Clone, Copy)]
pub struct Plane {
    pub x: Axis,
    pub y: Axis,
}

/// The symbol for a point. Each has a shape of its own, and not only a colour.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mark {
    Pass,
    Fail,
    /// A trial that was degraded, timed out, or failed for a reason other than memory.
    Odd,
}

impl Axis {
    /// Makes an axis that holds all `values`, with a step of 1, 2 or 5 times a power of ten.
    pub fn up_to(values: impl IntoIterator<Item = f64>) -> Self {
        let highest = values.into_iter().fold(0.01, f64::max);
        let power = 10f64.powf((highest / MOST_TICKS).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|it| it * power)
            .into_iter()
            .find(|step| step * MOST_TICKS >= highest);
        let step = step.unwrap_or(10.0 * power);
        Self { end: (highest / step).ceil() * step, step }
    }

    /// `value` as a percentage of the axis.
    fn share(self, value: f64) -> f64 {
        100.0 * value / self.end
    }

    /// The position of `value` from the left, as a percentage.
    pub fn across(self, value: f64) -> String {
        format!("{:.2}%", self.share(value))
    }

    /// The position of `value` from the top, as a percentage.
    pub fn down(self, value: f64) -> String {
        self.across(self.end - value)
    }

    /// Each tick's value and label.
    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let values = (0..=(self.end / self.step).round() as u32)
            .map(move |tick| f64::from(tick) * self.step);
        values.map(move |value| (value, format!("{value:.decimals$}")))
    }

    /// Draws this as the horizontal axis, with its labels and `title`.
    pub fn along_the_bottom(self, title: &str) -> Markup {
        html! {
            line.axis x1="0" x2="100%" y1="100%" y2="100%" {}
            @for (value, label) in self.ticks() {
                text.middle x=(self.across(value)) y="100%" dy="17" { (label) }
            }
            text.end x="100%" y="100%" dy="35" { (title) }
        }
    }
}

impl Plane {
    /// Draws a whole chart: the grid, both axes, and `contents` on top.
    pub fn draw(
        self,
        (x_title, y_title): (&str, &str),
        description: &str,
        contents: Markup,
    ) -> Markup {
        html! {
            div.plot { svg role="img" aria-label=(description) {
                @for (value, label) in self.y.ticks() {
                    line.rule x1="0" x2="100%" y1=(self.y.down(value)) y2=(self.y.down(value)) {}
                    text.end x="-8" y=(self.y.down(value)) dy="4" { (label) }
                }
                text.end x="-8" y="-14" { (y_title) }
                (self.x.along_the_bottom(x_title))
                (contents)
            } }
        }
    }

    /// Draws a line through `points`, which are in the axes' units.
    pub fn line(self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Markup {
        stretched(html! { polyline class=(class) points=(self.points(points)) {} })
    }

    /// Fills the shape that has `corners`, with `title` as its tooltip.
    pub fn area(
        self,
        class: &str,
        title: &str,
        corners: impl IntoIterator<Item = (f64, f64)>,
    ) -> Markup {
        stretched(
            html! { polygon class=(class) points=(self.points(corners)) { title { (title) } } },
        )
    }

    fn points(self, points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let place = |(x, y)| format!("{:.2},{:.2}", self.x.share(x), 100.0 - self.y.share(y));
        points.into_iter().map(place).dedup().join(" ")
    }

    /// Draws a labelled horizontal line at `y`.
    pub fn level(self, y: f64, label: impl Render) -> Markup {
        let y = self.y.down(y);
        html! {
            line.level x1="0" x2="100%" y1=(y) y2=(y) {}
            text.label x="4" y=(y) dy="-5" { (label) }
        }
    }
}

/// Stretches a `shape`, whose units are percentages, over the chart.
fn stretched(shape: Markup) -> Markup {
    html! { svg viewBox="0 0 100 100" preserveAspectRatio="none" { (shape) } }
}

impl Mark {
    /// Draws the mark at a position, with `title` as its tooltip.
    pub fn at(self, x: &str, y: &str, title: impl Render) -> Markup {
        let shape = match self {
            Self::Pass => "#pass",
            Self::Fail => "#fail",
            Self::Odd => "#odd",
        };
        html! { use href=(shape) x=(x) y=(y) { title { (title) } } }
    }

    /// Draws the mark's entry in a legend.
    pub fn key(self, words: &str) -> Markup {
        html! { span { svg.swatch aria-hidden="true" { (self.at("50%", "50%", words)) } (words) } }
    }
}

/// Defines the shapes that the charts refer to. A page includes it once.
pub fn marks() -> Markup {
    html! {
        svg.defs aria-hidden="true" { defs {
            circle #pass r="4.5" {}
            path #fail d="M-4-4L4 4M4-4L-4 4" {}
            path #odd d="M0-5L5 4H-5Z" {}
            pattern #hatch width="6" height="6" patternUnits="userSpaceOnUse"
                patternTransform="rotate(45)" {
                path d="M3 0V6" {}
            }
        } }
    }
}
