//! Has the judge hold one test or shared fixture to its limit, and words any failure.

use super::baseline::TestEntry;
use super::observer::TestFigure;
use super::result::{FIXTURE_SUFFIX, TestResult};
use crate::io::size::Mib;
use crate::io::words::or_empty;
use crate::judge::{Allowance, Breach, Limit};
use crate::recording::owners::{Owner, Owners};
use crate::scenario::Tolerance;

/// What one test is held to.
pub struct Gate<'a> {
    pub budget: Option<Mib>,
    pub entry: Option<&'a TestEntry>,
    /// The value of `--vram-tolerance`.
    pub tolerance: Option<Tolerance>,
    /// Whether there is a baseline or a budget at all.
    pub is_on: bool,
    /// In an update only the budget holds, and all else is recorded.
    pub is_an_update: bool,
}

impl Gate<'_> {
    pub fn judge(&self, test: String, figure: TestFigure) -> TestResult {
        let baseline_mib = self.entry.map(|entry| Mib::from(entry.mib));
        let recorded = baseline_mib.filter(|_| !self.is_an_update);
        let allowance = recorded.map(|mib| Allowance::new(mib, None, self.tolerance));
        let new_losses = growth(&figure.refused, self.entry.map_or(&[], |entry| &entry.refusals));
        let has_a_new_loss = self.is_on && !self.is_an_update && !new_losses.is_empty();
        let limit = Limit::of(self.budget, allowance);
        let breach = Breach::of(figure.mib, figure.uses_gpu, has_a_new_loss, limit);
        TestResult {
            failure: breach.map(|breach| self.words(breach, &test, &figure, &new_losses)),
            test,
            mib: figure.mib,
            uses_gpu: figure.uses_gpu,
            baseline_mib,
            budget_mib: self.budget,
            has_shrunk: allowance.is_some_and(|allowance| allowance.is_loose_for(figure.mib)),
            owners: figure.owners.at_peak,
            refusals: figure.refused.at_peak,
        }
    }

    /// Says why `test` fails, and what to do if that is meant.
    fn words(&self, breach: Breach, test: &str, figure: &TestFigure, new_losses: &str) -> String {
        let TestFigure { mib, owners, .. } = figure;
        let subject = match test.strip_suffix(FIXTURE_SUFFIX) {
            Some(name) => format!("the shared fixture {name}"),
            None => "this test".into(),
        };
        let (opening, remedy) =
            (subject.replacen('t', "T", 1), "If that is meant, run pytest with --vram-update.");
        match breach {
            Breach::WentWithout => format!(
                "{opening} ran out of GPU memory, and may have done less than it should. It went \
                 without:{new_losses}\nIf that is meant, record it with --vram-baseline and \
                 --vram-update."
            ),
            Breach::Grew(allowance @ Allowance { recorded, tolerance }) => {
                let budget = self.budget.filter(|budget| mib > budget);
                format!(
                    "GPU memory grew by {} MiB: {subject} adds {mib} MiB, and its limit is {} (the \
                     baseline's {recorded} plus {tolerance}).{}{}\n{remedy}",
                    mib - recorded,
                    allowance.most(),
                    or_empty(budget.map(|mib| format!(" It is over its budget of {mib} MiB too."))),
                    growth(owners, self.entry.map_or(&[], |entry| &entry.owners)),
                )
            }
            Breach::LeftTheGpu(Allowance { recorded, .. }) => format!(
                "{opening} no longer uses the GPU, where its baseline has {recorded} MiB.\n{remedy}"
            ),
            Breach::OverBudget(budget) => format!(
                "GPU memory is {} MiB over budget: this test adds {mib} MiB, and may add {budget}.{}",
                mib - budget,
                growth(owners, &[]),
            ),
        }
    }
}

/// A line for each of `owners` that has grown since `before`.
fn growth(owners: &Owners, before: &[Owner]) -> String {
    let grown = owners.grown_at_peak(before);
    grown.iter().map(|owner| format!("\n  {}", owner.words('+'))).collect()
}
