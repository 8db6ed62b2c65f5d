//! A chart of the run's memory over time, stacked by owner.

use crate::commands::explain::Explanation;
use crate::commands::explain::over_time::{BANDS, MOST_OWNERS, OverTime};
use crate::ledger::MIB;
use crate::recording::owners::WhichMoment;
use crate::render::chart::{Axis, Plane};
use itertools::Itertools;
use maud::{Markup, html};

pub fn chart(Explanation { over_time, breakdown, .. }: &Explanation) -> Markup {
    let OverTime { owners, tops, seconds, moment_s } = over_time;
    let owners = owners.iter().map(String::as_str).pad_using(MOST_OWNERS, |_| "");
    let names = ["CUDA context", "kernels and stacks"].into_iter().chain(owners);
    let names = names.chain(["other owners", "cached or idle"]).enumerate();
    let under = |tops: &[u64; BANDS], band: usize| band.checked_sub(1).map_or(0, |it| tops[it]);
    let bands = names
        .filter(|&(band, _)| tops.iter().any(|it| it[band] >= under(it, band) + MIB))
        .collect_vec();

    let mib = |bytes: u64| bytes as f64 / MIB as f64;
    let plane = Plane {
        x: Axis::up_to([*seconds]),
        y: Axis::up_to(tops.iter().map(|it| mib(it[BANDS - 1]))),
    };
    let outline = |band: usize| {
        let time = |stretch: usize| seconds * stretch as f64 / tops.len() as f64;
        let (mut corners, mut start) = (vec![(0.0, 0.0)], 0);
        for (length, top) in tops.iter().map(|it| it[band]).dedup_with_count() {
            corners.extend([(time(start), mib(top)), (time(start + length), mib(top))]);
            start += length;
        }
        corners.into_iter().chain([(*seconds, 0.0)])
    };
    let x = plane.x.across(*moment_s);
    let contents = html! {
        // Each band is filled down to the axis, and the lower ones are painted over it.
        @for &(band, name) in bands.iter().rev() { (plane.area(&format!("band-{band}"), name, outline(band))) }
        @if breakdown.basis == WhichMoment::PredictedMinimum {
            (plane.level(breakdown.level as f64, format!("predicted minimum, {} MiB", breakdown.level)))
        }
        line.flag x1=(x) x2=(x) y1="-6" y2="100%" {}
        text.middle x=(x) y="-12" { "explained above" }
    };
    html! {
        p.key { @for (band, name) in &bands { span { i class={ "swatch band-" (band) } {} (name) } } }
        div.over-time { (plane.draw(("seconds", "MiB"), "The run's memory over time, by owner", contents)) }
    }
}
