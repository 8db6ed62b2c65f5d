//! A case's stages: its first control, then for each GPU the search, a server's start, and ballast.

use super::controls::{ControlLimit, require_usable_control};
use super::measurement::{Caps, Measurement, Verification};
use super::rounds::run_search;
use super::search_state::{Counted, SearchState};
use crate::cap::{self, Method};
use crate::executor::{Concurrency, Executor, Purpose, Stage, TrialSpec, bounds};
use crate::io::exit::{Failure, Status};
use crate::io::message::Message;
use crate::io::size::Mib;
use crate::scenario::{Options, Strategy};
use crate::search::{Answer, Reason, Search, Settings, Start};
use crate::trial::{Evidence, Outcome};
use anyhow::{Context, Result, bail};
use itertools::Itertools;

/// Measures a case. There is one measurement for each GPU that it uses, or one of host memory.
pub fn measure(executor: &mut Executor) -> Result<Vec<Measurement>> {
    let first = first_control(executor)?;
    measure_from(executor, first)
}

/// Runs the first uncapped trial. Fails unless it passes and creates a CUDA context.
pub fn first_control(executor: &mut Executor) -> Result<Evidence> {
    let first = match executor.begin(Stage::FirstControl)?.pop() {
        Some(earlier) => earlier,
        None => {
            executor.run_alone(TrialSpec::control(executor.options(), Purpose::FirstControl))?
        }
    };
    require_usable_control(&first, executor)?;
    Ok(first.evidence)
}

/// Measures a case whose `first` control has already run.
pub fn measure_from(executor: &mut Executor, first: Evidence) -> Result<Vec<Measurement>> {
    let method = executor.options().method;
    let gpus = first.usages.iter().map(|usage| usage.gpu_index).collect_vec();
    executor.expect_gpus(gpus.iter().copied().flatten().collect());
    executor.aim_at(gpus[0]);
    reject_unworkable_options(executor, &first)?;
    if !method.abilities().caps_whole_process {
        // A framework's limit is a share of the card that the workload turned out to use.
        executor.use_method(method);
        require_an_effect(executor, &first)?;
    }

    let (mut controls, mut measurements) = (vec![first], Vec::new());
    for gpu in gpus {
        executor.aim_at(gpu);
        controls.iter_mut().for_each(|control| control.focus_on(gpu));
        let measurement = measure_one_gpu(executor, controls)?;
        // A program may move work to a GPU with room. With this GPU kept capped, the last search
        // shows that all fit at once.
        executor.settle_at(measurement.answer.safe);
        controls = measurement.controls.clone();
        measurements.push(measurement);
    }
    Ok(measurements)
}

/// Rejects options that cannot work for this workload, before the search is paid for.
fn reject_unworkable_options(executor: &Executor, first: &Evidence) -> Result<()> {
    let options = executor.options();
    if first.usages.len() > 1
        && (options.verify || !options.method.abilities().can_cap_several_gpus)
    {
        bail!(Status::SeveralGpus.because(
            "the workload uses several GPUs, which only the intercept method measures, without \
             --verify. Or confine it with --gpu"
        ));
    }
    if options.verify && first.counts.managed_requests > 0 {
        bail!(cap::managed_memory_refusal());
    }
    executor.card().filter(|_| options.verify).map(cap::ensure_idle).transpose().map(drop)
}

/// Fails if the workload passes with a framework's limit of 1 MiB, and so ignores that limit.
fn require_an_effect(executor: &mut Executor, first: &Evidence) -> Result<()> {
    let lowest = TrialSpec::probe(
        executor.options(),
        std::slice::from_ref(first),
        Reason::Confirm.at(1),
        false,
    );
    let mut outcomes =
        executor.begin(Stage::Effect)?.into_iter().map(|earlier| earlier.outcome).collect_vec();
    // One failure could have any cause.
    while outcomes.len() < 2 && !outcomes.contains(&Outcome::Pass) {
        let trial = executor.run_alone(lowest)?;
        if let Some(shortage) = trial.shortage {
            bail!(shortage);
        }
        outcomes.push(trial.outcome);
    }
    if outcomes.contains(&Outcome::Pass) {
        bail!(Status::CapNotApplied.because(
            "the limit has no effect: the workload passes with one worth 1 MiB. It may set a \
             limit of its own, or fall back to the CPU unseen (try --expect or --reject). If it \
             does not use PyTorch's, JAX's or CuPy's allocator, hand it the limit as {fraction}, \
             {cap_mib} or {cap_bytes}, or use the intercept method"
        ));
    }
    Ok(())
}

/// Runs all the stages on the GPU that the executor is aimed at.
fn measure_one_gpu(executor: &mut Executor, controls: Vec<Evidence>) -> Result<Measurement> {
    let (options, card, settings) =
        (executor.options(), executor.card(), search_settings(executor)?);
    let peak = bounds::peak_as_cap(&controls[0].usages[0], options.method);
    let concurrency = Concurrency::new(card, executor.prepared(), &controls[0]);
    let state =
        SearchState::new(Search::new(settings, Start::Peak(peak)), options.method, controls);
    let stage = Stage::Search(card.map(|card| card.index));
    let (answer, counted) = run_search(executor, stage, concurrency, state)?;
    let answer = answer.ok_or_else(|| nothing_passes(executor, &counted, settings.limit))?;
    reject_a_neighbours_noise(&answer, &counted.controls)?;

    let caps = whole_process_caps(options, &answer, &counted)?;
    let Counted { search, controls, mut passes, failures, anomalies } = counted;
    let startup = match options.load {
        Some(_) => measure_startup(executor, settings, &controls)?.map(|mib| mib.min(caps.minimum)),
        None => options.ready_url.as_ref().map(|_| caps.minimum),
    };
    let verification =
        options.verify.then(|| verify(executor, &controls, answer.minimum)).transpose()?;
    let nearest_failure = failures.range(..answer.minimum).next_back();
    Ok(Measurement {
        card: card.cloned(),
        method: options.method,
        control_limit: ControlLimit::of(executor.prepared()),
        at_minimum: passes.remove(&answer.minimum).context("the minimum was never run")?,
        nearest_failure: nearest_failure.map(|(&cap, trial)| (cap, executor.log_path(&trial.log))),
        ran_in_copies: executor.cost().most_copies > 1,
        controls,
        answer,
        caps,
        search,
        settings,
        anomalies,
        startup,
        verification,
    })
}

/// The error for a workload that passes with no cap, and fails under every cap up to `highest`.
fn nothing_passes(executor: &Executor, counted: &Counted, highest: Mib) -> Failure {
    let cause = format!(
        "the workload passes as a control, but fails at {highest} MiB, the highest cap that {} \
         can offer",
        executor.options().method.name()
    );
    Status::DoesNotFit.because(match counted.failures.values().next_back() {
        Some(last) => {
            let cause = format!("{cause}: it {}.", last.evidence.how_it_ended());
            Message::quoting(cause, &executor.log_path(&last.log))
        }
        None => cause.into(),
    })
}

/// Rejects runs that disagree where only the whole card's usage is known, since another process on
/// the card may be the cause.
fn reject_a_neighbours_noise(answer: &Answer, controls: &[Evidence]) -> Result<(), Failure> {
    let usages = || controls.iter().map(|control| control.usages[0]);
    let peaks_differ = controls[0].had_neighbour && !usages().map(|usage| usage.peak).all_equal();
    if usages().any(|usage| usage.is_by_card) && (answer.unsteady > 0 || peaks_differ) {
        return Err(Status::CardBusy.because(
            "runs disagreed, and NVML has no figure for each process here, so minvram cannot tell \
             the workload's memory from a neighbour's. Measure on a quiet card",
        ));
    }
    Ok(())
}

/// `answer` in memory of the whole process. A framework's limit leaves out contexts and kernels, so
/// there the figures are what the passes really held.
fn whole_process_caps(options: &Options, answer: &Answer, counted: &Counted) -> Result<Caps> {
    let whole = |cap: Mib| match options.method.abilities().caps_whole_process {
        true => Ok(cap),
        false => counted
            .passes
            .get(&cap)
            .map(|pass| pass.usages[0].peak)
            .context("that limit was never run"),
    };
    let minimum = whole(answer.minimum)?;
    let safe = whole(answer.safe)?.max(minimum);
    Ok(Caps { minimum, safe, recommended: safe + options.margin })
}

/// Searches for the minimum with which a server gets ready. `None` if it has taken no GPU memory by
/// then. These trials run their load too, so that their rows mean what the others do.
fn measure_startup(
    executor: &mut Executor,
    usual: Settings,
    controls: &[Evidence],
) -> Result<Option<Mib>> {
    let (options, gpu) = (executor.options(), controls[0].usages[0].gpu_index);
    let peak_when_ready = |control: &Evidence| {
        Some(bounds::peak_as_cap(control.startup.as_ref()?.usage_on(gpu)?, options.method))
    };
    let peaks: Option<Vec<_>> = controls.iter().map(peak_when_ready).collect();
    let Some(peak) = peaks.and_then(|peaks| peaks.into_iter().max()) else {
        return Ok(None);
    };
    let search = Search::new(
        Settings { repeats: 1, margin: 0, is_thorough: false, ..usual },
        Start::Peak(peak),
    );
    let concurrency = Concurrency::new(executor.card(), executor.prepared(), &controls[0]);
    let state = SearchState::for_startup(search, options.method, controls.to_vec());
    let (answer, counted) = run_search(executor, Stage::Startup(gpu), concurrency, state)?;
    answer.map(|answer| Ok(whole_process_caps(options, &answer, &counted)?.minimum)).transpose()
}

/// Finds the minimum again under ballast, starting from `minimum`.
fn verify(executor: &mut Executor, controls: &[Evidence], minimum: Mib) -> Result<Verification> {
    executor.use_method(Method::GROUND_TRUTH);
    let usual = search_settings(executor)?;
    let settings =
        Settings { repeats: 1, margin: 0, is_guided: false, is_thorough: false, ..usual };
    let search = Search::new(settings, Start::Guess(minimum));
    let state = SearchState::new(search, Method::GROUND_TRUTH, controls.to_vec());
    let (answer, _) = run_search(executor, Stage::Verify, None, state)?;
    executor.use_method(executor.options().method);
    Ok(answer.map_or(Verification::FailsAt(settings.limit), |answer| {
        Verification::Minimum(answer.minimum)
    }))
}

/// The search's settings, from the case's options and what the present method can offer.
fn search_settings(executor: &mut Executor) -> Result<Settings> {
    let Options { step, repeats, margin, search, thorough, .. } = *executor.options();
    let limit = executor.highest_cap(executor.card())?;
    Ok(Settings {
        step,
        repeats,
        margin,
        limit,
        is_guided: search == Strategy::Guided,
        is_thorough: thorough,
    })
}
