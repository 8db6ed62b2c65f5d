//! The stages of one case: its first control, then for each GPU the search, the server's start, and ballast.

use super::findings::Findings;
use super::recorder::{Recorder, Stage};
use super::room::Room;
use super::rounds::{self, Rounds};
use super::verdict::Purpose;
use super::{Figures, Measurement, Verification, controls, insight};
use crate::cap::{self, CapMethod, Method};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::scenario::{Options, Strategy};
use crate::search::{Answer, Reason, Search, Settings, Start};
use crate::system::gpu::Card;
use crate::trial::{Evidence, Outcome};
use anyhow::{Context, Result, bail};
use itertools::Itertools;

/// One measurement for each GPU that the workload uses, or one of host memory.
pub fn measure<'a>(recorder: &mut Recorder<'a>) -> Result<Vec<Measurement<'a>>> {
    let (machine, options) = (&recorder.subject.machine, &recorder.subject.case.options);
    let mut capper = options.method.on(machine.cards.first())?;
    let first = first_control(recorder, &mut *capper)?;
    from_control(recorder, &mut *capper, first)
}

/// It has passed, and made a context.
pub fn first_control(recorder: &mut Recorder, capper: &mut dyn CapMethod) -> Result<Evidence> {
    let job = controls::job(&recorder.subject.case.options, Purpose::FirstControl);
    let first = match recorder.begin(Stage::FirstControl)?.pop() {
        Some(earlier) => earlier,
        None => recorder.run_alone(capper, job)?,
    };
    controls::check(&first, recorder.subject, recorder.folder)?;
    Ok(first.evidence)
}

pub fn from_control<'a>(
    recorder: &mut Recorder<'a>,
    capper: &mut dyn CapMethod,
    first: Evidence,
) -> Result<Vec<Measurement<'a>>> {
    let (machine, options) = (&recorder.subject.machine, &recorder.subject.case.options);
    let gpus: Vec<_> = first.usages.iter().map(|usage| usage.gpu_index).collect();
    recorder.gpus = gpus.iter().copied().flatten().collect();
    let card_of = |gpu: Option<u32>| machine.card(gpu?);
    recorder.card = card_of(gpus[0]);
    refuse_early(options, &first, recorder.card)?;
    // A fraction is of the card that the workload turned out to use.
    let mut fraction =
        (options.method == Method::Fraction).then(|| options.method.on(recorder.card)).transpose()?;
    let capper: &mut dyn CapMethod = match &mut fraction {
        Some(fraction) => {
            ensure_effect(recorder, &mut **fraction, &first)?;
            &mut **fraction
        }
        None => capper,
    };

    let (mut controls, mut measurements) = (vec![first], Vec::new());
    for gpu in gpus {
        recorder.card = card_of(gpu);
        controls.iter_mut().for_each(|control| control.focus_on(gpu));
        let measurement = measure_one(recorder, capper, controls)?;
        // A program may move work to a GPU with room. This way, the last search shows that all fit at once.
        recorder.settled_caps.extend(gpu.zip(Some(measurement.answer.safe)));
        controls = measurement.controls.clone();
        measurements.push(measurement);
    }
    Ok(measurements)
}

/// What would otherwise be refused only after the whole search.
fn refuse_early(options: &Options, first: &Evidence, card: Option<&Card>) -> Result<()> {
    if first.usages.len() > 1 && (options.verify || options.method != Method::Intercept) {
        bail!(Status::SeveralGpus.because(
            "the workload uses several GPUs, which only the intercept method measures, without --verify. Or \
             confine it with --gpu"
        ));
    }
    if options.verify && first.counts.managed_requests > 0 {
        bail!(cap::managed_memory_refusal());
    }
    card.filter(|_| options.verify).map(cap::ensure_idle).transpose().map(drop)
}

fn ensure_effect(recorder: &mut Recorder, capper: &mut dyn CapMethod, first: &Evidence) -> Result<()> {
    let options = &recorder.subject.case.options;
    let job = rounds::probe(options, std::slice::from_ref(first), Reason::Confirm.at(1), false);
    let mut outcomes =
        recorder.begin(Stage::Effect)?.into_iter().map(|earlier| earlier.outcome).collect_vec();
    // One failure could have any cause.
    while outcomes.len() < 2 && !outcomes.contains(&Outcome::Pass) {
        let lowest = recorder.run_alone(capper, job)?;
        if let Some(shortage) = lowest.shortage {
            bail!(shortage);
        }
        outcomes.push(lowest.outcome);
    }
    if outcomes.contains(&Outcome::Pass) {
        bail!(Status::CapNotApplied.because(
            "the limit has no effect: the workload passes with one worth 1 MiB. It may set a limit of its own, or \
             fall back to the CPU unseen (try --expect or --reject). If it does not use PyTorch's, JAX's or CuPy's \
             allocator, hand it the limit as {fraction}, {cap_mib} or {cap_bytes}, or use the intercept method"
        ));
    }
    Ok(())
}

fn measure_one<'a>(
    recorder: &mut Recorder<'a>,
    capper: &mut dyn CapMethod,
    controls: Vec<Evidence>,
) -> Result<Measurement<'a>> {
    let (options, card) = (&recorder.subject.case.options, recorder.card);
    let (gpu, settings) = (card.map(|card| card.index), settings(options, capper, card));
    let search =
        Search::new(settings, Start::Peak(insight::highest_cap(&controls[0].usages[0], options.method)));
    let room = Room::new(card, recorder.subject, &controls[0]);
    let findings = Findings::new(search, options.method, controls, false);
    let (answer, findings) = Rounds::new(recorder, capper, room, findings).search(Stage::Search(gpu))?;
    let Some(answer) = answer else {
        let last = findings.failures.values().next_back();
        bail!(Status::DoesNotFit.because(format!(
                "the workload passes as a control, but fails at {} MiB, the highest cap that {} can offer{}",
                settings.limit,
                options.method.name(),
                last.map(|(log, ended)| format!(": it {ended}. {}", recorder.folder.log_tail(log)))
                    .unwrap_or_default(),
            )));
    };
    let usages = || findings.controls.iter().map(|control| control.usages[0]);
    let peaks_differ = findings.controls[0].had_neighbour && !usages().map(|usage| usage.peak).all_equal();
    if usages().any(|usage| usage.is_by_card) && (answer.unsteady > 0 || peaks_differ) {
        bail!(Status::CardBusy.because(
            "runs disagreed, and NVML has no figure for each process here, so minvram cannot tell the \
             workload's memory from a neighbour's. Measure on a quiet card"
        ));
    }
    let figures = figures(options, &answer, &findings)?;
    let Findings { search, controls, mut passes, failures, oddities, .. } = findings;
    let startup = match options.load {
        Some(_) => {
            measure_startup(recorder, capper, settings, &controls)?.map(|mib| mib.min(figures.minimum))
        }
        None => options.ready_url.as_ref().map(|_| figures.minimum),
    };
    let verification = options.verify.then(|| verify(recorder, &controls, answer.minimum)).transpose()?;
    Ok(Measurement {
        card,
        method: options.method,
        control_terms: controls::terms(recorder.subject),
        at_minimum: passes.remove(&answer.minimum).context("the minimum was never run")?,
        failure_log: failures
            .range(..answer.minimum)
            .next_back()
            .map(|(_, (log, _))| recorder.folder.path.join(log)),
        has_max: options.max.is_some(),
        was_crowded: recorder.most_copies > 1,
        controls,
        answer,
        figures,
        search,
        settings,
        oddities,
        startup,
        verification,
    })
}

/// A framework's limit leaves out contexts and kernels, so there they are what the passes really held.
fn figures(options: &Options, answer: &Answer, findings: &Findings) -> Result<Figures> {
    let whole = |cap: Mib| match options.method {
        Method::Fraction => {
            findings.passes.get(&cap).map(|pass| pass.usages[0].peak).context("that limit was never run")
        }
        _ => Ok(cap),
    };
    let minimum = whole(answer.minimum)?;
    let safe = whole(answer.safe)?.max(minimum);
    Ok(Figures { minimum, safe, recommended: safe + options.margin })
}

/// These trials run their load too, so that their rows mean what the others do.
fn measure_startup(
    recorder: &mut Recorder,
    capper: &mut dyn CapMethod,
    usual: Settings,
    controls: &[Evidence],
) -> Result<Option<Mib>> {
    let (options, gpu) = (&recorder.subject.case.options, controls[0].usages[0].gpu_index);
    let peaks = controls
        .iter()
        .map(|control| Some(insight::highest_cap(control.startup.as_ref()?.usage_on(gpu)?, options.method)));
    let Some(peak) = peaks.collect::<Option<Vec<_>>>().and_then(|peaks| peaks.into_iter().max()) else {
        return Ok(None);
    };
    let search =
        Search::new(Settings { repeats: 1, margin: 0, is_thorough: false, ..usual }, Start::Peak(peak));
    let room = Room::new(recorder.card, recorder.subject, &controls[0]);
    let findings = Findings::new(search, options.method, controls.to_vec(), true);
    let (answer, findings) = Rounds::new(recorder, capper, room, findings).search(Stage::Startup(gpu))?;
    answer.map(|answer| Ok(figures(options, &answer, &findings)?.minimum)).transpose()
}

fn verify(recorder: &mut Recorder, controls: &[Evidence], minimum: Mib) -> Result<Verification> {
    let mut capper = Method::Ballast.on(recorder.card)?;
    let usual = settings(&recorder.subject.case.options, &*capper, recorder.card);
    let settings = Settings { repeats: 1, margin: 0, is_guided: false, is_thorough: false, ..usual };
    let findings = Findings::new(
        Search::new(settings, Start::Guess(minimum)),
        Method::Ballast,
        controls.to_vec(),
        false,
    );
    let (answer, _) = Rounds::new(recorder, &mut *capper, None, findings).search(Stage::Verify)?;
    Ok(answer.map_or(Verification::FailsAt(settings.limit), |answer| Verification::Minimum(answer.minimum)))
}

pub fn highest_cap(options: &Options, capper: &dyn CapMethod, card: Option<&Card>) -> Mib {
    capper.reach(card).min(options.max.unwrap_or(Mib::MAX))
}

fn settings(options: &Options, capper: &dyn CapMethod, card: Option<&Card>) -> Settings {
    let Options { step, repeats, margin, search, thorough, .. } = *options;
    let limit = highest_cap(options, capper, card);
    Settings { step, repeats, margin, limit, is_guided: search == Strategy::Guided, is_thorough: thorough }
}
