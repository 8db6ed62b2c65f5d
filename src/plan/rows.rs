//! A plan as CSV. Columns may be added, but never renamed or removed.

use super::card_fit::{Packing, dropped_words};
use super::largest_values::{LargestValues, ValueBounds};
use super::{CapacityPlan, CardFit, Demand, PlanBasis, PlanVerdict};
use crate::cards::{Sizing, Target};
use crate::io::size::Mib;
use crate::results::{rounded, spreadsheet_text};
use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

/// One case on one target. The fields are the columns, which `docs/reference/planning.md`
/// describes.
#[derive(Default, Serialize)]
struct PlanRow {
    case: String,
    gpu: String,
    usable_mib: Mib,
    need_mib: Option<Mib>,
    replicas_per_gpu: Option<u64>,
    gpus_needed: Option<u64>,
    basis: Option<PlanBasis>,
    verdict: Option<PlanVerdict>,
    replicas: Option<u64>,
    spare_mib: Option<Mib>,
    cost: Option<f64>,
    shared_need_mib: Option<Mib>,
    shared_replicas_per_gpu: Option<u64>,
    enforced_need_mib: Option<Mib>,
    enforced_replicas_per_gpu: Option<u64>,
    cautious_replicas_per_gpu: Option<u64>,
    gpus_per_replica: Option<u64>,
    gpu_name: String,
    usable_from: Option<Sizing>,
    measured_on: String,
    warnings: String,
    note: Option<String>,
    parameter: String,
    largest_at_least: Option<u64>,
    largest_under: Option<u64>,
    context_change_mib: Option<i64>,
}

impl PlanRow {
    /// The cells that `case` and `target` alone decide.
    fn new(case: &str, target: &Target) -> Self {
        Self {
            case: spreadsheet_text(case),
            gpu: spreadsheet_text(&target.short_name),
            usable_mib: target.usable,
            gpu_name: spreadsheet_text(&target.name),
            usable_from: Some(target.sizing),
            ..Self::default()
        }
    }

    /// The row for how one case fits `target`.
    fn of_case(demand: &Demand, fit: &CardFit, target: &Target) -> Self {
        let (need, packing) = (fit.need.as_ref(), fit.packing());
        let is_known = fit.verdict != PlanVerdict::NotMeasured;
        let count = |packing: Option<Packing>| {
            is_known.then(|| packing.map_or(0, |packing| packing.replicas_per_gpu))
        };
        let other_note = if packing.is_some_and(|packing| fit.is_tight(packing)) {
            Some("the last replica on a card is too close to call")
        } else if !is_known {
            Some(demand.why_unmeasured)
        } else {
            None
        };
        Self {
            need_mib: fit.need_mib(),
            replicas_per_gpu: count(packing),
            gpus_needed: packing.map(|packing| packing.gpus_needed),
            basis: is_known.then_some(fit.basis),
            verdict: Some(fit.verdict),
            replicas: Some(demand.replicas),
            spare_mib: packing.map(|packing| packing.spare),
            cost: fit.cost(target).map(|cost| rounded(cost, 4)),
            shared_need_mib: need.and_then(|need| need.shared),
            shared_replicas_per_gpu: count(fit.shared),
            enforced_need_mib: need.map(|need| need.recommended),
            enforced_replicas_per_gpu: count(fit.enforced),
            cautious_replicas_per_gpu: fit.cautious_count(target),
            gpus_per_replica: need.map(|need| need.gpus),
            measured_on: spreadsheet_text(&need.iter().flat_map(|need| &need.cards).join(";")),
            warnings: spreadsheet_text(&need.iter().flat_map(|need| &need.warnings).join(";")),
            note: fit.remark(target).or(other_note.map(String::from)),
            context_change_mib: need.map(|need| need.context_change),
            ..Self::new(&demand.case, target)
        }
    }

    /// The row for the `bounds` that one case's answers from `minvram fit` give on `target`.
    fn of_largest(fitted: &LargestValues, bounds: ValueBounds, target: &Target) -> Self {
        let first = &fitted.rows[0];
        let mut codes = fitted.rows.iter().flat_map(|row| &row.warnings.0).unique();
        Self {
            basis: Some(bounds.basis),
            verdict: Some(match bounds.at_least {
                Some(_) => PlanVerdict::Fits,
                None if bounds.is_settled => PlanVerdict::DoesNotFit,
                None => PlanVerdict::NotMeasured,
            }),
            measured_on: spreadsheet_text(&fitted.cards().iter().unique().join(";")),
            warnings: spreadsheet_text(&codes.join(";")),
            note: bounds.dropped_by.map(dropped_words),
            parameter: spreadsheet_text(&first.parameter),
            largest_at_least: bounds.at_least,
            largest_under: bounds.under,
            ..Self::new(&first.case, target)
        }
    }
}

impl CapacityPlan {
    /// The plan as CSV, with a row for each case and target.
    pub fn csv(&self) -> Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for (demand, fits) in self.cases() {
            for (target, fit) in self.targets.iter().zip(fits) {
                writer.serialize(PlanRow::of_case(demand, fit, target))?;
            }
        }
        for (fitted, target) in self.fitted.iter().cartesian_product(&self.targets) {
            writer.serialize(PlanRow::of_largest(
                fitted,
                fitted.on(target, &self.catalogue),
                target,
            ))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}
