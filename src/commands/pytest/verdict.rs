//! Holds one test's or shared fixture's figure to its budget and its baseline.

use super::baseline::Entry;
use super::observer::Measurement;
use crate::io::size::Mib;
use crate::recording::owners::{Owner, Owners};
use crate::scenario::Tolerance;
use serde::{Deserialize, Serialize};

/// How far a test may grow over its baseline, unless the user says.
pub const USUAL_TOLERANCE: Tolerance = Tolerance::Size(16);

/// How the name of a shared fixture ends. It stands among the tests, and no test's id ends so.
pub const FIXTURE_SUFFIX: &str = " (fixture)";

pub fn is_a_fixture(name: &str) -> bool {
    name.ends_with(FIXTURE_SUFFIX)
}

/// What became of one test or shared fixture. Under xdist it travels from a worker's helper to the
/// controller's.
#[derive(Serialize, Deserialize)]
pub struct TestResult {
    pub test: String,
    pub mib: Mib,
    pub uses_gpu: bool,
    pub baseline_mib: Option<Mib>,
    pub budget_mib: Option<Mib>,
    pub owners: Vec<Owner>,
    /// Who asked for memory that it went without.
    pub refusals: Vec<Owner>,
    /// Why the test must fail, for people.
    pub failure: Option<String>,
}

/// What one test is held to.
pub struct Limits<'a> {
    pub budget: Option<Mib>,
    pub entry: Option<&'a Entry>,
    /// Whether there is a baseline or a budget at all.
    pub is_gated: bool,
    /// How far it may grow over `entry`. `None` in an update, where it may by any amount.
    pub tolerance: Option<Tolerance>,
}

impl Limits<'_> {
    pub fn judge(&self, test: String, measurement: Measurement) -> TestResult {
        let subject = match test.strip_suffix(FIXTURE_SUFFIX) {
            Some(name) => format!("the shared fixture {name}"),
            None => "this test".into(),
        };
        let failure = (self.new_refusal(&subject, &measurement))
            .or(self.against_baseline(&subject, &measurement))
            .or(self.against_budget(&measurement));
        let Measurement { mib, uses_gpu, owners, refused } = measurement;
        let (baseline_mib, budget_mib) = (self.entry.map(|entry| entry.mib.into()), self.budget);
        TestResult {
            test,
            mib,
            uses_gpu,
            baseline_mib,
            budget_mib,
            owners: owners.at_peak,
            refusals: refused.at_peak,
            failure,
        }
    }

    /// The complaint about a gated test that went without memory, unless the baseline records that.
    /// Its figure is then that of a smaller job.
    fn new_refusal(&self, subject: &str, measurement: &Measurement) -> Option<String> {
        let new = growth(&measurement.refused, self.entry.map_or(&[], |entry| &entry.refusals));
        (self.is_gated && self.tolerance.is_some() && !new.is_empty()).then(|| {
            format!(
                "{} ran out of GPU memory, and may have done less than it should. It went \
                 without:{new}\nIf that is meant, record it with --vram-baseline and --vram-update.",
                opening(subject)
            )
        })
    }

    fn against_baseline(
        &self,
        subject: &str,
        Measurement { mib, uses_gpu, owners, .. }: &Measurement,
    ) -> Option<String> {
        let (entry, was) = self.entry.map(|entry| (entry, Mib::from(entry.mib)))?;
        let tolerance = self.tolerance?.over(was);
        let complaint = if *mib > was + tolerance {
            format!(
                "GPU memory grew by {} MiB: {subject} adds {mib} MiB, and its limit is {} (the \
                 baseline's {was} plus {tolerance}).{}{}",
                mib - was,
                was + tolerance,
                self.budget.filter(|budget| mib > budget).map_or(String::new(), |budget| format!(
                    " It is over its budget of {budget} MiB too."
                )),
                growth(owners, &entry.owners),
            )
        } else if !uses_gpu && was > tolerance {
            format!(
                "{} no longer uses the GPU, where its baseline has {was} MiB.",
                opening(subject)
            )
        } else {
            return None;
        };
        Some(format!("{complaint}\nIf that is meant, run pytest with --vram-update."))
    }

    fn against_budget(&self, Measurement { mib, owners, .. }: &Measurement) -> Option<String> {
        let budget = self.budget.filter(|budget| mib > budget)?;
        Some(format!(
            "GPU memory is {} MiB over budget: this test adds {mib} MiB, and may add {budget}.{}",
            mib - budget,
            growth(owners, &[]),
        ))
    }
}

/// A line for each of `owners` that has grown since `before`.
fn growth(owners: &Owners, before: &[Owner]) -> String {
    let grown = owners.grown_at_peak(before);
    grown.iter().map(|owner| format!("\n  {}", owner.words('+'))).collect()
}

/// `subject`, at the start of a sentence.
fn opening(subject: &str) -> String {
    subject.replacen('t', "T", 1)
}
