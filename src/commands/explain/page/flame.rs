//! A flame graph that hangs from the top: each box is as wide as the memory that it asked for.

use crate::commands::explain::paths::{CallPath, Whose};
use crate::ledger::MIB;
use itertools::Itertools;
use maud::{Markup, html};
use std::cmp::Reverse;

/// A box is left out if it is less than this part of the whole, which is about a pixel.
const THINNEST: u64 = 800;

/// Draws `paths`, which are sorted.
pub fn graph(paths: &[CallPath]) -> Markup {
    html! {
        p.key {
            span { i.swatch.user {} "your code" }
            span { i.swatch.package {} "Python packages" }
            span { i.swatch.native {} "native code" }
            span { "Each box is under its caller. Click one to widen it, and beside the graph to go back." }
        }
        div.flame { (boxes(paths, 0, bytes_of(paths) / THINNEST)) }
    }
}

fn bytes_of(paths: &[CallPath]) -> u64 {
    paths.iter().map(|path| path.bytes).sum()
}

/// The boxes from `depth` down, for `paths` that are alike above that.
fn boxes(paths: &[CallPath], depth: usize, least: u64) -> Markup {
    let groups = paths.chunk_by(|left, right| left.calls.get(depth) == right.calls.get(depth));
    let groups =
        groups.filter_map(|group| Some((group[0].calls.get(depth)?, bytes_of(group), group)));
    let groups = groups.filter(|it| it.1 >= least).sorted_by_key(|it| Reverse(it.1));
    let whole = bytes_of(paths) as f64;
    html! {
        div.calls { @for (call, bytes, group) in groups {
            @let mib = format!("{:.1} MiB", bytes as f64 / MIB as f64);
            div style=(format!("width:{:.3}%", 100.0 * bytes as f64 / whole)) {
                p class=(class(call.whose)) tabindex="-1" title={ (call.label) ": " (mib) } {
                    span { (call.label) " " small { (mib) } }
                }
                (boxes(group, depth + 1, least))
            }
        } }
    }
}

fn class(whose: Whose) -> String {
    match whose {
        Whose::Kind(kind) => format!("kind is-{}", kind.words().0),
        Whose::User => "user".into(),
        Whose::Package => "package".into(),
        Whose::Native => "native".into(),
    }
}
