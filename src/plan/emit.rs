//! The lines to paste into a deployment, for each case on its best card.

use super::capacity::BestCard;
use super::choices::Scheduler;
use super::{CapacityPlan, CardFit, Demand, PlanChoices, PlanVerdict};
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
pub struct SchedulerLines {
    pub text: String,
    /// `Fits`, or else why a case has only a comment and no lines. `DoesNotFit` takes priority.
    pub verdict: PlanVerdict,
}

impl CapacityPlan {
    /// Writes a block of lines for each case. `None` without `--emit`.
    pub fn emit(&self, choices: &PlanChoices) -> Option<SchedulerLines> {
        let (scheduler, shards) = (choices.emit?, choices.shards_per_gpu.map(u64::from));
        let (mut blocks, mut worst) = (Vec::new(), PlanVerdict::Fits);
        for (demand, fits) in self.cases() {
            // Debug quoting escapes all that YAML, Python or a shell takes for the end of a line.
            let case = format!("# {:?}", &*demand.case);
            let Some(best) = self.best(fits) else {
                let verdict =
                    fits.iter().map(|fit| fit.verdict).min().unwrap_or(PlanVerdict::NotMeasured);
                if worst != PlanVerdict::DoesNotFit {
                    worst = verdict;
                }
                blocks.push(format!("{case}: {}", why_no_lines(verdict, fits)));
                continue;
            };
            let lines = match scheduler {
                Scheduler::Hami => hami_lines(best, &self.catalogue),
                Scheduler::Mig => mig_lines(best.target),
                Scheduler::Ray => ray_lines(best),
                Scheduler::Slurm => slurm_lines(best, shards),
            };
            blocks.push(format!("{case} {}\n{lines}", self.comment_on(best, demand)));
        }
        let is_yaml = matches!(scheduler, Scheduler::Hami | Scheduler::Mig);
        Some(SchedulerLines {
            text: blocks.join(if is_yaml { "\n---\n" } else { "\n\n" }),
            verdict: worst,
        })
    }

    /// The rest of the comment that opens a case's block: its card, how sure that is, and any
    /// warnings.
    fn comment_on(
        &self,
        BestCard { target, fit, need, packing }: BestCard,
        demand: &Demand,
    ) -> String {
        let basis = self.basis_words(fit.basis, demand.cards());
        let mut comment = format!("on {:?}: {}, {basis}", target.name, fit.verdict.words());
        for code in &need.warnings {
            comment += &format!(", warning {:?}", code.title());
        }
        let count = packing.replicas_per_gpu;
        if count > 1 && fit.is_tight(packing) {
            comment += &format!("\n# The last of {count} on a card is too close to call.");
        }
        comment
    }
}

/// Why a case has no lines, given the best `verdict` among its `fits`.
fn why_no_lines(verdict: PlanVerdict, fits: &[CardFit]) -> String {
    let cuda = fits.iter().find_map(|fit| fit.dropped_by);
    let why = or_empty(cuda.map(|cuda| format!(", of which CUDA {cuda} has dropped some")));
    format!("{} on any of these cards{why}", verdict.words())
}

/// How many of a card's `parts` one replica takes. `None` if it has its cards to itself.
fn share_of(BestCard { target, need, packing, .. }: BestCard, parts: u64) -> Option<u64> {
    let is_sharing = packing.replicas_per_gpu > 1 && need.gpus == 1;
    is_sharing.then(|| (packing.need * parts).div_ceil(target.usable))
}

fn mig_lines(target: &Target) -> String {
    let profile = or_empty(target.slice.as_ref().map(|slice| slice.profile.replace('+', ".")));
    format!("resources:\n  limits:\n    nvidia.com/mig-{profile}: 1")
}

fn ray_lines(best: BestCard) -> String {
    let share = share_of(best, RAY_PARTS).map_or(best.need.gpus as f64, ray_fraction);
    let kind = best.target.ray_type.as_ref();
    format!(
        "# Ray does not enforce this, and does not know a card's size: it holds for {} \
                 MiB.\n@ray.remote(num_gpus={share}{})",
        best.target.usable,
        or_empty(kind.map(|kind| format!(", accelerator_type={}", serde_json::json!(kind))))
    )
}

/// The lines for Slurm, at a site that gives each GPU so many `shards`.
fn slurm_lines(best: BestCard, shards: Option<u64>) -> String {
    let note = "# Your site may call the type otherwise: see sinfo -o %G.\n";
    let kind = slurm_type(best.target);
    match (shards, share_of(best, shards.unwrap_or(EXAMPLE_SHARDS))) {
        (Some(_), Some(share)) => {
            format!("{note}# Slurm does not enforce this.\n#SBATCH --gres=shard:{kind}:{share}")
        }
        (None, Some(share)) => format!(
            "{note}# To share the card, give --shards-per-gpu. With {EXAMPLE_SHARDS}, this would \
                     be --gres=shard:{kind}:{share}.\n#SBATCH --gres=gpu:{kind}:1"
        ),
        (_, None) => format!("{note}#SBATCH --gres=gpu:{kind}:{}", best.need.gpus),
    }
}

/// The fraction for which Ray reserves at least so many `parts`. Ray rounds down, and in floating
/// point 0.3334 times 10,000 is just under 3,334.
fn ray_fraction(parts: u64) -> f64 {
    let fraction = |parts: u64| parts as f64 / RAY_PARTS as f64;
    let is_whole = (fraction(parts) * RAY_PARTS as f64) as u64 >= parts;
    fraction(if is_whole { parts } else { parts + 1 })
}

/// The lines with which HAMi puts no more replicas on the card than fit, and none on another model.
fn hami_lines(BestCard { target, need, packing, .. }: BestCard, catalogue: &Catalogue) -> String {
    let per_card = packing.replicas_per_gpu;
    // HAMi packs by nvidia-smi's total, some of which no program can use. Unless its count of tasks
    // stops it first, each must ask for so much that one more has no room.
    let total = target.smi_total.filter(|&total| total > target.usable);
    let asked: Mib = match total {
        Some(total) if per_card < HAMI_TASKS => need.recommended.max(total / (per_card + 1) + 1),
        _ => need.recommended,
    };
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
    if let Some(total) = total {
        let usable_share = (100 * target.usable / total) as f64 / 100.0;
        lines.push(format!(
            "# To put other cases on the same card, set deviceMemoryScaling to {usable_share}."
        ));
    }
    // Without a type, HAMi takes any card with room, on which the need may differ.
    if target.sizing != Sizing::Cap {
        lines.push("# In the pod. HAMi takes any card whose name contains one of these.".into());
        lines.push("metadata:\n  annotations:".into());
        lines.push(format!("    nvidia.com/use-gputype: {}", hami_list(&target.nvml_names)));
        let others = lookalikes(target, catalogue);
        if !others.is_empty() {
            lines.push(format!("    nvidia.com/nouse-gputype: {}", hami_list(&others)));
        }
        lines.push("# In its container.".into());
    }
    lines.push(format!(
        "resources:\n  limits:\n    nvidia.com/gpu: {}\n    nvidia.com/gpumem: {asked}",
        need.gpus
    ));
    lines.join("\n")
}

/// The names of other cards that contain a name of `target`, as "L40S" contains "L4".
fn lookalikes(target: &Target, catalogue: &Catalogue) -> Vec<String> {
    let contains = |long: &str, short: &str| long.to_uppercase().contains(&short.to_uppercase());
    let own = &target.nvml_names;
    let is_a_lookalike = |other: &&String| {
        own.iter().any(|name| contains(other, name))
            && !own.iter().any(|name| contains(name, other))
    };
    catalogue.nvml_names().filter(is_a_lookalike).cloned().collect()
}

/// The `names` of cards, as a YAML string.
fn hami_list(names: &[String]) -> String {
    // HAMi splits the list at commas, and an empty part would match every card.
    let names = names.iter().map(|name| name.replace(',', " ")).unique().join(",");
    serde_json::json!(printable(&names)).to_string()
}

/// The usual name of `target` as a type of Slurm's generic resource.
fn slurm_type(target: &Target) -> String {
    let tame = |it: char| if it.is_ascii_alphanumeric() || ".-+".contains(it) { it } else { '_' };
    target.short_name.chars().map(tame).collect()
}
