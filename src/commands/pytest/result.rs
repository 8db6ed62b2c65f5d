//! What became of one test or shared fixture.

use crate::io::size::Mib;
use crate::recording::owners::Owner;
use serde::{Deserialize, Serialize};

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
    /// Whether it is so far under its baseline that it could grow back unnoticed.
    pub has_shrunk: bool,
    pub owners: Vec<Owner>,
    /// Who asked for memory that it went without.
    pub refusals: Vec<Owner>,
    /// Why the test must fail, for people.
    pub failure: Option<String>,
}
