//! The rule of a pass: a trial must exit 0, and do the same job as with plenty of memory.
//!
//! How closely its work is compared depends on what happened to it:
//!
//! 1. If it *went without* memory that it asked for, its copies must match the controls' to the byte.
//! 2. If it may have adapted to its cap unasked, its traffic must lie in the controls' range.
//! 3. Otherwise it asked for what they did, and got it. It passes, whatever it copied.
//!
//! Its output decides nothing unless the user says so: running out of memory has many messages, and
//! programs that pass print them too.

use super::outcome::{Flaw, Outcome, Unproved};
use super::reference::{CONTROLS_FOR_A_SPREAD, Reference};
use crate::io::size::Mib;
use crate::scenario::{Options, Requirement};
use crate::trial::{Counts, Ending, Evidence};
use itertools::Itertools;

/// Each sign that traffic varies by itself calls for more controls, up to this many signs.
const MOST_SIGNS_OF_NOISE: usize = 3;

/// What a trial is held to. The default asks only that it uses a GPU, and matches its patterns.
#[derive(Clone, Default)]
pub struct Standard {
    /// What the controls did. Until there is one, a pass is only provisional.
    pub reference: Option<Reference>,
    wants_the_whole_job: bool,
    /// Whether a trial that went without memory fails, even if it could prove the whole job.
    wants_all_its_memory: bool,
    /// Whether other programs run beside the trial. They slow it down, so one that runs for a fixed
    /// time does less.
    shares_the_card: bool,
    requirements: Vec<Requirement>,
}

impl Standard {
    /// The standard of a case with these `controls`, of which there may be none.
    pub fn new(options: &Options, controls: &[Evidence]) -> Self {
        Self {
            reference: (!controls.is_empty()).then(|| Reference::of(controls)),
            wants_the_whole_job: !options.allow_partial,
            wants_all_its_memory: false,
            shares_the_card: false,
            requirements: options.require.clone(),
        }
    }

    /// The standard for a control, which has nothing to prove its job against.
    pub fn for_a_control(options: &Options) -> Self {
        Self { requirements: Vec::new(), ..Self::for_a_value(options, &[]) }
    }

    /// The standard for a value of `fit`. A program that went without memory ran a smaller value,
    /// in effect, even if it got through all of its input.
    pub fn for_a_value(options: &Options, controls: &[Evidence]) -> Self {
        Self { wants_all_its_memory: true, ..Self::new(options, controls) }
    }

    /// The standard for a server at the moment that it is ready, when it has no figures yet.
    pub fn for_startup(options: &Options, controls: &[Evidence]) -> Self {
        let startups = controls.iter().filter_map(|control| control.startup.as_deref().cloned());
        Self { requirements: Vec::new(), ..Self::new(options, &Vec::from_iter(startups)) }
    }

    /// The standard for programs that share a card, and so cannot be as quick as one alone.
    pub fn for_a_shared_card(options: &Options, controls: &[Evidence]) -> Self {
        let fixed = options.require.iter().filter(|requirement| !requirement.is_relative);
        Self {
            requirements: fixed.cloned().collect(),
            shares_the_card: true,
            ..Self::new(options, controls)
        }
    }

    /// Gives a trial its outcome, and a degraded one its flaw.
    pub fn judge(&self, trial: &Evidence) -> (Outcome, Option<Flaw>) {
        let counts = &trial.counts;
        let outcome = match trial.ending {
            _ if trial.problem.is_some() => Outcome::Error,
            Ending::Stopped => Outcome::Stopped,
            // On a card of this size that growth would have failed, whatever came after.
            _ if counts.overruns > 0 => Outcome::TooSmall,
            Ending::TimedOut | Ending::NeverReady | Ending::NeverQuiet => Outcome::Timeout,
            Ending::TooSlow => return (Outcome::Degraded, Some(Flaw::TooSlow)),
            _ if !trial.has_succeeded() && counts.refusals() > 0 => Outcome::TooSmall,
            _ if !trial.has_succeeded() => Outcome::Error,
            _ => match self.flaw_of(trial) {
                None => Outcome::Pass,
                flaw => return (Outcome::Degraded, flaw),
            },
        };
        (outcome, None)
    }

    /// How `trial`, which exited 0, falls short.
    fn flaw_of(&self, trial: &Evidence) -> Option<Flaw> {
        if trial.usages.is_empty() {
            return Some(Flaw::NoGpu);
        }
        if let Some(mismatch) = trial.mismatch {
            return Some(Flaw::Output(mismatch));
        }
        self.flaw_of_work(trial).or_else(|| self.miss_of(trial))
    }

    /// How `trial`'s work on the GPU falls short of the controls', if it does.
    fn flaw_of_work(&self, trial: &Evidence) -> Option<Flaw> {
        let is_strict = self.wants_the_whole_job;
        let loss = if is_strict { trial.loss.clone() } else { None };
        let Some(reference) = &self.reference else {
            let why = if self.wants_all_its_memory { None } else { Some(Unproved::NoControl) };
            return loss.map(|loss| Flaw::WentWithout(loss, why));
        };
        if is_strict && let Some(gpu) = reference.other_gpu_of(trial) {
            return Some(Flaw::OtherGpu(gpu));
        }
        if fell_back_to_cpu(&trial.counts, &reference.counts) {
            return Some(Flaw::LeftTheGpu);
        }
        if trial.had_idle_load {
            return Some(Flaw::IdleLoad);
        }
        if !is_strict || (self.shares_the_card && !reference.asked_for_more_than(trial)) {
            return None;
        }
        match loss {
            Some(loss) if self.wants_all_its_memory => Some(Flaw::WentWithout(loss, None)),
            _ => reference.partial_job_of(trial),
        }
    }

    /// The first requirement that `trial` misses. With no control, a relative one is not judged.
    pub fn miss_of(&self, trial: &Evidence) -> Option<Flaw> {
        self.requirements.iter().find_map(|requirement| {
            let (name, reference) = (&requirement.name, self.reference.as_ref());
            let control = reference.and_then(|reference| reference.figures.get(name).copied());
            let control = control.or((!requirement.is_relative).then_some(0.0))?;
            let value = trial.figures.get(name);
            let is_met = value.is_some_and(|value| requirement.allows(value, control));
            (!is_met).then(|| Flaw::Missed(requirement.clone(), value))
        })
    }

    /// Whether the verdicts on `trials`, each with its cap, rest on too few controls. The caller may
    /// have seen `other_signs` that traffic varies by itself.
    pub fn lacks_controls_for<'a>(
        &self,
        trials: impl Iterator<Item = (Mib, &'a Evidence)>,
        other_signs: usize,
    ) -> bool {
        let Some(reference) = self.reference.as_ref().filter(|_| self.wants_the_whole_job) else {
            return false;
        };
        let (mut blamed, mut unexplained, mut has_a_proof_to_judge) = (Vec::new(), 0, false);
        let mut traffic_by_cap = Vec::new();
        for (cap, trial) in trials {
            match self.judge(trial) {
                (Outcome::Pass, _) | (_, Some(Flaw::WentWithout(_, Some(_))))
                    if trial.loss.is_some() =>
                {
                    has_a_proof_to_judge = true;
                    continue;
                }
                (Outcome::Pass, _) => {
                    unexplained += usize::from(reference.difference(trial).is_some());
                }
                (_, Some(Flaw::Traffic(difference))) => blamed.push((difference, trial)),
                _ => continue,
            }
            traffic_by_cap.push((cap, trial.counts.traffic));
        }

        // A few controls can agree by chance, so look for signs that traffic varies by itself: it
        // differs in a pass, or between runs under one cap, or only in trials that asked for all
        // that the controls did.
        let at_each_cap = traffic_by_cap.into_iter().into_group_map().into_values();
        let uneven = at_each_cap.filter(|runs| reference.shows_noise_in(runs));
        let has_no_cause = !blamed.iter().any(|(_, trial)| reference.asked_for_more_than(trial));
        let signs = other_signs + unexplained + uneven.count() + usize::from(has_no_cause);
        let wanted = signs.min(MOST_SIGNS_OF_NOISE) * CONTROLS_FOR_A_SPREAD;
        (has_a_proof_to_judge && !reference.knows_if_it_is_steady())
            || (blamed.iter()).any(|&(difference, _)| !reference.is_enough_for(difference, wanted))
    }
}

/// Whether a trial seems to have fallen back to the CPU: it used fewer GPUs than its control,
/// launched no kernel on one where the control did, or stopped launching early.
fn fell_back_to_cpu(trial: &Counts, control: &Counts) -> bool {
    trial.gpus < control.gpus
        || control.gpus_with_kernels & !trial.gpus_with_kernels != 0
        || (trial.launches < control.launches && (trial.launches == 0 || trial.stopped_launching()))
}
