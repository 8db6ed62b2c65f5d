//! Matches the cases of two results folders, and explains how they differ. Nothing here needs a GPU.

mod change;
mod circumstances;

use crate::io::console::printable;
use crate::io::exit::Failure;
use crate::io::table::Grid;
use crate::io::words::{counted, natural_order, or_empty, some_of};
use crate::results::Summary;
use change::{Change, Verdict};
use itertools::{EitherOrBoth, Itertools};
use std::collections::BTreeMap;

pub struct Comparison {
    pub changes: Vec<Change>,
}

impl Comparison {
    pub fn new(before: &[Summary], after: &[Summary]) -> Result<Self, Failure> {
        // Such as one program with two settings, under two names.
        if let ([before], [after]) = (before, after)
            && before.case != after.case
        {
            let case = format!("{} → {}", before.case, after.case);
            return Ok(Self { changes: vec![Change::of(case, Some(before), Some(after))] });
        }
        let mut by_case = BTreeMap::<_, [Vec<&Summary>; 2]>::new();
        for (side, rows) in [before, after].into_iter().enumerate() {
            rows.iter().for_each(|row| {
                by_case.entry((natural_order(&row.case), &row.case)).or_default()[side].push(row)
            });
        }
        if by_case.values().all(|sides| sides.iter().any(Vec::is_empty)) {
            let names = |rows: &[Summary]| some_of(&rows.iter().map(|row| row.case.as_str()).collect_vec());
            let message = format!(
                "the two have no case in common: A has [{}], and B has [{}]",
                names(before),
                names(after)
            );
            return Err(Failure::BadInput(printable(&message)));
        }
        let mut changes = Vec::new();
        for ((_, case), sides) in by_case {
            // Machines number their GPUs differently, so those of one case are matched in order.
            let [before, after] =
                sides.map(|rows| rows.into_iter().sorted_by_key(|row| row.gpu_index).collect_vec());
            let has_several = before.len().max(after.len()) > 1;
            for (number, pair) in (1..).zip(before.into_iter().zip_longest(after)) {
                let case =
                    if has_several { format!("{case} (GPU {number} of its own)") } else { case.clone() };
                let (before, after) = EitherOrBoth::left_and_right(pair);
                changes.push(Change::of(case, before, after));
            }
        }
        Ok(Self { changes })
    }

    pub fn text(&self) -> String {
        let signed = |change: Option<i64>| {
            or_empty(change.map(|mib| if mib == 0 { "0".into() } else { format!("{mib:+}") }))
        };
        let row = |change: &Change| {
            [
                change.case.clone(),
                or_empty(change.a_minimum_mib),
                or_empty(change.b_minimum_mib),
                signed(change.minimum_change_mib),
                signed(
                    change.safe_change_mib.filter(|_| change.safe_change_mib != change.minimum_change_mib),
                ),
                signed(change.peak_change_mib),
                signed(change.context_change_mib),
                signed(change.implicit_change_mib),
                signed(change.allocations_change_mib),
                change.words(),
            ]
        };
        let header = [
            "Case",
            "Minimum A",
            "Minimum B",
            "Change",
            "Safe cap",
            "Peak",
            "Context",
            "Implicit",
            "Allocations",
            "Verdict",
        ];
        let mut paragraphs = vec![Grid::new(header, 1..9, self.changes.iter().map(row)).text()];
        paragraphs.push(
            "Context, implicit and the program's own allocations are the parts of the peak's change.".into(),
        );

        let matched = self
            .changes
            .iter()
            .filter(|it| !matches!(it.verdict, Verdict::OnlyInA | Verdict::OnlyInB))
            .collect_vec();
        let differences = || {
            matched.iter().flat_map(|change| change.differences.iter().map(|it| (it, change.case.as_str())))
        };
        let cases_of = differences().into_group_map();
        let line = |difference: &String| match &cases_of[difference] {
            cases if cases.len() == matched.len() => printable(&format!("- {difference}")),
            cases => printable(&format!("- {difference} (for {})", some_of(cases))),
        };
        let lines = differences().map(|(difference, _)| difference).unique().map(line).join("\n");
        paragraphs.push(match cases_of.len() {
            0 => "The GPU, driver, settings and loaded libraries are the same, as far as the results record \
                them."
                .into(),
            count => format!("{} in how they ran:\n{lines}", counted(count as u64, "difference")),
        });
        paragraphs.join("\n\n")
    }
}
