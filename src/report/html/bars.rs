//! A bar for each case: the parts of its peak, and its minimum against that peak.

use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::render::html_parts::{self, frame};
use crate::report::contents::LabelledRow;
use itertools::Itertools;
use maud::{Markup, html};

/// The parts of a peak, each as its CSS class, its name and its meaning.
const PARTS: [(&str, &str, &str); 3] = [
    ("context", "Context", "what CUDA costs before any work"),
    ("implicit", "Kernels and stacks", "what CUDA adds as kernels run"),
    ("allocations", "Allocations", "what the program asked for"),
];

/// `part` as a CSS percentage of `whole`.
pub fn percent(part: Mib, whole: Mib) -> String {
    format!("{:.2}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// A stacked bar for each case, of the parts of its peak. `None` if no case has them.
pub fn parts(entries: &[&LabelledRow]) -> Option<Markup> {
    let rows = entries.iter().filter_map(|LabelledRow { row, label, .. }| {
        Some((label, [row.context_mib?, row.implicit_mib?, row.allocations_mib?]))
    });
    let rows = rows.collect_vec();
    let table = html! {
        thead { tr {
            th scope="col" { "Case" } th.wide scope="col" { "Share of the peak" }
            @for (_, name, _) in PARTS { th.figure scope="col" { (name) } }
        } }
        tbody { @for (label, sizes) in &rows { tr {
            (html_parts::name(label))
            td.wide { div.stack aria-hidden="true" {
                @for ((class, ..), &mib) in PARTS.iter().zip(sizes) {
                    @if mib > 0 {
                        i class=(class) style={ "width:" (percent(mib, sizes.iter().sum())) } {}
                    }
                }
            } }
            @for mib in sizes { td.figure { (mib) } }
        } } }
    };
    (!rows.is_empty()).then(|| {
        html! {
            p.key {
                @for (class, name, meaning) in PARTS {
                    span { i class={ "swatch " (class) } {} b { (name) } " " (meaning) }
                }
            }
            (frame(rows.len(), table))
        }
    })
}

/// A bar for each case with its minimum, cap to ask for and peak, all on one scale. `None` if no
/// case has both a minimum and a peak.
pub fn minimum_against_peak(entries: &[&LabelledRow]) -> Option<Markup> {
    let rows = entries.iter().filter_map(|LabelledRow { row, label, .. }| {
        Some((label, row.minimum_mib?, row.peak_mib?, row.recommended_mib))
    });
    let rows = rows.collect_vec();
    let widest = rows
        .iter()
        .map(|&(_, minimum, peak, ask)| minimum.max(peak).max(ask.unwrap_or(0)))
        .max()?;
    let table = html! {
        thead { tr {
            th scope="col" { "Case" } th.wide scope="col" { "From 0 to " (widest) " MiB" }
            @for name in ["Minimum", "Ask for", "Peak"] { th.figure scope="col" { (name) } }
        } }
        tbody { @for &(label, minimum, peak, ask) in &rows { tr {
            (html_parts::name(label))
            td.wide { div.gauge aria-hidden="true" {
                i.peak style={ "width:" (percent(peak, widest)) } {}
                i.minimum style={ "width:" (percent(minimum, widest)) } {}
                @if let Some(ask) = ask { i.ask style={ "left:" (percent(ask, widest)) } {} }
            } }
            td.figure { (minimum) } td.figure { (or_empty(ask)) } td.figure { (peak) }
        } } }
    };
    Some(html! {
        p.key {
            span { i.swatch.minimum {} b { "Minimum" } " what it cannot do without" }
            span { i.swatch.peak {} b { "Peak" } " what it takes if it may" }
            span { i.swatch.ask {} b { "Ask for" } }
        }
        (frame(rows.len(), table))
    })
}
