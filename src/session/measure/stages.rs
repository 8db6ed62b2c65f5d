//! A case's stages: its first control, then for each GPU the search, a server's start, and ballast.

use super::controls::first_controls;
use super::measurement::{Caps, Measurement};
use super::partial::{TrafficCurve, seen_below};
use super::replayed;
use super::rounds::run_search;
use super::speed::Speed;
use crate::cap::{self, FrameworkLimit, Method};
use crate::io::exit::{Failure, Status};
use crate::io::message::{Message, read_end};
use crate::io::size::Mib;
use crate::judge::controls::first_run;
use crate::judge::{Counted, Goal, Outcome, Probe, Reference, SearchState, Standing};
use crate::scenario::{Options, Strategy};
use crate::search::{Answer, Reason, Settings};
use crate::session::executor::{Concurrency, Executor, Stage, TrialSpec};
use crate::trial::Evidence;
use crate::warnings::BallastFinding;
use anyhow::{Context, Result, bail};
use itertools::Itertools;

/// Measures a case. There is one measurement for each GPU that it uses, or one of host memory.
pub fn measure(executor: &mut Executor) -> Result<Vec<Measurement>> {
    let controls = first_controls(executor)?;
    measure_from(executor, controls)
}

/// Measures a case whose first `controls` have already run. There is at least one.
pub fn measure_from(
    executor: &mut Executor,
    mut controls: Vec<Evidence>,
) -> Result<Vec<Measurement>> {
    let first = controls[0].clone();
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

    let mut measurements = Vec::new();
    for gpu in gpus {
        executor.aim_at(gpu);
        controls.iter_mut().for_each(|control| control.focus_on(gpu));
        let measurement = measure_one_gpu(executor, controls)?;
        // A program may move work to a GPU with room. With this GPU kept capped, the last search
        // shows that all fit at once.
        executor.settle_at(measurement.answer.safe);
        controls = measurement.first_run.iter().chain(&measurement.controls).cloned().collect();
        measurements.push(measurement);
    }
    Ok(measurements)
}

/// Rejects options that cannot work for this workload, before the search is paid for.
pub fn reject_unworkable_options(executor: &Executor, first: &Evidence) -> Result<()> {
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
        let trial = executor.run_alone(lowest.clone())?;
        let output = read_end(&executor.log_path(&trial.log));
        FrameworkLimit::unknown_to_pytorch(&output).map_or(Ok(()), Err)?;
        outcomes.push(trial.outcome);
    }
    if outcomes.contains(&Outcome::Pass) {
        bail!(Status::CapNotApplied.because(
            "the limit has no effect: the workload passes with one worth 1 MiB. It may set a \
             limit of its own, have a PyTorch before 2.10, or fall back to the CPU unseen (try \
             --expect or --reject). If it does not use PyTorch's, JAX's or CuPy's allocator, hand \
             it the limit as {fraction}, {cap_mib} or {cap_bytes}, or use the intercept method"
        ));
    }
    Ok(())
}

/// Runs all the stages on the GPU that the executor is aimed at.
fn measure_one_gpu(executor: &mut Executor, controls: Vec<Evidence>) -> Result<Measurement> {
    let (options, card, settings) =
        (executor.options(), executor.card(), search_settings(executor)?);
    let concurrency = Concurrency::new(card, executor.prepared(), &controls[0]);
    let replayed = replayed::of(executor, &controls[0]).transpose();
    let mut state = SearchState::new(options, settings, Goal::Minimum, controls);
    replayed.iter().flatten().for_each(|prediction| state.expect(prediction.clone()));
    let stage = Stage::Search(card.map(|card| card.index));
    let (answer, counted) = run_search(executor, stage, concurrency, state)?;
    let curve = TrafficCurve::of(&counted, answer.as_ref(), settings.limit);
    curve.as_ref().and_then(TrafficCurve::no_one_job).map_or(Ok(()), Err)?;
    let answer = answer.ok_or_else(|| nothing_passes(executor, &counted, settings.limit))?;
    reject_a_neighbours_noise(&answer, &counted.controls)?;

    let caps = whole_process_caps(options, &answer, &counted)?;
    let startup = match options.load {
        Some(_) => measure_startup(executor, settings, &counted)?.map(|mib| mib.min(caps.minimum)),
        None => options.ready_url.as_ref().map(|_| caps.minimum),
    };
    let verification =
        options.verify.then(|| verify(executor, &counted.controls, answer.minimum)).transpose()?;
    let nearest_failure = counted.failure_under(answer.minimum);
    let above = counted.failures().filter(|it| it.cap() > answer.minimum);
    let unnoticed = above.filter(|it| it.trial.evidence.has_succeeded());
    let overrun = unnoticed.filter_map(|it| Some((it.cap(), it.trial.evidence.overrun()?))).max();
    Ok(Measurement {
        overrun,
        card: card.cloned(),
        method: options.method,
        controls: counted.usual_controls().to_vec(),
        first_run: first_run(&counted.controls).cloned(),
        reference: Reference::of(&counted.controls),
        allows_partial: options.allow_partial,
        offer: executor.prepared().offer,
        at_minimum: counted.pass_at(answer.minimum).context("the minimum was never run")?.clone(),
        nearest_failure: nearest_failure.map(|it| (it.cap(), executor.log_path(&it.trial.log))),
        seen_below: seen_below(&counted, answer.minimum),
        speed: Speed::of(options, &counted, &answer),
        has_timeouts: counted.probes.iter().any(|probe| {
            probe.trial.outcome == Outcome::Timeout && probe.standing != Standing::HeldBack
        }),
        ran_in_copies: executor.cost().most_copies > 1,
        search: counted.search,
        anomalies: counted.anomalies,
        answer,
        no_prediction: replayed.err(),
        caps,
        curve,
        settings,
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
    Status::DoesNotFit.because(match counted.failure_under(Mib::MAX) {
        Some(Probe { trial, .. }) => {
            let how =
                trial.flaw.as_ref().map_or(trial.evidence.how_it_ended(), ToString::to_string);
            Message::quoting(format!("{cause}: it {how}."), &executor.log_path(&trial.log))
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
        false => Ok::<_, anyhow::Error>(
            counted.pass_at(cap).context("that limit was never run")?.usages[0].peak,
        ),
    };
    let minimum = whole(answer.minimum)?;
    let first_run = first_run(&counted.controls).map_or(0, |run| run.usages[0].peak);
    let safe = whole(answer.safe)?.max(minimum).max(first_run);
    Ok(Caps { minimum, safe, recommended: safe + options.margin })
}

/// Searches for the minimum with which a server gets ready. `None` if it has taken no GPU memory by
/// then. It starts from the trials of the `whole` search. Its own trials run their load too, so
/// that their rows mean what the others do.
fn measure_startup(
    executor: &mut Executor,
    usual: Settings,
    whole: &Counted,
) -> Result<Option<Mib>> {
    let (options, controls) = (executor.options(), &whole.controls);
    let gpu = controls[0].usages[0].gpu_index;
    if controls
        .iter()
        .any(|it| it.startup.as_ref().is_none_or(|ready| ready.usage_on(gpu).is_none()))
    {
        return Ok(None);
    }
    let settings = Settings { repeats: 1, margin: 0, is_thorough: false, ..usual };
    let concurrency = Concurrency::new(executor.card(), executor.prepared(), &controls[0]);
    let mut state = SearchState::new(options, settings, Goal::Startup, controls.clone());
    whole.probes.iter().for_each(|probe| state.add(probe.trial.clone()));
    let (answer, counted) = run_search(executor, Stage::Startup(gpu), concurrency, state)?;
    answer.map(|answer| Ok(whole_process_caps(options, &answer, &counted)?.minimum)).transpose()
}

/// Finds the minimum again under ballast, starting from `minimum`.
fn verify(executor: &mut Executor, controls: &[Evidence], minimum: Mib) -> Result<BallastFinding> {
    executor.use_method(Method::GROUND_TRUTH);
    let usual = search_settings(executor)?;
    let settings =
        Settings { repeats: 1, margin: 0, is_guided: false, is_thorough: false, ..usual };
    let state =
        SearchState::new(executor.options(), settings, Goal::Verify(minimum), controls.to_vec());
    let (answer, _) = run_search(executor, Stage::Verify, None, state)?;
    executor.use_method(executor.options().method);
    Ok(answer.map_or(BallastFinding::FailsAt(settings.limit), |answer| {
        BallastFinding::Minimum(answer.minimum)
    }))
}

/// The search's settings, from the case's options and what the present method can offer.
fn search_settings(executor: &mut Executor) -> Result<Settings> {
    let Options { step, repeats, margin, thorough, budget, .. } = *executor.options();
    let limit = executor.highest_cap(executor.card())?;
    Ok(Settings {
        step,
        repeats,
        margin,
        limit,
        first_run: 0,
        is_guided: executor.options().strategy(false) == Strategy::Guided,
        is_thorough: thorough,
        // A budget must not lie in a window.
        tries_every_edge: budget.is_some(),
    })
}
