//! Answers the plugin's requests, until pytest has gone.

use super::baseline::TestBaseline;
use super::gate::Gate;
use super::observer::{Observer, TestFigure};
use super::result::{FIXTURE_SUFFIX, TestResult, is_a_fixture};
use super::summary;
use crate::io::{exit, size};
use crate::ledger::PATH_VARIABLE;
use crate::scenario::Tolerance;
use crate::system::gpu::Machine;
use crate::system::procfs;
use crate::trial::PreloadedLibrary;
use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::io::{self, Write};
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How often the events are read, and NVML is asked, between two requests.
const POLL: Duration = Duration::from_millis(25);

/// What the plugin asks for. The reply is an object, which has only an `error` if that failed.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
enum PluginRequest {
    /// Take the options, and read the baseline.
    Open {
        baseline: Option<PathBuf>,
        update: bool,
        tolerance: Option<String>,
        folder: String,
    },
    /// Wait for the driver to start, and say whether there is a GPU.
    StartDriver,
    /// The same, and also whether the library is in pytest and the baseline applies.
    Ready,
    Begin,
    /// A fixture that other tests share is about to be made.
    BeginFixture,
    /// Judge that fixture. `has_a_budget` says that the test it was made for has one.
    EndFixture {
        fixture: String,
        has_a_budget: bool,
    },
    /// Judge the test. `budget` is its marker's text.
    End {
        test: String,
        budget: Option<String>,
    },
    /// Sum up, and write the baseline if that was asked for. `others` failed or were skipped.
    /// The reply says whether the run must fail, even if it `is_green` so far.
    Finish {
        passed: Vec<TestResult>,
        others: Vec<TestResult>,
        is_green: bool,
    },
}

/// All that the helper keeps between two requests.
struct Helper {
    observer: Observer,
    /// The driver takes a second to start, so it does that while pytest collects its tests.
    starting_driver: Option<JoinHandle<Result<Machine>>>,
    /// The models of the visible GPUs.
    gpu: String,
    baseline: Option<TestBaseline>,
    is_an_update: bool,
    /// The value of `--vram-tolerance`.
    tolerance: Option<Tolerance>,
    /// The largest measurement of each test. A rerun may find in a cache what its first try loaded.
    largest: HashMap<String, TestFigure>,
}

/// Runs the helper of the process that started this one.
pub fn serve() -> Result<()> {
    let root = parent_id();
    detach()?;
    let (library, observer) = (PreloadedLibrary::new()?, Observer::new(root)?);
    reply(&json!({
        "has_begun": procfs::maps(root, "minvram-ledger"),
        "preload": library.ld_preload(std::env::var_os("LD_PRELOAD")).to_string_lossy(),
        "ledger": { PATH_VARIABLE: observer.ledger_path() },
    }))?;
    let mut helper = Helper {
        observer,
        starting_driver: Some(thread::spawn(|| Machine::open(None))),
        gpu: String::new(),
        baseline: None,
        is_an_update: false,
        tolerance: None,
        largest: HashMap::new(),
    };
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.send(line)));
    loop {
        match requests.recv_timeout(POLL) {
            Ok(line) => {
                let answer = helper.answer(&line?);
                let in_words =
                    |error| json!({ "error": exit::failure(error).reason().to_string() });
                reply(&answer.unwrap_or_else(in_words))?;
            }
            Err(RecvTimeoutError::Timeout) => helper.observer.poll(),
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

/// Goes on in a process that is not pytest's child, and not in its session. A test may wait for all
/// its children, or kill them; and Ctrl-C is pytest's to handle, with this one's help.
fn detach() -> io::Result<()> {
    unsafe extern "C" {
        fn fork() -> i32;
    }
    // SAFETY: no other thread has been started, so the copy has no lock that it cannot release.
    match unsafe { fork() } {
        0 => Ok(rustix::process::setsid().map(drop)?),
        1.. => std::process::exit(0),
        _ => Err(io::Error::last_os_error()),
    }
}

fn reply(value: &Value) -> io::Result<()> {
    writeln!(io::stdout(), "{value}")
}

impl Helper {
    fn answer(&mut self, request: &str) -> Result<Value> {
        let mut result = None;
        match serde_json::from_str(request)? {
            PluginRequest::Open { baseline, update, tolerance, folder } => {
                if let Some(text) = tolerance {
                    self.tolerance = Some(
                        Tolerance::parse(&text)
                            .map_err(|cause| anyhow!("--vram-tolerance {text:?}: {cause}"))?,
                    );
                }
                self.baseline =
                    baseline.map(|path| TestBaseline::open(&path, update)).transpose()?;
                (self.is_an_update, self.observer.folder) = (update, folder);
            }
            PluginRequest::StartDriver => self.wait_for_driver()?,
            PluginRequest::Ready => self.get_ready()?,
            PluginRequest::Begin => self.observer.begin_test(),
            PluginRequest::BeginFixture => self.observer.begin_stretch(),
            PluginRequest::EndFixture { fixture, has_a_budget } => {
                let name = fixture + FIXTURE_SUFFIX;
                // A problem stays with the test, which fails for it.
                result = self.judge(name, None, has_a_budget).ok();
            }
            PluginRequest::End { test, budget } => {
                let has_a_budget = budget.is_some();
                return Ok(json!(self.judge(test, budget, has_a_budget)?));
            }
            PluginRequest::Finish { passed, others, is_green } => {
                return self.finish(passed, others, is_green);
            }
        }
        let (requests, tensors) =
            (self.observer.has_seen_requests(), self.observer.has_seen_tensors);
        Ok(json!({ "has_seen_requests": requests, "has_seen_tensors": tensors, "result": result }))
    }

    fn wait_for_driver(&mut self) -> Result<()> {
        if let Some(thread) = self.starting_driver.take() {
            let machine = thread.join().map_err(|_| anyhow!("the driver did not start"))??;
            self.gpu = machine.cards.iter().map(|card| &card.name).sorted().dedup().join(" + ");
            self.observer.watch(machine);
        }
        Ok(())
    }

    fn get_ready(&mut self) -> Result<()> {
        self.wait_for_driver()?;
        ensure!(
            procfs::maps(self.observer.family.root, "minvram-preload"),
            "minvram's library is not in this Python, which may be static, setuid or built for musl"
        );
        self.gating_baseline().map_or(Ok(()), |baseline| baseline.ensure_it_covers(&self.gpu))
    }

    /// The baseline, if tests are held to it.
    fn gating_baseline(&self) -> Option<&TestBaseline> {
        self.baseline.as_ref().filter(|_| !self.is_an_update)
    }

    /// Ends the test or fixture that is running, and holds it to its limits.
    fn judge(
        &mut self,
        test: String,
        budget: Option<String>,
        is_under_a_budget: bool,
    ) -> Result<TestResult> {
        let latest = self.observer.end_stretch().map_err(|cause| anyhow!(cause))?;
        // What a try went without counts for more than any figure.
        let weight = |it: &TestFigure| (it.refused.at_peak.len(), it.mib);
        let earlier = self.largest.remove(&test).filter(|it| weight(it) > weight(&latest));
        let measurement = earlier.unwrap_or(latest);
        self.largest.insert(test.clone(), measurement.clone());
        if let Some(baseline) =
            self.gating_baseline().filter(|_| measurement.uses_gpu && !is_a_fixture(&test))
        {
            baseline.ensure_it_has_not_moved(&test, &self.gpu)?;
        }
        let parse = |text: String| {
            size::parse_margin(&text).map_err(|cause| anyhow!("its budget is {text:?}: {cause}"))
        };
        let gate = Gate {
            budget: budget.map(parse).transpose()?,
            entry: self.baseline.as_ref().and_then(|baseline| baseline.entry(&test, &self.gpu)),
            is_on: self.baseline.is_some() || is_under_a_budget,
            tolerance: self.tolerance,
            is_an_update: self.is_an_update,
        };
        Ok(gate.judge(test, measurement))
    }

    fn finish(
        &self,
        mut results: Vec<TestResult>,
        others: Vec<TestResult>,
        is_green: bool,
    ) -> Result<Value> {
        let passes = results.len();
        results.extend(others);
        let passed = Vec::from_iter(&results[..passes]);
        let mut parts = vec![summary::largest(&results, &self.gpu)];
        match &self.baseline {
            Some(baseline) if self.is_an_update => {
                baseline.update(&passed, &self.gpu)?;
                let (written, path) =
                    (summary::users(&results[..passes]), baseline.path().display());
                parts.push(format!("Wrote the figures of {written} to {path}."));
                let left = &results[passes..];
                let left = left.iter().any(|it| it.uses_gpu).then(|| summary::users(left));
                parts.extend(left.map(|tests| format!("Left out {tests} that did not pass.")));
            }
            Some(_) => parts.extend(summary::baseline_notes(&passed)),
            None => {}
        }
        // A fixture's test may be skipped, or pass when it is run again.
        let fixtures = results.iter().filter(|it| is_a_fixture(&it.test));
        let mut failures = fixtures.filter_map(|it| it.failure.clone()).collect_vec();
        // A fixture's entry may still apply when every test has a new name.
        let has_tests =
            self.gating_baseline().is_some_and(|baseline| baseline.has_tests(&self.gpu));
        let mut gated = passed.iter().filter(|it| it.baseline_mib.is_some());
        let has_held_none = !gated.any(|it| !has_tests || !is_a_fixture(&it.test));
        failures.extend(self.gating_baseline().filter(|_| is_green && has_held_none).map(
            |baseline| {
                format!(
                    "FAILED: no entry of {} applied to a test, so none was gated. If they have new \
                 names, run --vram-update. To run only others, add --vram-off.",
                    baseline.path().display()
                )
            },
        ));
        let is_red = !failures.is_empty();
        Ok(json!({ "summary": parts.into_iter().chain(failures).join("\n"), "is_red": is_red }))
    }
}
