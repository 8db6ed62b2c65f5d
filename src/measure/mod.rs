//! Measures one case: runs its first control, then the search, then the check by ballast.

mod answer;
mod batch;
mod controls;
mod findings;
mod insight;
mod progress;
mod recorder;
mod room;
mod rounds;
mod subject;
mod summary;
mod warnings;

pub use batch::measure_all;
pub use subject::{check, prepare};

use crate::cap::{self, CapMethod, Method};
use crate::exit::Status;
use crate::gpu::Card;
use crate::scenario::{Jobs, Options, Strategy};
use crate::search::{Answer, Search, Settings, Start};
use crate::size::Mib;
use crate::trial::{Evidence, Usage};
use anyhow::{Context, Result, bail};
use findings::{Findings, Oddities};
use recorder::{Recorded, Recorder};
use room::Room;
use rounds::Rounds;

pub struct Measurement<'a> {
    /// `None` for host memory.
    pub card: Option<&'a Card>,
    /// Never empty, and each has one usage, on `card`.
    pub controls: Vec<Evidence>,
    /// What the controls ran under, for a sentence.
    pub control_terms: String,
    pub answer: Answer,
    pub search: Search,
    pub settings: Settings,
    /// One of the passes at the minimum.
    pub at_minimum: Evidence,
    pub oddities: Oddities,
    pub verification: Option<Verification>,
}

/// What ballast found under `--verify`.
#[derive(Clone, Copy)]
pub enum Verification {
    Minimum(Mib),
    /// Even with the most that could be left free.
    FailsAt(Mib),
}

impl Measurement<'_> {
    /// The control with the highest peak.
    pub fn control(&self) -> &Evidence {
        controls::highest(&self.controls)
    }

    pub fn usage(&self) -> &Usage {
        &self.control().usages[0]
    }
}

fn measure<'a>(recorder: &mut Recorder<'a>) -> Result<Measurement<'a>> {
    let options = &recorder.subject.case.options;
    let method = options.method;
    let mut capper = method.on(recorder.subject.machine.cards.first())?;
    let may_share = method.sees_allocations() && options.jobs != Jobs::AtMost(1);
    let first =
        controls::accept(recorder.run_alone(&mut *capper, controls::job(options, may_share))?, options)?;
    let card = recorder.card;
    // Refuse now, not after the whole search.
    if options.verify {
        if first.counts.managed_requests > 0 {
            bail!(cap::managed_memory_refusal());
        }
        card.map(cap::ensure_idle).transpose()?;
    }

    let settings = settings(options, &*capper, card);
    let room = Room::new(card, options, &first);
    let findings = Findings::new(Search::new(settings, Start::Peak(first.usages[0].peak)), method, &[first]);
    let mut rounds = Rounds::new(recorder, &mut *capper, room, findings);
    let answer = rounds.search()?;
    let Findings { search, controls, mut passes, last_failure, oddities, .. } = rounds.findings;
    let Some(answer) = answer else {
        bail!(Status::DoesNotFit.because(format!(
            "the workload passes as a control, but fails at {} MiB, the highest cap that {} can offer. {}",
            settings.limit,
            method.name(),
            last_failure.as_ref().map(Recorded::log_tail).unwrap_or_default(),
        )));
    };
    let at_minimum = passes.remove(&answer.minimum).context("the minimum was never run")?;
    let verification = options.verify.then(|| verify(recorder, &controls, answer.minimum)).transpose()?;
    let control_terms = controls::terms(options);
    Ok(Measurement {
        card,
        controls,
        control_terms,
        answer,
        search,
        settings,
        at_minimum,
        oddities,
        verification,
    })
}

fn verify(recorder: &mut Recorder, controls: &[Evidence], minimum: Mib) -> Result<Verification> {
    let mut capper = Method::Ballast.on(recorder.card)?;
    let usual = settings(&recorder.subject.case.options, &*capper, recorder.card);
    let settings = Settings { repeats: 1, margin: 0, is_guided: false, is_thorough: false, ..usual };
    let findings = Findings::new(Search::new(settings, Start::Guess(minimum)), Method::Ballast, controls);
    let answer = Rounds::new(recorder, &mut *capper, None, findings).search()?;
    Ok(answer.map_or(Verification::FailsAt(settings.limit), |answer| Verification::Minimum(answer.minimum)))
}

fn settings(options: &Options, capper: &dyn CapMethod, card: Option<&Card>) -> Settings {
    let Options { step, repeats, margin, max, search, thorough, .. } = *options;
    let limit = capper.reach(card).min(max.unwrap_or(Mib::MAX));
    Settings { step, repeats, margin, limit, is_guided: search == Strategy::Guided, is_thorough: thorough }
}
