//! Runs a round of trials, and puts each on disk and on screen as it ends.

use super::execute::Executor;
use super::journal::JournalState;
use super::row::trial_row;
use super::runner::ReadyTrial;
use super::spec::TrialSpec;
use crate::cap::{CapSetup, HostBacking};
use crate::cards::LargerCard;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::judge::{JudgedTrial, Purpose, Shortages, Surroundings};
use crate::results::{TrialFiles, TrialName};
use crate::scenario::{Jobs, Values};
use crate::session::identity::changed_files;
use crate::session::prepared::spare_host_memory;
use crate::system::interrupt;
use crate::trial::{Ending, Evidence, Trial};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How many times as long a trial may take when host memory stands in for the card's.
const SLOWDOWN_ON_THE_HOST: u32 = 20;

impl Executor<'_> {
    /// Runs one trial with no other beside it, and again if the card runs out below its cap.
    pub fn run_alone(&mut self, spec: TrialSpec) -> Result<JudgedTrial> {
        let mut shortages = Shortages::default();
        loop {
            let mut ended = None;
            self.run_round(std::slice::from_ref(&spec), |trial| {
                ended = Some(trial);
                Vec::new()
            })?;
            let trial = ended.context("a trial ended without a result")?;
            if !shortages.call_for_a_retry(&trial)? {
                return Ok(trial);
            }
        }
    }

    /// Runs `round`'s trials at the same time. `on_end` gets each as it ends, and returns the caps
    /// whose trials to stop. A trial that is void or interrupted is recorded, and then the others
    /// are stopped and its problem is returned as the error.
    pub fn run_round(
        &mut self,
        round: &[TrialSpec],
        mut on_end: impl FnMut(JudgedTrial) -> Vec<Mib>,
    ) -> Result<()> {
        interrupt::check()?;
        let stops = round.iter().map(|_| AtomicBool::new(false)).collect_vec();
        let (mut names, mut trials) = (Vec::new(), Vec::new());
        for (position, (spec, stop)) in round.iter().zip(&stops).enumerate() {
            if self.prepared.program.prepare.is_some() {
                // Ballast would otherwise still hold the card.
                self.opened()?.impose(None)?;
            }
            let scratch = self.runner.prepare(&self.trial_of(spec))?;
            let setup = self.cap_setup(spec.purpose)?;
            let TrialFiles { name, log, timeline, recording } = self.folder.next_trial(position)?;
            let trial = Trial {
                log: Some(log),
                is_unwanted: Some(stop),
                is_concurrent: round.len() > 1,
                recording: spec.records.map(|detail| (recording, detail)),
                ..self.trial_of(spec)
            };
            names.push(name);
            trials.push(ReadyTrial { setup, scratch, trial, timeline });
        }
        self.cost.most_copies = self.cost.most_copies.max(round.len());

        let mut first_error = None;
        Rc::clone(&self.runner).run_together(trials, &mut |position, evidence| {
            let (spec, name) = (&round[position], names[position].clone());
            let mut stale_caps = Vec::new();
            match evidence.and_then(|evidence| self.record(spec, name, evidence, round.len())) {
                Ok(trial) => stale_caps = on_end(trial),
                Err(error) => _ = first_error.get_or_insert(error),
            }
            for (spec, stop) in round.iter().zip(&stops) {
                let is_stale = spec.purpose.cap().is_some_and(|cap| stale_caps.contains(&cap));
                stop.fetch_or(is_stale || first_error.is_some(), Relaxed);
            }
        });
        first_error.map_or(Ok(()), Err)
    }

    /// Imposes a trial's cap. With several GPUs, it holds only on the one that is being searched.
    fn cap_setup(&mut self, purpose: Purpose) -> Result<CapSetup> {
        let offered = self.offer.cap();
        let mut setup = self.opened()?.impose(purpose.cap().or(offered))?;
        if let Some((cap, card)) = purpose.cap().zip(self.card).filter(|_| self.gpus.len() > 1) {
            setup.library_cap = offered;
            setup.gpu_caps = self.settled_caps.clone();
            setup.gpu_caps.insert(card.index, cap);
        }
        setup.host_backing = self.larger_card_for(purpose).map(|card| HostBacking {
            gpu: card.gpu,
            most: spare_host_memory(self.options()),
            most_on_the_card: self.options().max,
            kept_free: card.kept_free,
        });
        Ok(setup)
    }

    /// The larger card that a trial runs on, if its cap is more than the real card has room for.
    fn larger_card_for(&self, purpose: Purpose) -> Option<LargerCard> {
        let card =
            self.offer.larger_card().filter(|_| self.method.abilities().can_use_host_memory)?;
        purpose.cap().is_none_or(|cap| cap > card.room).then_some(card)
    }

    /// The settings of `spec`'s trial that do not depend on the other trials in its round.
    fn trial_of(&self, spec: &TrialSpec) -> Trial<'static> {
        let options = self.options();
        let may_share =
            options.method.abilities().can_share_the_card && options.jobs != Jobs::AtMost(1);
        // A timeout that comes from a control's own time allows for host memory already.
        let follows_a_control =
            matches!(spec.purpose, Purpose::Probe { .. }) && options.timeout.is_none();
        let is_slower = self.larger_card_for(spec.purpose).is_some() && !follows_a_control;
        let slowdown = if is_slower { SLOWDOWN_ON_THE_HOST } else { 1 };
        Trial {
            timeout: Some(spec.timeout.saturating_mul(slowdown)),
            too_slow_after: spec.too_slow_after,
            stop: self.stops.next(spec.value, options.r#for),
            on_long_job: (self.cost.trials == 0 && !options.is_a_server())
                .then(|| self.progress.suggester_of_for()),
            keeps_a_failure: spec.purpose.cap().is_none(),
            keeps_an_unfinished_run: spec.keeps_an_unfinished_run,
            wants_footprint: spec.sizes_rounds && may_share,
            values: Values::from_iter(self.varied(spec)),
            ..Trial::of(options)
        }
    }

    /// The name of the parameter that `fit` varies, and its value in `spec`.
    fn varied(&self, spec: &TrialSpec) -> Option<(String, String)> {
        Some((self.prepared.case.fit.as_ref()?.parameter.clone(), spec.value?.to_string()))
    }

    /// Judges a trial that has ended, and writes it to the folder and the screen.
    fn record(
        &mut self,
        spec: &TrialSpec,
        name: TrialName,
        mut evidence: Evidence,
        copies: usize,
    ) -> Result<JudgedTrial> {
        // A scheduler signals all of a job's processes, and a workload may then exit 0 unfinished.
        if interrupt::check().is_err() {
            (evidence.ending, evidence.startup) = (Ending::Stopped, None);
        }
        evidence.confirm_cap(self.opened()?)?;
        if self.card.is_none() {
            self.aim_at(evidence.usages.first().and_then(|usage| usage.gpu_index));
        }
        evidence.problem = evidence.problem.take().or(self.change_of_gpus(&evidence, spec.purpose));
        let gpu = self.card.map(|card| card.index);
        let surroundings = Surroundings { method: self.method, gpu, was_alone: copies == 1 };
        let trial = JudgedTrial {
            value: spec.value,
            log: name.log.clone(),
            ..JudgedTrial::new(evidence, spec.purpose, &spec.standard, surroundings)
        };
        let case = self.prepared.case;
        let row =
            trial_row(&trial, &case.name_at(spec.value), name, self.method, self.card, copies);
        let state = JournalState {
            stage: self.stage,
            offer: self.offer,
            copies,
            trial: trial.counts_on_resume().then_some(&trial),
        };
        let written = changed_files(std::mem::take(&mut self.files_at_start)).collect();
        let state = serde_json::to_value(state)?;
        self.folder.add_trial(&case.name, &row, self.cost().time, written, state)?;
        self.cost.trials += 1;
        self.note_how_far_it_got(&trial);
        self.progress.trial_ended(
            &row,
            &trial,
            self.varied(spec),
            &self.folder.path,
            self.gpus.len() > 1,
        );
        interrupt::check()?;
        trial.evidence.problem.clone().map_or(Ok(trial), |problem| Err(problem.into()))
    }

    /// The error for a trial that used other GPUs than the first control. Each GPU is searched from
    /// what the controls did on it, so they must all use the same ones. A trial under a cap that
    /// moves to another GPU is only degraded, unless `--allow-partial` would let it pass.
    fn change_of_gpus(&self, evidence: &Evidence, purpose: Purpose) -> Option<Failure> {
        let used: BTreeSet<_> =
            evidence.usages.iter().filter_map(|usage| usage.gpu_index).collect();
        let lacks_one = purpose.cap().is_none()
            && evidence.has_succeeded()
            && !used.is_empty()
            && used != self.gpus;
        let adds_one = !used.is_subset(&self.gpus)
            && (purpose.cap().is_none() || self.options().allow_partial);
        (!self.gpus.is_empty() && (lacks_one || adds_one)).then(|| {
            Status::SeveralGpus.because(format!(
                "the workload used GPU {} at first, and then GPU {}. Make it keep to the same \
                 ones, or confine it with --gpu",
                self.gpus.iter().join(" and "),
                used.iter().join(" and ")
            ))
        })
    }
}
