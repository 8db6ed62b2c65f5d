//! Measures one case: runs its controls, then the trials that the search asks for.

mod answer;
mod batch;
mod progress;
mod recorder;
mod subject;
mod summary;
mod warnings;

pub use batch::measure_all;
pub use subject::{check, prepare};

use crate::cap::{self, CapMethod, Method};
use crate::exit::Status;
use crate::gpu::Card;
use crate::scenario::Options;
use crate::search::{Answer, Next, Search, Settings, Start};
use crate::size::Mib;
use crate::trial::{self, Evidence, Outcome, Usage};
use anyhow::{Result, bail};
use recorder::{Purpose, Recorded, Recorder};
use std::time::Duration;

const CONTROL_TIMEOUT: Duration = Duration::from_secs(3600);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT_IN_CONTROLS: u32 = 10;

pub struct Measurement<'a> {
    /// `None` for host memory.
    pub card: Option<&'a Card>,
    /// Never empty, and each has one usage, on `card`.
    pub controls: Vec<Evidence>,
    pub found: Finding,
    pub verification: Option<Verification>,
    /// What the controls ran under, for a sentence.
    pub control_terms: String,
}

/// What ballast found under `--verify`.
#[derive(Clone, Copy)]
pub enum Verification {
    Minimum(Mib),
    /// Even with the most that could be left free.
    FailsAt(Mib),
}

/// One method's finished search.
pub struct Finding {
    pub answer: Answer,
    pub search: Search,
    pub settings: Settings,
    /// One of the passes at the minimum.
    pub at_minimum: Evidence,
    /// Failures with no refusal that did not repeat.
    pub flukes: u32,
    /// Caps that count as too small because they timed out.
    pub timeouts: u32,
    /// Of the controls that were run to explain a failure.
    pub fresh_control_peaks: Vec<Mib>,
}

impl Measurement<'_> {
    /// The control with the highest peak.
    pub fn control(&self) -> &Evidence {
        highest(&self.controls)
    }

    pub fn usage(&self) -> &Usage {
        &self.control().usages[0]
    }
}

fn highest(controls: &[Evidence]) -> &Evidence {
    controls.iter().max_by_key(|control| control.usages[0].peak).unwrap_or(&controls[0])
}

struct Measurer<'a, 'b> {
    pub recorder: &'b mut Recorder<'a>,
    pub options: &'b Options,
}

impl<'a> Measurer<'a, '_> {
    pub fn measure(&mut self) -> Result<Measurement<'a>> {
        let Options { method, step, repeats, margin, max, verify, .. } = *self.options;
        let mut capper = method.on(self.recorder.subject.machine.cards.first())?;
        let first = self.control(&mut *capper)?;
        let card = self.recorder.card;
        // Refuse now, not after the whole search.
        if verify {
            if first.counts.managed_requests > 0 {
                bail!(cap::managed_memory_refusal());
            }
            card.map(cap::ensure_idle).transpose()?;
        }
        let limit = |capper: &dyn CapMethod| capper.reach(card).min(max.unwrap_or(Mib::MAX));
        let settings = Settings { step, repeats, margin, limit: limit(&*capper) };
        let searching = Search::new(settings, Start::Peak(first.usages[0].peak)).trials_left();
        let mut controls = vec![first];
        for done in 1..repeats {
            self.recorder.progress.expect("measuring with no cap".into(), repeats - done + searching);
            controls.push(self.control(&mut *capper)?);
        }

        let control = highest(&controls);
        let start = Start::Peak(control.usages[0].peak);
        let found = self.search(&mut *capper, settings, start, control)?.map_err(|tail| {
            Status::DoesNotFit.because(format!(
                "the workload passes as a control, but fails at {} MiB, the highest cap that {} can \
                 offer. {tail}",
                settings.limit,
                method.name(),
            ))
        })?;
        let mut verification = None;
        if verify {
            let mut capper = Method::Ballast.on(card)?;
            let settings = Settings { step, repeats: 1, margin: 0, limit: limit(&*capper) };
            verification = Some(
                match self.search(&mut *capper, settings, Start::Guess(found.answer.minimum), control)? {
                    Ok(finding) => Verification::Minimum(finding.answer.minimum),
                    Err(_) => Verification::FailsAt(settings.limit),
                },
            );
        }
        Ok(Measurement { card, controls, found, verification, control_terms: self.control_terms() })
    }

    fn control_terms(&self) -> String {
        self.options.max.map_or("with no cap".into(), |max| format!("under --max {max}MiB"))
    }

    /// A control must pass and make a context on one GPU, or there is nothing to search for.
    fn control(&mut self, capper: &mut dyn CapMethod) -> Result<Evidence> {
        let timeout = self.options.timeout.unwrap_or(CONTROL_TIMEOUT);
        let recorded = self.recorder.run(capper, Purpose::Control { max: self.options.max }, timeout)?;
        let Recorded { evidence, outcome, .. } = &recorded;
        let (ended, tail) = (evidence.how_it_ended(), recorded.log_tail());
        let terms = self.control_terms();
        let space = match (self.options.max, capper.method()) {
            (Some(_), _) => &terms,
            (None, Method::Heap) => "the host memory that is available",
            (None, _) => "this card, or what others leave of it",
        };
        bail!(match outcome {
            Outcome::Pass => return Ok(recorded.evidence),
            Outcome::Degraded if evidence.counts.refusals() == 0 => trial::no_gpu_use(capper.method()),
            Outcome::Degraded => Status::DoesNotFit.because(format!(
                "the workload does not fit {space}: it was refused memory and did nothing on the GPU \
                 after that, so it may have fallen back to the CPU. {tail}"
            )),
            Outcome::TooSmall => Status::DoesNotFit.because(format!(
                "the workload does not fit {space}: it ran out of memory, and {ended}. {tail}"
            )),
            _ => Status::WorkloadFailed.because(format!("the workload fails {terms}: it {ended}. {tail}")),
        })
    }

    /// If no cap passes, the inner error is the end of the last trial's output.
    fn search(
        &mut self,
        capper: &mut dyn CapMethod,
        settings: Settings,
        start: Start,
        control: &Evidence,
    ) -> Result<Result<Finding, String>> {
        let timeout =
            self.options.timeout.unwrap_or((control.wall * TIMEOUT_IN_CONTROLS).max(SHORTEST_TIMEOUT));
        let mut search = Search::new(settings, start);
        let mut passes = std::collections::BTreeMap::new();
        let mut last_failure = None;
        let mut fresh_control_peaks = Vec::new();
        let (mut flukes, mut timeouts) = (0, 0);
        loop {
            let cap = match search.next() {
                Next::Try(cap) => cap,
                Next::Found(answer) => {
                    let at_minimum = passes.remove(&answer.minimum).expect("the minimum has passed");
                    return Ok(Ok(Finding {
                        answer,
                        search,
                        settings,
                        at_minimum,
                        flukes,
                        timeouts,
                        fresh_control_peaks,
                    }));
                }
                Next::NothingPasses => {
                    return Ok(Err(last_failure.as_ref().map(Recorded::log_tail).unwrap_or_default()));
                }
            };
            self.recorder.progress.show_bracket(&search, cap);
            let purpose = |has_failed_here| Purpose::Probe { cap, control: control.counts, has_failed_here };
            let mut recorded = self.recorder.run(capper, purpose(false), timeout)?;
            if matches!(recorded.outcome, Outcome::Error | Outcome::Timeout) {
                // Nothing ties this failure to the cap, unless it repeats while a control still passes.
                fresh_control_peaks.push(self.control(capper)?.usages[0].peak);
                recorded = self.recorder.run(capper, purpose(true), timeout)?;
                flukes += u32::from(recorded.outcome == Outcome::Pass);
                timeouts += u32::from(recorded.outcome == Outcome::Timeout);
            }
            search.observe(cap, recorded.outcome == Outcome::Pass);
            if recorded.outcome == Outcome::Pass {
                passes.insert(cap, recorded.evidence);
            } else {
                last_failure = Some(recorded);
            }
        }
    }
}
