//! Holds programs that ran together against runs of each one alone, where the judge asks for that.

use crate::cap::CapMethod;
use crate::cards::Offer;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::message::Message;
use crate::io::size::Mib;
use crate::judge::{
    CapTrials, FailedControl, JudgedTrial, NextRun, Purpose, Question, Standard, Surroundings,
    controls,
};
use crate::scenario::Options;
use crate::system::interrupt;
use crate::trial::{Evidence, Runner, Trial};
use anyhow::{Result, bail};
use tempfile::NamedTempFile;

/// One workload among those that shared a cap.
pub struct Sharer<'a> {
    pub name: &'a str,
    pub runner: &'a Runner<'a>,
    pub options: &'a Options,
}

impl Sharer<'_> {
    /// Judges each of its `copies`, which all exited 0 within `cap`.
    pub fn judge(
        &self,
        copies: &[Evidence],
        cap: Mib,
        capper: &mut dyn CapMethod,
    ) -> Result<Vec<JudgedTrial>> {
        if copies.iter().any(|copy| copy.had_idle_load) {
            let cause = controls::idle_load(self.options);
            bail!(Status::NoGpuUse.because(format!("{}: {cause}", self.name)));
        }
        let mut trials = CapTrials::new(self.options, Question::Together);
        let (purpose, beside_others) = (Purpose::Limit(cap), self.surroundings(false));
        for copy in copies {
            trials.add_probe(JudgedTrial::new(
                copy.clone(),
                purpose,
                &trials.standard(),
                beside_others,
            ));
        }
        while trials.next_step().map_err(|failure| self.not_compared(&failure))?
            == Some(NextRun::Control)
        {
            if !trials.has_had_a_control() {
                console::note(format_args!(
                    "minvram: {} asked how large the card is, so it now runs alone with no cap, \
                     to show its whole job",
                    console::printable(self.name)
                ));
            }
            match self.run_alone(capper)? {
                Ok(control) => trials.add_control(control),
                Err(failure) => trials.failed_controls.push(FailedControl { trial: None, failure }),
            }
        }
        Ok(trials.probes)
    }

    /// Runs it with no cap, and hides its output. The inner error says why that is no control.
    fn run_alone(&self, capper: &mut dyn CapMethod) -> Result<Result<Evidence, Failure>> {
        let log = NamedTempFile::new()?;
        let trial = Trial { log: Some(log.reopen()?), ..Trial::of(self.options) };
        let evidence = self.runner.run(capper, None, trial)?;
        interrupt::check()?;
        let standard = Standard::for_a_control(self.options);
        let run =
            JudgedTrial::new(evidence, Purpose::Comparison, &standard, self.surroundings(true));
        let fault = controls::fault_of(&run, self.options, Offer::Everything)
            .map(|(status, cause)| status.because(Message::quoting(cause, log.path())));
        Ok(run.evidence.problem.clone().or(fault).map_or(Ok(run.evidence), Err))
    }

    fn surroundings(&self, was_alone: bool) -> Surroundings {
        Surroundings { method: self.options.method, gpu: None, was_alone }
    }

    fn not_compared(&self, failure: &Failure) -> Failure {
        let start = format!("{} has no run alone to be compared with: ", self.name);
        failure.status().because(failure.reason().after(start))
    }
}
