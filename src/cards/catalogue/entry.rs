//! One row of a catalogue, checked and made into a card or a slice.

use super::Catalogue;
use crate::cards::chip::Chip;
use crate::cards::target::{Sizing, Slice, Target, spelling};
use crate::io::size::{self, Mib};
use serde::Deserialize;

/// What is taken off nvidia-smi's total for a MIG slice, where CUDA's total is unknown.
const SLICE_ALLOWANCE: Mib = 256;

/// One row of `gpus.csv`, or of a `--catalogue` file.
#[derive(Deserialize)]
pub struct Entry {
    name: String,
    short_name: Option<String>,
    mig_profile: Option<String>,
    max_instances: Option<u64>,
    /// The other names are the header that nvidia-smi prints, and its query.
    #[serde(alias = "memory.total_[mib]", alias = "memory.total")]
    smi_total_mib: Option<Mib>,
    cuda_total_mib: Option<Mib>,
    /// Another name for `cuda_total_mib`.
    usable_mib: Option<Mib>,
    /// Other names that NVML gives the card, joined by `;`.
    #[serde(default)]
    nvml_names: String,
    /// Such as 8.6.
    compute_capability: Option<f64>,
    sms: Option<u32>,
    ray_type: Option<String>,
    price: Option<f64>,
}

impl Entry {
    /// Checks the row, and makes its target. With no short name, it takes that of the card of the
    /// same name in `known`.
    pub fn into_target(self, known: &Catalogue) -> Result<Target, String> {
        if spelling(&self.name).is_empty() {
            return Err("a card needs a name".into());
        }
        let namesake = known.card(&self.name);
        // A known card with the same total in nvidia-smi has the same in CUDA too.
        let twin = namesake
            .filter(|card| card.smi_total == self.smi_total_mib && self.mig_profile.is_none());
        let (usable, sizing) = match (self.cuda_total_mib.or(self.usable_mib), self.smi_total_mib) {
            (Some(usable), _) => (usable, Sizing::Catalogue),
            (None, Some(total)) if self.mig_profile.is_some() => {
                (total.saturating_sub(SLICE_ALLOWANCE), Sizing::Allowance)
            }
            (None, Some(total)) => twin
                .map_or((total.saturating_sub(allowance(total)), Sizing::Allowance), |card| {
                    (card.usable, card.sizing)
                }),
            (None, None) => return Err("a card needs cuda_total_mib or smi_total_mib".into()),
        };
        // A size in GiB would make a card that nothing fits.
        if !(512..=size::LARGEST_MIB).contains(&usable) {
            return Err(format!(
                "that leaves {usable} MiB to use: sizes are MiB, from 512 to 16 TiB"
            ));
        }
        let short_name = self.short_name.or(namesake.map(|card| card.short_name.clone()));
        let mut target = Target::new(&self.name, short_name, usable, sizing);
        let others = self.nvml_names.split(';').filter(|name| !spelling(name).is_empty());
        target.spellings.extend(others.clone().map(spelling));
        target.nvml_names.extend(others.map(|name| name.trim().to_owned()));
        target.smi_total = self.smi_total_mib;
        target.chip = match (self.compute_capability, self.sms) {
            (Some(capability @ 1.0..100.0), Some(sms @ 1..=10_000)) => {
                let tenths = (capability * 10.0).round() as u32;
                Some(Chip { capability: (tenths / 10, tenths % 10), sms })
            }
            (None, None) => namesake.and_then(|card| card.chip),
            _ => return Err("give both a compute_capability, such as 8.6, and its sms".into()),
        };
        (target.ray_type, target.price) = (self.ray_type, self.price);
        if let Some(profile) = self.mig_profile {
            if !profile.chars().all(|it| it.is_ascii_alphanumeric() || ".+-".contains(it)) {
                return Err(format!("{profile:?} is no MIG profile, such as 1g.10gb"));
            }
            let count = self.max_instances.filter(|count| (1..=64).contains(count));
            let count = count.ok_or("a MIG profile needs max_instances, from 1 to 64")?;
            let card = target.short_name;
            (target.short_name, target.name) =
                (format!("{card}:{profile}"), format!("{} MIG {profile}", target.name));
            target.slice = Some(Slice { profile, count, card });
        }
        Ok(target)
    }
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
            if let Entry { smi_total_mib: Some(smi), cuda_total_mib: Some(cuda), name, .. } =
                row.parse()?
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
