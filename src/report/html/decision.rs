//! The top of a page for several cases: which card to take, and how full it will be.

use super::bars::percent;
use crate::cards::Target;
use crate::io::console::printable;
use crate::io::size::Mib;
use crate::plan::{CapacityPlan, CardPart, Mix, PlanVerdict};
use itertools::Itertools;
use maud::{Markup, html};
use std::cmp::Reverse;

/// The bar has this many colours. Any further cases share the last.
const COLOURS: usize = 6;

/// The decision as tiles, and then the fullest card as one stacked bar.
pub fn decision(plan: &CapacityPlan, target: &Target, mix: &Mix) -> Markup {
    let certainty = plan.certainty(target, mix);
    let cost = mix.cost(target).map(|cost| format!("{cost:.2}"));
    let doubt = if mix.verdict == PlanVerdict::Fits { "" } else { "Too close to call. " };
    html! {
        dl.tiles.decision {
            div { dt { "Card" } dd.figure { (printable(&target.label())) } dd { (target.usable_words()) " MiB usable" } }
            div { dt { "How many" } dd.figure { (mix.cards) } dd { "counted by memory, not speed" } }
            div {
                dt { "Cost" }
                @if let Some(cost) = cost { dd.figure { (cost) } dd { "in the unit of your prices" } }
                @else { dd.figure { "–" } dd { "no price was given" } }
            }
            div {
                dt { "How sure" }
                dd.figure { (certainty.word) }
                dd { (doubt) (printable(&certainty.grounds)) }
            }
        }
        (bar(target, mix))
    }
}

/// Draws the fullest card of `mix` as one bar, with a part for each case.
fn bar(target: &Target, mix: &Mix) -> Markup {
    let mut parts =
        mix.fullest.iter().cloned().sorted_by_key(|part| Reverse(part.mib)).collect_vec();
    if parts.len() > COLOURS {
        let rest = parts.split_off(COLOURS - 1);
        let mib = rest.iter().map(|part| part.mib).sum();
        parts.push(CardPart { label: format!("{} others", rest.len()), mib });
    }
    let used: Mib = parts.iter().map(|part| part.mib).sum();
    let which = if mix.cards > 1 { "The fullest card" } else { "The card" };
    html! {
        figure.card-bar {
            figcaption { (which) ": " (used) " of " (target.usable) " MiB" }
            div.filled aria-hidden="true" { @for (at, part) in parts.iter().enumerate() {
                i class={ "part" (at) } style={ "width:" (percent(part.mib, target.usable)) } {}
            } }
            p.key {
                @for (at, CardPart { label, mib }) in parts.iter().enumerate() {
                    span { i class={ "swatch part" (at) } {} b { (printable(label)) } " " (mib) }
                }
                span { i.swatch.spare {} b { "Free" } " " (target.usable.saturating_sub(used)) }
            }
        }
    }
}
