//! The lines to paste into a deployment, for each case on its best card.

use super::choices::Scheduler;
use super::{CapacityPlan, Demand, Fit, Need, PlanChoices, Sizing, Target, Verdict};
use crate::io::console::printable;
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
                return format!("{case}: {} on any of these cards", verdict.words());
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
            let lines = lines(scheduler, target, fit, need, choices.shards_per_gpu.map(u64::from));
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
) -> String {
    let (gpus, per_card) = (need.gpus, fit.packing().map_or(1, |packing| packing.replicas_per_gpu));
    // A replica's share of a card that has `parts` parts. `None` if it has its cards to itself.
    let share_of = |parts: u64| {
        fit.packing()
            .filter(|_| per_card > 1 && gpus == 1)
            .map(|packing| (packing.need * parts).div_ceil(target.usable))
    };
    match scheduler {
        Scheduler::Hami => {
            let note = if per_card > HAMI_TASKS {
                format!(
                    "# {per_card} fit on one card, if deviceSplitCount is raised from its default \
                     of {HAMI_TASKS}.\n"
                )
            } else {
                String::new()
            };
            // Without it, HAMi takes any card with room, where the need may be another.
            let kind = card_names(target).map(|names| {
                format!(
                    "# In the pod. HAMi takes any card whose name contains one of these.\nmetadata:\n  \
                     annotations:\n    nvidia.com/use-gputype: {names}\n# In its container.\n"
                )
            });
            let kind = or_empty(kind);
            format!(
                "{note}{kind}resources:\n  limits:\n    nvidia.com/gpu: {gpus}\n    nvidia.com/gpumem: \
                 {}",
                need.recommended
            )
        }
        Scheduler::Mig => {
            let profile = target
                .slice
                .as_ref()
                .map(|slice| slice.profile.replace('+', "."))
                .unwrap_or_default();
            format!("resources:\n  limits:\n    nvidia.com/mig-{profile}: 1")
        }
        Scheduler::Ray => {
            let share =
                share_of(RAY_PARTS).map_or(gpus as f64, |parts| parts as f64 / RAY_PARTS as f64);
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

/// The names that NVML may give `target`'s card, as a YAML string. `None` for a bare size.
fn card_names(target: &Target) -> Option<String> {
    // HAMi splits the list at commas, and an empty part would match every card.
    let names = target.nvml_names.iter().map(|name| name.replace(',', " ")).unique().join(",");
    (target.sizing != Sizing::Cap).then(|| serde_json::json!(printable(&names)).to_string())
}

/// The usual name of `target` as a type of Slurm's generic resource.
fn slurm_type(target: &Target) -> String {
    let tame = |it: char| if it.is_ascii_alphanumeric() || ".-+".contains(it) { it } else { '_' };
    target.short_name.chars().map(tame).collect()
}
