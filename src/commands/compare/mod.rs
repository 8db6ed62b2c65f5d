//! `minvram compare`: explains how the cases of two results folders differ. It needs no GPU.
//!
//! This file matches the cases, and prints the table. `change.rs` holds one case's change against
//! the run-to-run spread. `circumstances.rs` lists what differed in how the two were measured.

mod change;
mod circumstances;

use crate::io::console::{self, printable};
use crate::io::exit::Failure;
use crate::io::words::{counted, natural_order, some_of};
use crate::recording::owners::Owners;
use crate::render::table::{Table, cells};
use crate::results::{History, StoredRun, Summary, estimate_note, read_runs};
use crate::scenario::Metric;
use change::{Change, ChangeVerdict};
use clap::Args;
use itertools::{EitherOrBoth, Itertools};
use std::collections::BTreeMap;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram compare results/h100 results/l4
  minvram compare --json results/before results/after";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A results folder
    #[arg(value_name = "A")]
    before: PathBuf,
    /// Another; each difference is B minus A
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

/// Prints how the results in `after` differ from those in `before`.
pub fn run(Arguments { before, after, json }: Arguments) -> anyhow::Result<()> {
    let legend = format!(
        "A is {}, and B is {}. Changes are B minus A, in MiB.",
        before.display(),
        after.display()
    );
    let (a, b) = (Side::read(before)?, Side::read(after)?);
    let comparison = Comparison::new([&a, &b])?;
    if json {
        return console::say_json(&comparison.changes);
    }
    let estimates = [("A", &a), ("B", &b)]
        .into_iter()
        .filter_map(|(name, side)| Some(format!("In {name}: {}", estimate_note(&side.rows, [])?)));
    console::say([printable(&legend), comparison.text()].into_iter().chain(estimates).join("\n\n"))
}

/// One of the two folders.
struct Side {
    rows: Vec<Summary>,
    /// `None` if its trials cannot be read, which the figures do not need.
    history: Option<History>,
}

impl Side {
    fn read(folder: PathBuf) -> Result<Self, Failure> {
        let run = read_runs(&[folder])?.pop();
        if let Some(StoredRun { path, .. }) =
            run.as_ref().filter(|it| it.fits.len() + it.together.len() > 0)
        {
            let cause = "has no minimum to compare. For both runs side by side, use minvram report";
            return Err(Failure::BadInput(format!("{} {cause}", path.display())));
        }
        let history = run.as_ref().and_then(|run| History::of(run).ok());
        Ok(Self { rows: run.map(|StoredRun { rows, .. }| rows).unwrap_or_default(), history })
    }

    fn owners(&self, row: Option<&Summary>) -> Option<Owners> {
        Some(Owners::read(&self.history.as_ref()?.recording(&row?.case)?, row?.gpu_index?))
    }
}

/// The change of each case from A, the `before` folder, to B.
struct Comparison {
    changes: Vec<Change>,
}

impl Comparison {
    /// Pairs the rows by case. Fails if the two sides have no case in common.
    fn new([a, b]: [&Side; 2]) -> Result<Self, Failure> {
        let change = |case, before, after| {
            let mut change = Change::of(case, before, after);
            if matches!(change.verdict, ChangeVerdict::ExceedsSpread | ChangeVerdict::SpreadUnknown)
                && let Some((before, after)) = a.owners(before).zip(b.owners(after))
            {
                change.grown = after.grown_since(&before, Metric::Minimum);
                change.shrunk = before.grown_since(&after, Metric::Minimum);
            }
            change
        };
        let (before, after) = (&a.rows[..], &b.rows[..]);
        // Two single rows are paired whatever their names: they may be one program's two settings.
        if let ([before], [after]) = (before, after)
            && before.case != after.case
        {
            let case = format!("{} → {}", before.case, after.case);
            return Ok(Self { changes: vec![change(case, Some(before), Some(after))] });
        }
        let mut by_case = BTreeMap::<_, [Vec<&Summary>; 2]>::new();
        for (side, rows) in [before, after].into_iter().enumerate() {
            rows.iter().for_each(|row| {
                by_case.entry((natural_order(&row.case), &row.case)).or_default()[side].push(row)
            });
        }
        if by_case.values().all(|sides| sides.iter().any(Vec::is_empty)) {
            let names =
                |rows: &[Summary]| some_of(&rows.iter().map(|row| &*row.case).collect_vec());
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
                let case = if has_several {
                    format!("{case} (GPU {number} of its own)")
                } else {
                    case.to_string()
                };
                let (before, after) = EitherOrBoth::left_and_right(pair);
                changes.push(change(case, before, after));
            }
        }
        Ok(Self { changes })
    }

    /// The table of changes, followed by what differed in how the cases ran.
    fn text(&self) -> String {
        let signed = |change: Option<i64>| {
            change.map(|mib| if mib == 0 { "0".into() } else { format!("{mib:+}") })
        };
        let row = |change: &Change| {
            cells![
                &*change.case,
                change.a_minimum_mib,
                change.b_minimum_mib,
                signed(change.minimum_change_mib),
                signed(
                    change
                        .safe_change_mib
                        .filter(|_| change.safe_change_mib != change.minimum_change_mib),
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
            "Kernels and stacks",
            "Allocations",
            "Verdict",
        ];
        let mut paragraphs = vec![Table::new(header, 1..9, self.changes.iter().map(row)).text()];
        paragraphs.push(
            "From Change on, each column is a difference. Context, kernels and stacks, and \
             allocations add up\nto the peak's."
                .into(),
        );

        for Change { case, grown, shrunk, .. } in &self.changes {
            let grown = grown.iter().map(|it| format!("\n- grew: {}", it.words('+')));
            let lines = grown
                .chain(shrunk.iter().map(|it| format!("\n- shrank: {}", it.words('-'))))
                .join("");
            paragraphs.extend((!lines.is_empty()).then(|| format!("{}:{lines}", printable(case))));
        }

        let matched = self
            .changes
            .iter()
            .filter(|it| !matches!(it.verdict, ChangeVerdict::OnlyInA | ChangeVerdict::OnlyInB))
            .collect_vec();
        let differences = || {
            matched
                .iter()
                .flat_map(|change| change.differences.iter().map(|it| (it, change.case.as_str())))
        };
        let cases_of = differences().into_group_map();
        let line = |difference: &String| match &cases_of[difference] {
            cases if cases.len() == matched.len() => printable(&format!("- {difference}")),
            cases => printable(&format!("- {difference} (for {})", some_of(cases))),
        };
        let lines = differences().map(|(difference, _)| difference).unique().map(line).join("\n");
        paragraphs.push(match cases_of.len() {
            0 => "The GPU, driver, settings and loaded libraries are the same, as far as the \
                  results record them."
                .into(),
            count => format!("{} in how they ran:\n{lines}", counted(count as u64, "difference")),
        });
        paragraphs.join("\n\n")
    }
}
