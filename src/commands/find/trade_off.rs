//! The workload's own figures against the cap, as a small table.

use crate::io::console;
use crate::io::words::figure;
use crate::session::measure::{Measurement, SpeedRow};
use itertools::Itertools;

/// The table, with each figure also as a multiple of the control's. `None` without `--measure`.
pub fn table(Measurement { speed, answer, .. }: &Measurement) -> Option<String> {
    let control = &speed.trade_off.last()?.figures;
    let row = |SpeedRow { cap, figures, flaw }: &SpeedRow| {
        let remark = match (cap, flaw) {
            (_, Some(flaw)) => format!("no pass: it {flaw}"),
            (Some(cap), _) if *cap == answer.recommended => "the cap to ask for".into(),
            (Some(cap), _) if *cap == answer.minimum => "the minimum".into(),
            _ => String::new(),
        };
        let cells = control.iter().flat_map(|(name, usual)| {
            let value = figures.get(name).copied();
            let times =
                value.map(|value| value / usual).filter(|it| cap.is_some() && it.is_finite());
            [value.map(figure), times.map(|times| format!("{times:.2}x"))]
        });
        let cap = cap.map_or("control".into(), |cap| cap.to_string());
        [cap].into_iter().chain(cells.map(Option::unwrap_or_default)).chain([remark]).collect_vec()
    };
    let names = control.keys().flat_map(|name| [name, ""]);
    let header = ["Cap MiB"].into_iter().chain(names).chain([""]).collect_vec();
    Some(console::table(header, 0..1 + 2 * control.len(), speed.trade_off.iter().map(row)))
}
