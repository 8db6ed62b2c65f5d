//! Shows the rows of `run --together` as a table: each program's share, and the total.

use crate::cards;
use crate::render::table::{Section, Table, cells};
use crate::results::{TogetherRow, TogetherVerdict};
use itertools::Itertools;

/// The verdict on `rows`, which are all those of one run, in a sentence with no full stop.
pub fn sentence(rows: &[TogetherRow]) -> String {
    let TogetherRow { verdict, cap_mib, like, .. } = &rows[0];
    let size = if like.is_empty() {
        format!("{cap_mib} MiB")
    } else {
        format!("the {cap_mib} MiB of {}", cards::label_of(like))
    };
    let verb = match verdict {
        TogetherVerdict::Fits => "fit",
        TogetherVerdict::DoesNotFit => "do not fit",
        TogetherVerdict::TooSlow => "miss what is required when they run",
        TogetherVerdict::NotMeasured => "could not be measured",
    };
    format!("These programs {verb} together within {size}")
}

/// The table of their shares.
pub fn shares(rows: &[TogetherRow]) -> Section {
    let &TogetherRow { total_mib, peak_mib, cap_mib, ref gpu_name, .. } = &rows[0];
    let percent = |mib: u64| format!("{:.0}%", 100.0 * mib as f64 / cap_mib as f64);
    let has_copies = rows.iter().any(|row| row.copy > 1);
    let each = rows.iter().map(|row| {
        let copy = has_copies.then_some(u64::from(row.copy));
        cells![&*row.case, copy, row.share_mib, percent(row.share_mib)]
    });
    let total = cells!["Total", "", total_mib, percent(total_mib)];
    let fits = matches!(rows[0].verdict, TogetherVerdict::Fits | TogetherVerdict::TooSlow);
    let mut notes = vec![match fits {
        true => format!(
            "That leaves {} MiB. A share is a program's own peak; at one moment they held {peak_mib} \
             MiB. Measured on {gpu_name}.",
            cap_mib.saturating_sub(total_mib)
        ),
        false => format!(
            "A share is the most that a program got, and it may need more. Measured on {gpu_name}."
        ),
    }];
    let codes = rows.iter().filter(|_| fits).flat_map(|row| &row.warnings.0).unique();
    notes.extend(codes.map(|code| format!("Warning for each: {}.", code.meaning())));
    Section {
        title: sentence(rows),
        table: Table::new(
            ["Program", "Copy", "Share MiB", "Of the cap"],
            1..4,
            each.chain([total]),
        ),
        list: Vec::new(),
        command: None,
        notes,
    }
}
