//! Holds a case's peak to its limit: one run with no cap, and a second before any bad news.

use super::{Gate, fullest};
use crate::cap::Method;
use crate::gate::{Finding, Limit};
use crate::io::exit::Status;
use crate::measure::controls;
use crate::measure::recorder::Stage;
use crate::measure::verdict::{Purpose, Recorded};
use crate::trial::{Evidence, Outcome};
use anyhow::{Result, bail};

impl Gate<'_, '_> {
    pub fn peak(&mut self, limit: &Limit) -> Result<Finding> {
        let first = self.run_uncapped()?;
        let is_over = |run: &Recorded| fullest(&run.evidence).peak > limit.mib;
        if first.outcome == Outcome::Pass && !is_over(&first) {
            return self.peak_within(&first.evidence, limit);
        }
        let second = self.run_uncapped()?;
        if let Err(failure) = controls::check(&second, self.recorder.subject, self.recorder.folder) {
            let room = self.highest_cap();
            let has_outgrown = |run: &Recorded| {
                let was_squeezed = run.evidence.had_neighbour && run.evidence.counts.driver_refusals > 0;
                run.evidence.counts.was_short() && (is_over(run) || (room >= limit.mib && !was_squeezed))
            };
            if failure.status() == Status::DoesNotFit && has_outgrown(&first) && has_outgrown(&second) {
                return Ok(Finding::TooLarge(failure));
            }
            bail!(failure);
        }
        if is_over(&second) {
            let is_first_higher = fullest(&first.evidence).peak > fullest(&second.evidence).peak;
            let higher = if first.outcome == Outcome::Pass && is_first_higher { first } else { second };
            return Ok(Finding::PeakOver(self.report(&higher.evidence)));
        }
        self.warnings.push(format!(
            "a first run peaked at {} MiB, and {}. A second one passed within the limit.",
            fullest(&first.evidence).peak,
            first.evidence.how_it_ended()
        ));
        self.peak_within(&second.evidence, limit)
    }

    fn peak_within(&mut self, control: &Evidence, limit: &Limit) -> Result<Finding> {
        let (counts, options) = (&control.counts, &self.recorder.subject.case.options);
        // Under ballast it is the driver that refuses, and a framework refuses out of sight.
        let may_have_met_max = counts.refusals() + counts.reclaims > 0
            || counts.read_free_size
            || options.method == Method::Fraction;
        if counts.cap_refusals > 0 || (options.max.is_some() && may_have_met_max) {
            bail!(
                Status::DoesNotFit
                    .because("--max may have held it down, so what it takes with no limit is unknown")
            );
        }
        self.look_for_kernels(control, limit)?;
        Ok(Finding::Within(self.report(control)))
    }

    fn run_uncapped(&mut self) -> Result<Recorded> {
        self.recorder.begin(Stage::Limit)?;
        self.recorder.run_alone(
            &mut *self.capper,
            controls::job(&self.recorder.subject.case.options, Purpose::Control),
        )
    }
}
