//! A case's stages: its first control, then for each GPU the search, and ballast.

use super::measurement::{Caps, Measurement};
use super::partial::{TrafficCurve, seen_below};
use super::replayed;
use super::rounds::run_search;
use super::speed::Speed;
use super::startup::enough_to_start;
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

/// A need that varies gets this many trials for each of `--repeats`, and at least the default's.
const TRIALS_FOR_A_REPEAT: usize = 10;
const FEWEST_TRIALS: usize = 30;

/// Measures a case whose first `controls` have already run, of which there is at least one. There is
/// one measurement for each GPU that it uses, or one of host memory.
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
        controls.iter_mut().for_each(|control| control.predicted = None);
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
    match executor.card() {
        Some(card) if options.verify => cap::ensure_idle(card),
        _ => Ok(()),
    }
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
        if let Some(failure) = FrameworkLimit::unknown_to_pytorch(&output) {
            bail!(failure);
        }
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
fn measure_one_gpu(executor: &mut Executor, mut controls: Vec<Evidence>) -> Result<Measurement> {
    let (options, card, settings) =
        (executor.options(), executor.card(), search_settings(executor)?);
    let concurrency = Concurrency::new(card, executor.prepared(), &controls[0]);
    let replayed = replayed::of(executor, &controls[0]).transpose();
    if let Ok(Some(prediction)) = &replayed {
        controls[0].predicted = Some(prediction.clone());
    }
    let state = SearchState::new(options, settings, Goal::Minimum, controls);
    let stage = Stage::Search(card.map(|card| card.index));
    let (answer, counted) = run_search(executor, stage, concurrency, state)?;
    // A control may have outgrown the card since.
    let settings = search_settings(executor)?;
    let curve = TrafficCurve::of(&counted, answer.as_ref(), settings.limit);
    if let Some(failure) = curve.as_ref().and_then(TrafficCurve::no_one_job) {
        bail!(failure);
    }
    let answer = answer.ok_or_else(|| nothing_passes(executor, &counted, settings.limit))?;
    reject_a_neighbours_noise(&answer, &counted.controls)?;

    let caps = whole_process_caps(options, &answer, &counted)?;
    let startup = match options.load {
        Some(_) => enough_to_start(options, &counted, &answer).map(|mib| mib.min(caps.minimum)),
        None => options.ready_url.as_ref().map(|_| caps.minimum),
    };
    // Ballast can offer no more than the real card has.
    let is_on_the_card = executor.offer().larger_card().is_none();
    let verification = (options.verify && is_on_the_card)
        .then(|| verify(executor, &counted.controls, &answer))
        .transpose()?;
    let lowest_sure_pass = match answer.variation {
        Some(_) => answer.recommended.min(settings.limit),
        None => answer.minimum,
    };
    Ok(Measurement {
        overrun: highest_unnoticed_overrun(&counted, answer.minimum),
        card: card.cloned(),
        method: options.method,
        controls: counted.usual_controls().to_vec(),
        first_run: first_run(&counted.controls).cloned(),
        reference: Reference::of(&counted.controls),
        allows_partial: options.allow_partial,
        offer: executor.offer(),
        part: executor.part,
        at_minimum: counted.pass_at(lowest_sure_pass).context("the minimum was never run")?.clone(),
        seen_below: seen_below(&counted, answer.minimum),
        speed: if is_on_the_card {
            Speed::of(options, &counted, &answer)
        } else {
            Speed::default()
        },
        is_left_unverified: options.verify && !is_on_the_card,
        has_timeouts: counted.probes.iter().any(|probe| {
            probe.trial.outcome == Outcome::Timeout && probe.standing != Standing::HeldBack
        }),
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

/// The highest cap above `minimum` that the workload grew past while still exiting 0, and that
/// growth in words.
fn highest_unnoticed_overrun(counted: &Counted, minimum: Mib) -> Option<(Mib, String)> {
    counted
        .failures()
        .filter(|probe| probe.cap() > minimum && probe.trial.evidence.has_succeeded())
        .filter_map(|probe| Some((probe.cap(), probe.trial.evidence.overrun()?)))
        .max()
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
    if usages().any(|usage| usage.is_by_card) && (answer.variation.is_some() || peaks_differ) {
        return Err(Status::CardBusy.because(
            "runs disagreed, and NVML has no figure for each process here, so minvram cannot tell \
             the workload's memory from a neighbour's. Measure on a quiet card",
        ));
    }
    Ok(())
}

/// Converts `answer` to the memory of the whole process. A framework's limit leaves out contexts
/// and kernels, so with such a method the figures are what the passes really held.
fn whole_process_caps(options: &Options, answer: &Answer, counted: &Counted) -> Result<Caps> {
    let whole = |cap: Mib| match options.method.abilities().caps_whole_process {
        true => Ok(cap),
        false if answer.variation.is_some() => {
            let parts = counted.controls.iter().filter_map(|control| control.usages[0].parts);
            Ok(cap + parts.map(|parts| parts.context + parts.implicit).max().unwrap_or(0))
        }
        false => Ok::<_, anyhow::Error>(
            counted.pass_at(cap).context("that limit was never run")?.usages[0].peak,
        ),
    };
    let minimum = whole(answer.minimum)?;
    let first_run = first_run(&counted.controls).map_or(0, |run| run.usages[0].peak);
    let safe = whole(answer.safe)?.max(minimum).max(first_run);
    Ok(Caps { minimum, safe, recommended: safe + options.margin })
}

/// Finds the minimum again under ballast, starting from `answer`'s. For a need that varies, it only
/// runs the cap to ask for.
fn verify(
    executor: &mut Executor,
    controls: &[Evidence],
    answer: &Answer,
) -> Result<BallastFinding> {
    executor.use_method(Method::GROUND_TRUTH);
    let (options, usual) = (executor.options(), search_settings(executor)?);
    let finding = if answer.variation.is_some() {
        let cap = answer.recommended.min(usual.limit);
        let spec = TrialSpec::probe(options, controls, Reason::Cover.at(cap), false);
        let earlier =
            executor.begin(Stage::Verify)?.into_iter().find(|it| it.purpose.cap() == Some(cap));
        match earlier.map_or_else(|| executor.run_alone(spec), Ok)?.outcome {
            Outcome::Pass => BallastFinding::PassesAt(cap),
            _ => BallastFinding::FailsAt(cap),
        }
    } else {
        let (repeats, margin, most_trials) = (1, 0, 0);
        let settings = Settings {
            repeats,
            margin,
            most_trials,
            outgrown: None,
            is_guided: false,
            is_thorough: false,
            ..usual
        };
        let state =
            SearchState::new(options, settings, Goal::Verify(answer.minimum), controls.to_vec());
        let (found, _) = run_search(executor, Stage::Verify, None, state)?;
        found.map_or(BallastFinding::FailsAt(usual.limit), |it| BallastFinding::Minimum(it.minimum))
    };
    executor.use_method(options.method);
    Ok(finding)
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
        work_varies: false,
        outgrown: executor.offer().outgrown(),
        most_trials: FEWEST_TRIALS.max(TRIALS_FOR_A_REPEAT * repeats as usize),
        is_guided: executor.options().strategy(false) == Strategy::Guided,
        is_thorough: thorough,
        budget,
        // The answer's `vllm serve` line is said to have run under that cap.
        runs_the_recommended_cap: executor.options().is_on_vllm(),
    })
}
