//! One row of a catalogue, checked and made into a card or a slice.

use crate::cards::chip::Chip;
use crate::cards::target::{Sizing, Slice, Target, spelling};
use crate::io::size::{self, Mib};
use serde::Deserialize;

/// What is taken off nvidia-smi's total for a MIG slice, where CUDA's total is unknown.
const SLICE_ALLOWANCE: Mib = 256;

/// One row of `gpus.csv`, or of a `--catalogue` file.
#[derive(Deserialize)]
pub struct CatalogueEntry {
    name: String,
    short_name: Option<String>,
    mig_profile: Option<String>,
    max_instances: Option<u64>,
    /// The total that nvidia-smi shows. The aliases are that tool's own names for the column.
    #[serde(alias = "memory.total_[mib]", alias = "memory.total")]
    smi_total_mib: Option<Mib>,
    /// The total that CUDA reports, which is what a program can use.
    cuda_total_mib: Option<Mib>,
    /// Another name for `cuda_total_mib`.
    usable_mib: Option<Mib>,
    /// Other names that NVML gives the card, joined by `;`.
    #[serde(default)]
    nvml_names: String,
    /// The chip's generation, such as 8.6.
    compute_capability: Option<f64>,
    /// The number of the chip's streaming multiprocessors.
    sms: Option<u32>,
    /// Ray's `accelerator_type` for the card.
    ray_type: Option<String>,
    price: Option<f64>,
}

impl CatalogueEntry {
    /// The size as the row gives it, in whichever column.
    pub fn written_size(&self) -> Option<Mib> {
        self.cuda_total_mib.or(self.usable_mib).or(self.smi_total_mib)
    }

    /// Checks the row, and makes its card or slice. `namesake` is the card that the catalogue already
    /// has under this name, from which a missing short name or chip is taken.
    pub fn into_target(self, namesake: Option<&Target>) -> Result<Target, String> {
        if spelling(&self.name).is_empty() {
            return Err("a card needs a name".into());
        }
        let (usable, sizing) = self.usable_size(namesake)?;
        // A size in GiB would make a card that nothing fits.
        if !(512..=size::LARGEST_MIB).contains(&usable) {
            return Err(format!(
                "that leaves {usable} MiB to use: sizes are MiB, from 512 to 16 TiB"
            ));
        }
        let chip = self.chip()?.or(namesake.and_then(|card| card.chip));
        let short_name = self.short_name.or(namesake.map(|card| card.short_name.clone()));
        let mut target = Target::new(&self.name, short_name, usable, sizing);
        let others = self.nvml_names.split(';').filter(|name| !spelling(name).is_empty());
        target.spellings.extend(others.clone().map(spelling));
        target.nvml_names.extend(others.map(|name| name.trim().to_owned()));
        target.smi_total = self.smi_total_mib;
        target.chip = chip;
        target.ray_type = self.ray_type;
        target.price = self.price;
        match self.mig_profile {
            Some(profile) => into_slice(target, profile, self.max_instances),
            None => Ok(target),
        }
    }

    /// The memory that CUDA can use on the card, and how that figure was come by.
    fn usable_size(&self, namesake: Option<&Target>) -> Result<(Mib, Sizing), String> {
        if let Some(usable) = self.cuda_total_mib.or(self.usable_mib) {
            return Ok((usable, Sizing::Catalogue));
        }
        let total = self.smi_total_mib.ok_or("a card needs cuda_total_mib or smi_total_mib")?;
        if self.mig_profile.is_some() {
            return Ok((total.saturating_sub(SLICE_ALLOWANCE), Sizing::Allowance));
        }
        // A known card with the same total in nvidia-smi has the same in CUDA too.
        Ok(match namesake.filter(|card| card.smi_total == Some(total)) {
            Some(card) => (card.usable, card.sizing),
            None => (total.saturating_sub(allowance(total)), Sizing::Allowance),
        })
    }

    /// The card's processor, if the row describes it.
    fn chip(&self) -> Result<Option<Chip>, String> {
        match (self.compute_capability, self.sms) {
            (Some(capability @ 1.0..100.0), Some(sms @ 1..=10_000)) => {
                let tenths = (capability * 10.0).round() as u32;
                Ok(Some(Chip { capability: (tenths / 10, tenths % 10), sms }))
            }
            (None, None) => Ok(None),
            _ => Err("give both a compute_capability, such as 8.6, and its sms".into()),
        }
    }
}

/// Makes `target`, which is named after its card, into that card's MIG slice with this `profile`.
fn into_slice(
    mut target: Target,
    profile: String,
    max_instances: Option<u64>,
) -> Result<Target, String> {
    if !profile.chars().all(|it| it.is_ascii_alphanumeric() || ".+-".contains(it)) {
        return Err(format!("{profile:?} is no MIG profile, such as 1g.10gb"));
    }
    let count = max_instances.filter(|count| (1..=64).contains(count));
    let count = count.ok_or("a MIG profile needs max_instances, from 1 to 64")?;
    let card = target.short_name;
    target.short_name = format!("{card}:{profile}");
    target.name = format!("{} MIG {profile}", target.name);
    target.slice = Some(Slice { profile, count, card });
    Ok(target)
}

/// What to take off nvidia-smi's total to estimate CUDA's. No card in the catalogue loses more.
fn allowance(smi_total: Mib) -> Mib {
    512 + smi_total / 200
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::sheet::{Row, Sheet};

    #[test]
    fn the_allowance_covers_every_card_whose_two_totals_are_known() {
        let mut known = 0;
        let check = |row: Row| {
            if let CatalogueEntry {
                smi_total_mib: Some(smi),
                cuda_total_mib: Some(cuda),
                name,
                ..
            } = row.parse()?
            {
                assert!(smi - allowance(smi) <= cuda, "{name}");
                known += 1;
            }
            Ok(())
        };
        Sheet::parse(String::new(), include_str!("../gpus.csv").into(), "name")
            .unwrap()
            .for_each(check)
            .unwrap();
        assert!(known > 20);
    }
}
