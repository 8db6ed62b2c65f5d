//! The commands that would replace an estimate with a measurement.

use crate::cards::{Sizing, Target};
use crate::io::secrets::HIDDEN;
use crate::io::size::Mib;
use crate::plan::CapacityPlan;
use crate::render::table::NextCommand;
use crate::results::workload_words;
use crate::scenario::{CaseName, ValueRange, quoted};

/// A parameter whose largest value is wanted. `scenario` and `model` may be empty.
pub struct WantedValue<'a> {
    /// The case, without that parameter.
    pub case: &'a CaseName,
    pub parameter: &'a str,
    pub scenario: &'a str,
    pub model: &'a str,
    pub is_on_vllm: bool,
    /// Whether the answer depends on options that the suggested command does not have.
    pub has_options: bool,
}

impl CapacityPlan {
    /// The `fit` command that measures the largest value for `target`, which `cap` imitates.
    pub(super) fn fit_command(
        &self,
        question: &WantedValue,
        range: ValueRange,
        target: &Target,
        cap: Mib,
    ) -> NextCommand {
        let WantedValue { case, parameter, scenario, model, is_on_vllm, has_options } = *question;
        let range = ValueRange { high: range.high.min(u32::MAX.into()), ..range };
        let mut words = vec!["--param".into(), format!("{parameter}={range}")];
        words.extend(case.param_flags(|_, label| scenario.is_empty() || can_be_typed(label)));
        words.extend(["--runtime", "vllm"].into_iter().filter(|_| is_on_vllm).map(String::from));
        words.extend(workload_words(scenario, model));
        let card = target.label();
        let cap =
            if cap < target.usable { format!("--cap {cap}MiB") } else { self.cap_flag(target) };
        let options = if has_options { ", add the same options to" } else { "" };
        NextCommand {
            purpose: format!("To settle it for {card}{options}"),
            line: format!("minvram fit {cap} {}", quoted(&words)),
        }
    }

    /// The flag that gives a run the memory of `target`.
    pub(super) fn cap_flag(&self, target: &Target) -> String {
        match target.sizing {
            Sizing::Catalogue | Sizing::Allowance if !self.has_own_cards => {
                format!("--like {}", target.short_name)
            }
            _ => format!("--cap {}MiB", target.usable),
        }
    }
}

/// Whether `--param` can give the value that has this `label`. Any other is left to its scenario.
fn can_be_typed(label: &str) -> bool {
    !label.is_empty() && label.trim() == label && !label.contains(',') && !label.starts_with(HIDDEN)
}
