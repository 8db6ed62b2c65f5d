//! The results as JUnit XML.

use super::words::remarks;
use crate::commands::check::CheckResult;
use crate::judge::Verdict;
use anyhow::Result;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::time::Duration;

/// Renders one test suite, with a test for each case.
pub fn text(results: &[CheckResult]) -> Result<String> {
    let mut suite = TestSuite::new("minvram check");
    suite.add_test_cases(results.iter().map(test_case));
    let mut report = Report::new("minvram");
    report.add_test_suite(suite);
    // XML forbids these two as well as the control characters, which the library drops.
    Ok(report.to_string()?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

/// Makes a case's test: a failure if it is over its limit, and an error if it was not checked.
fn test_case(result: &CheckResult) -> TestCase {
    let mut status = match result.verdict {
        Verdict::Over => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::NotMeasured | Verdict::NoLimit => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
        Verdict::Measured | Verdict::Fits => TestCaseStatus::success(),
    };
    // GitLab shows only the element's text, and other readers lead with its message.
    let whole = [result.message.to_string()]
        .into_iter()
        .chain(result.driver_change())
        .chain(remarks(result))
        .join("\n");
    status.set_message(result.message.headline()).set_description(&whole);
    let mut case = TestCase::new(&result.case, status);
    // The class names the metric, method and GPU, since GitLab drops a second test with the same
    // class and name, as from another job.
    let parts = ["minvram", result.metric.name(), result.method.name()];
    case.set_classname(parts.into_iter().chain(result.gpu_name.as_deref()).join("."));
    case.set_time(Duration::from_secs_f64(result.wall_s));
    if result.verdict.is_a_pass() {
        case.set_system_out(whole);
    }
    case
}
