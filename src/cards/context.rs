//! How much the contexts of a measured run would take on another card.

use super::Target;
use super::chip::Chip;
use crate::io::size::Mib;

/// The CUDA contexts that one replica had on one GPU.
#[derive(Clone, Copy)]
pub struct Contexts {
    processes: u64,
    /// What they took together, if the results say.
    measured: Option<Mib>,
    /// The processor of the card that they were on, if the catalogue has it.
    chip: Option<Chip>,
}

impl Contexts {
    /// The contexts of a stored row, from its cells of these names.
    pub fn stored(
        processes: Option<u32>,
        context_mib: Option<Mib>,
        environment: &str,
        chip: Option<Chip>,
    ) -> Self {
        // Older results have no count. Their contexts' size shows it, unless that has all the kernels.
        let by_size = || {
            let (all, each) = (context_mib?, chip?.context());
            (!environment.contains("CUDA_MODULE_LOADING=EAGER")).then(|| (all + each / 2) / each)
        };
        let processes = processes.map(u64::from).or_else(by_size).unwrap_or(1).max(1);
        Self { processes, measured: context_mib, chip }
    }

    /// Those of a program of which at most the number of `processes` is known.
    pub fn counted(processes: Option<u32>, chip: Option<Chip>) -> Self {
        Self { processes: processes.unwrap_or(1).max(1).into(), measured: None, chip }
    }

    /// Like [`Self::change_on`], but zero unless they are known to grow.
    pub fn growth_on(self, target: &Target) -> Mib {
        target.chip.and_then(|chip| self.change_on(chip)).unwrap_or(0).max(0) as Mib
    }

    /// An estimate of how much more they take on a card with the `other` processor.
    pub fn change_on(self, other: Chip) -> Option<i64> {
        let all_on = |chip: Chip| (self.processes * chip.context()) as i64;
        Some(match self.chip {
            // Whatever else was counted as context, such as eagerly loaded kernels, carries over.
            Some(own) => all_on(other) - all_on(own),
            // On an unknown card that part cannot be told, so nothing is taken off.
            None => (all_on(other) - self.measured? as i64).max(0),
        })
    }
}
