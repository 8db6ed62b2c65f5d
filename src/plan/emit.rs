//! The lines to paste into a deployment, for each case on its best card.

use super::choices::Scheduler;
use super::{CapacityPlan, Demand, Fit, Need, PlanChoices, Verdict};
use crate::cards::{Catalogue, Sizing, Target};
use crate::io::console::printable;
use crate::io::size::Mib;
use crate::io::words::or_empty;
use itertools::Itertools;

/// The most tasks that HAMi puts on a card: its `deviceSplitCount`, unless a site changes it.
const HAMI_TASKS: u64 = 10;
/// Ray counts a fraction of a resource in this many parts.
const RAY_PARTS: u64 = 10_000;
/// The shards for each GPU in Slurm's example, shown when `--shards-per-gpu` is not given.
const EXAMPLE_SHARDS: u64 = 100;

/// What `--emit` prints.
pub struct Lines {
    pub text: String,
    /// `Fits`, or else why a case has only a comment and no lines. `DoesNotFit` takes priority.
    pub verdict: Verdict,
}

impl CapacityPlan {
    /// Writes a block of lines for each case. `None` without `--emit`.
    pub fn emit(&self, choices: &PlanChoices) -> Option<Lines> {
        let (scheduler, mut worst) = (choices.emit?, Verdict::Fits);
        let mut block = |(demand, fits): (&Demand, &[Fit])| {
            // Debug quoting escapes all that YAML, Python or a shell takes for the end of a line.
            let case = format!("# {:?}", &*demand.case);
            let Some((target, fit, need)) =
                self.best(fits).and_then(|(target, fit)| Some((target, fit, fit.need.as_ref()?)))
            else {
                let verdict =
                    fits.iter().map(|fit| fit.verdict).min().unwrap_or(Verdict::NotMeasured);
                worst = if worst == Verdict::DoesNotFit { worst } else { verdict };
                let why = or_empty(
                    fits.iter()
                        .find_map(|fit| fit.dropped_by)
                        .map(|cuda| format!(", of which CUDA {cuda} has dropped some")),
                );
                return format!("{case}: {} on any of these cards{why}", verdict.words());
            };
            let warnings = need
                .warnings
                .iter()
                .map(|code| format!(", warning {:?}", code.to_string()))
                .join("");
            let tight = fit
                .packing()
                .filter(|&packing| packing.replicas_per_gpu > 1 && fit.is_tight(packing));
            let warnings = warnings
                + &or_empty(tight.map(|it| {
                    format!(
                        "\n# The last of {} on a card is too close to call.",
                        it.replicas_per_gpu
                    )
                }));
            let shards = choices.shards_per_gpu.map(u64::from);
            let lines = lines(scheduler, target, fit, need, shards, &self.catalogue);
            format!(
                "{case} on {:?}: {}, {}{warnings}\n{lines}",
                target.name,
                fit.verdict.words(),
                self.basis_words(fit.basis, demand.cards())
            )
        };
        let is_yaml = matches!(scheduler, Scheduler::Hami | Scheduler::Mig);
        let text = self.cases().map(&mut block).join(if is_yaml { "\n---\n" } else { "\n\n" });
        Some(Lines { text, verdict: worst })
    }
}

/// The lines that ask `scheduler` for one replica's resources on `target`.
fn lines(
    scheduler: Scheduler,
    target: &Target,
    fit: &Fit,
    need: &Need,
    shards: Option<u64>,
    catalogue: &Catalogue,
) -> String {
    let (gpus, per_card) = (need.gpus, fit.packing().map_or(1, |packing| packing.replicas_per_gpu));
    // A replica's share of a card that has `parts` parts. `None` if it has its cards to itself.
    let share_of = |parts: u64| {
        fit.packing()
            .filter(|_| per_card > 1 && gpus == 1)
            .map(|packing| (packing.need * parts).div_ceil(target.usable))
    };
    match scheduler {
        Scheduler::Hami => hami_lines(target, need, per_card, catalogue),
        Scheduler::Mig => {
            let profile = target
                .slice
                .as_ref()
                .map(|slice| slice.profile.replace('+', "."))
                .unwrap_or_default();
            format!("resources:\n  limits:\n    nvidia.com/mig-{profile}: 1")
        }
        Scheduler::Ray => {
            let share = share_of(RAY_PARTS).map_or(gpus as f64, ray_fraction);
            let kind = target
                .ray_type
                .as_ref()
                .map(|kind| format!(", accelerator_type={}", serde_json::json!(kind)));
            format!(
                "# Ray does not enforce this, and does not know a card's size: it holds for {} \
                 MiB.\n@ray.remote(num_gpus={share}{})",
                target.usable,
                kind.unwrap_or_default()
            )
        }
        Scheduler::Slurm => {
            let note = "# Your site may call the type otherwise: see sinfo -o %G.\n";
            let kind = slurm_type(target);
            match (shards, share_of(shards.unwrap_or(EXAMPLE_SHARDS))) {
                (Some(_), Some(share)) => {
                    format!(
                        "{note}# Slurm does not enforce this.\n#SBATCH --gres=shard:{kind}:{share}"
                    )
                }
                (None, Some(share)) => format!(
                    "{note}# To share the card, give --shards-per-gpu. With {EXAMPLE_SHARDS}, this \
                     would be --gres=shard:{kind}:{share}.\n#SBATCH --gres=gpu:{kind}:1"
                ),
                (_, None) => format!("{note}#SBATCH --gres=gpu:{kind}:{gpus}"),
            }
        }
    }
}

/// The fraction that Ray takes for at least so many `parts`. It cuts the product off, and 0.3334 times
/// 10,000 is just under 3,334.
fn ray_fraction(parts: u64) -> f64 {
    let fraction = |parts: u64| parts as f64 / RAY_PARTS as f64;
    let is_whole = (fraction(parts) * RAY_PARTS as f64) as u64 >= parts;
    fraction(if is_whole { parts } else { parts + 1 })
}

/// The lines with which HAMi puts at most `per_card` replicas on `target`, and none on another model.
fn hami_lines(target: &Target, need: &Need, per_card: u64, catalogue: &Catalogue) -> String {
    // HAMi packs by nvidia-smi's total, some of which no program can use. Unless its count of tasks
    // stops it first, each must ask for so much that one more has no room.
    let total = target.smi_total.filter(|&total| total > target.usable);
    let crowding_out = total.filter(|_| per_card < HAMI_TASKS).map(|it| it / (per_card + 1) + 1);
    let asked: Mib = need.recommended.max(crowding_out.unwrap_or(0));
    let mut lines = Vec::new();
    if per_card > HAMI_TASKS {
        lines.push(format!(
            "# {per_card} fit on one card, if deviceSplitCount is raised from its default of \
             {HAMI_TASKS} to that, and no higher."
        ));
    }
    if asked > need.recommended {
        lines.push(format!(
            "# It needs {} MiB. Asking for more keeps HAMi from putting over {per_card} on a card.",
            need.recommended
        ));
    }
    lines.extend(total.map(|total| {
        let usable_share = (100 * target.usable / total) as f64 / 100.0;
        format!("# To put other cases on the same card, set deviceMemoryScaling to {usable_share}.")
    }));
    // Without a type, HAMi takes any card with room, where the need may be another.
    if target.sizing != Sizing::Cap {
        let is_within =
            |long: &str, short: &str| long.to_uppercase().contains(&short.to_uppercase());
        let own = &target.nvml_names;
        let others = catalogue.nvml_names().filter(|other| {
            own.iter().any(|name| is_within(other, name))
                && !own.iter().any(|name| is_within(name, other))
        });
        lines.push("# In the pod. HAMi takes any card whose name contains one of these.".into());
        lines.push("metadata:\n  annotations:".into());
        lines.push(format!("    nvidia.com/use-gputype: {}", hami_list(own.iter())));
        let others = Some(others.collect_vec()).filter(|all| !all.is_empty());
        lines
            .extend(others.map(|all| {
                format!("    nvidia.com/nouse-gputype: {}", hami_list(all.into_iter()))
            }));
        lines.push("# In its container.".into());
    }
    lines.push(format!(
        "resources:\n  limits:\n    nvidia.com/gpu: {}\n    nvidia.com/gpumem: {asked}",
        need.gpus
    ));
    lines.join("\n")
}

/// The `names` of cards, as a YAML string.
fn hami_list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    // HAMi splits the list at commas, and an empty part would match every card.
    let names = names.map(|name| name.replace(',', " ")).unique().join(",");
    serde_json::json!(printable(&names)).to_string()
}

/// The usual name of `target` as a type of Slurm's generic resource.
fn slurm_type(target: &Target) -> String {
    let tame = |it: char| if it.is_ascii_alphanumeric() || ".-+".contains(it) { it } else { '_' };
    target.short_name.chars().map(tame).collect()
}
