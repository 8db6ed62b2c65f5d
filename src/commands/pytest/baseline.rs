//! The tests' baseline: TOML, with a table for each test or shared fixture, and model of GPU.

use super::result::{TestResult, is_a_fixture};
use crate::io::baseline_file::{self, BaselineFile, Kind};
use crate::io::exit::Failure;
use crate::recording::owners::{self, Owner};
use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;

const KIND: Kind = Kind { command: "pytest", update_flag: "--vram-update", section: "test" };

pub struct TestBaseline(BaselineFile<TestEntries>);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct TestEntries {
    #[serde(rename = "format")]
    _format: i64,
    /// The entries by test, and then by GPU.
    #[serde(default)]
    test: BTreeMap<String, BTreeMap<String, TestEntry>>,
}

/// What one test added on one model of GPU.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestEntry {
    pub mib: u32,
    /// Who asked for memory that it went without.
    #[serde(default)]
    pub refusals: Vec<Owner>,
    #[serde(default)]
    pub owners: Vec<Owner>,
}

impl TestBaseline {
    /// Reads the baseline. For an update the file may be missing or empty, but must be writable.
    pub fn open(path: &Path, is_for_update: bool) -> Result<Self, Failure> {
        BaselineFile::open(&KIND, path, is_for_update).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn entry(&self, test: &str, gpu: &str) -> Option<&TestEntry> {
        self.0.contents.test.get(test)?.get(gpu)
    }

    /// Whether it has an entry on `gpu` for any test, and not only for fixtures.
    pub fn has_tests(&self, gpu: &str) -> bool {
        self.0
            .contents
            .test
            .iter()
            .any(|(name, gpus)| !is_a_fixture(name) && gpus.contains_key(gpu))
    }

    /// Fails if all its entries are for other models than `gpu`: every test would pass as new.
    pub fn ensure_it_covers(&self, gpu: &str) -> Result<()> {
        let gpus = self.0.contents.test.values().flat_map(BTreeMap::keys).unique().collect_vec();
        anyhow::ensure!(
            gpus.is_empty() || gpus.iter().any(|known| *known == gpu),
            "the baseline {} has figures only for {}, which do not apply to {gpu}. Add this GPU's \
             with --vram-update",
            self.path().display(),
            gpus.iter().join(" and "),
        );
        Ok(())
    }

    /// Fails if `test` has no entry, but its id has one with more or fewer folders in front. pytest's
    /// root folder has then probably changed, and every test would pass as new.
    pub fn ensure_it_has_not_moved(&self, test: &str, gpu: &str) -> Result<()> {
        let is_under =
            |long: &str, short: &str| long.strip_suffix(short).is_some_and(|it| it.ends_with('/'));
        let is_alike = |id: &&String| is_under(id, test) || is_under(test, id);
        let ids = self.0.contents.test.keys().take_while(|_| self.entry(test, gpu).is_none());
        if let Some(id) = ids.filter(is_alike).find(|id| self.entry(id, gpu).is_some()) {
            anyhow::bail!(
                "the baseline has it as {id:?}, so pytest's root folder may have changed. Set that \
                 with --rootdir or, if the test is another or has moved, run --vram-update"
            );
        }
        Ok(())
    }

    /// Writes the figures of `results`, and drops the entries of those that no longer use `gpu`. All
    /// other entries and the comments are kept.
    pub fn update(&self, results: &[&TestResult], gpu: &str) -> Result<()> {
        self.0.update(|current, document| {
            for TestResult { test, mib, uses_gpu, owners, refusals, .. } in results {
                if *uses_gpu {
                    let mib = i64::try_from(*mib)?.into();
                    let fields = [
                        ("mib", Some(mib)),
                        ("refusals", owners::as_toml(refusals)),
                        ("owners", owners::as_toml(owners)),
                    ];
                    baseline_file::write(document, &[KIND.section, test, gpu], &fields)?;
                } else if current.test.get(test).is_some_and(|gpus| gpus.contains_key(gpu)) {
                    baseline_file::table_at(document, &[KIND.section, test])?.remove(gpu);
                }
            }
            Ok(())
        })
    }
}
