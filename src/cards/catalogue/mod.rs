//! The cards and MIG slices to plan for: those of `gpus.csv`, and a user's own.
//!
//! This file loads the catalogue, and looks names up in it. `entry.rs` checks one row, and `units.rs`
//! takes the units off its numbers.

mod entry;
mod units;

use super::chip::Chip;
use super::target::{Sizing, Target, spelling};
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::sheet::{Row, Sheet};
use crate::io::size::{self, Mib};
use crate::ledger::MIB;
use clap::Args;
use entry::Entry;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::PathBuf;

/// The largest `--catalogue` file that is read.
const LARGEST_MIB: u64 = 1;
/// The most cards and slices that it may have.
const MOST_CARDS: usize = 2000;
/// The most cards that a note names.
const CARDS_IN_A_NOTE: usize = 5;
/// The common cards that a plan includes when `--gpus` is not given.
const USUAL: [&str; 8] = ["t4", "l4", "a10g", "l40s", "a100-40gb", "a100-80gb", "h100", "h200"];

#[derive(Args, Default, PartialEq)]
pub struct CatalogueChoice {
    /// A CSV of your own cards, with the columns name and cuda_total_mib, or as nvidia-smi
    /// --query-gpu=name,memory.total --format=csv prints it
    #[arg(long, value_name = "FILE", alias = "catalog")]
    pub catalogue: Option<PathBuf>,
}

/// Every card and slice that can be named.
pub struct Catalogue(Vec<Target>);

impl CatalogueChoice {
    /// Loads the built-in catalogue, and then the user's file over it.
    pub fn open(&self) -> Result<Catalogue, Failure> {
        let mut catalogue = Catalogue(Vec::new());
        Sheet::parse("gpus.csv".into(), include_str!("../gpus.csv").into(), "name")?.for_each(
            |row| {
                let new = catalogue.target_of(&row)?;
                catalogue.put(catalogue.position_of(&new), new);
                Ok(())
            },
        )?;
        if let Some(path) = &self.catalogue {
            catalogue.add_own(&Sheet::read(path, LARGEST_MIB, "name")?)?;
        }
        Ok(catalogue)
    }
}

impl Catalogue {
    /// Adds the cards of a user's file. Equal rows, as nvidia-smi prints for equal cards, are one.
    fn add_own(&mut self, sheet: &Sheet) -> Result<(), Failure> {
        let (mut own, mut price_units) = (HashSet::new(), [String::new(), String::new()]);
        let built_in = self.0.clone();
        sheet.for_each(|row| {
            if units::SUMS.contains(&&*spelling(row.text("name"))) {
                let place = row.place();
                console::note(format_args!(
                    "minvram: note: {place}: left out, as a sum and no card"
                ));
                return Ok(());
            }
            for (known, unit) in price_units.iter_mut().zip(units::of_price(row.text("price"))) {
                if known.is_empty() {
                    *known = unit;
                } else if !unit.is_empty() && unit != *known {
                    return Err(row.place().error(format!(
                        "the price {:?} is in another currency, or for another time, than those \
                         above it",
                        row.text("price")
                    )));
                }
            }
            let mut new = Target { is_usual: true, ..self.target_of(&row)? };
            let position = self.position_of(&new);
            if let Some(known) = built_in.get(position).filter(|known| is_nominal(&new, known)) {
                (new.usable, new.sizing, new.smi_total) =
                    (known.usable, known.sizing, known.smi_total);
            }
            match self.0.get(position).filter(|_| own.contains(&position)) {
                Some(old) if (old.usable, old.price) == (new.usable, new.price) => {}
                Some(_) => {
                    return Err(row.place().error(format!(
                        "{:?} is in it twice, with another size or price. Give each its own name",
                        new.name
                    )));
                }
                None => self.put(position, new),
            }
            own.insert(position);
            match own.len() > MOST_CARDS {
                true => {
                    Err(row.place().error(format!("a catalogue has at most {MOST_CARDS} cards")))
                }
                false => Ok(()),
            }
        })
    }

    fn target_of(&self, row: &Row) -> Result<Target, Failure> {
        let entry: Entry = row.parse_with(units::bare)?;
        let target = entry.into_target(self).map_err(|cause| row.place().error(cause))?;
        Ok(Target { is_usual: USUAL.contains(&&*target.short_name), ..target })
    }

    /// The position of the entry that has one of `new`'s names, or else the end.
    fn position_of(&self, new: &Target) -> usize {
        let names = [spelling(&new.name), spelling(&new.short_name)];
        let is_same = |old: &Target| match (&old.slice, &new.slice) {
            (None, None) => names.iter().any(|name| old.spellings.contains(name)),
            _ => old.short_name == new.short_name,
        };
        self.0.iter().position(is_same).unwrap_or(self.0.len())
    }

    /// Puts `new` at `position`. It keeps the other names of any entry that it replaces.
    fn put(&mut self, position: usize, mut new: Target) {
        match self.0.get_mut(position) {
            Some(old) => {
                new.spellings.append(&mut old.spellings);
                new.nvml_names.append(&mut old.nvml_names);
                new.ray_type = new.ray_type.or(old.ray_type.take());
                *old = new;
            }
            None => self.0.push(new),
        }
    }

    /// Finds the whole card called `name`.
    pub fn card(&self, name: &str) -> Option<&Target> {
        let name = spelling(name);
        self.0.iter().find(|target| target.slice.is_none() && target.spellings.contains(&name))
    }

    /// The processor of the card called `name`, if that is known.
    pub fn chip_of(&self, name: &str) -> Option<Chip> {
        self.card(name)?.chip
    }

    /// The names that NVML may give any whole card.
    pub fn nvml_names(&self) -> impl Iterator<Item = &String> {
        let cards = self.0.iter().filter(|it| it.slice.is_none() && it.sizing != Sizing::Cap);
        cards.flat_map(|card| &card.nvml_names)
    }

    /// The MIG profiles of `card`.
    pub fn slices_of(&self, card: &Target) -> Vec<Target> {
        let is_its = |target: &&Target| {
            target.slice.as_ref().is_some_and(|slice| card.is_called(&slice.card))
        };
        self.0.iter().filter(is_its).cloned().collect()
    }

    /// Notes a card that results were measured on, with the `total` that CUDA reported there. That
    /// replaces a known card's size if it is a little lower, or if that size was an estimate.
    pub fn add_measured(&mut self, name: &str, total: Mib) {
        let is_alike = |card: &&mut Target| {
            card.is_the_card(name) && total.abs_diff(card.usable) < card.usable / 10
        };
        if let Some(card) = self.0.iter_mut().find(is_alike) {
            card.is_usual = true;
            if total < card.usable || card.sizing == Sizing::Allowance {
                (card.usable, card.sizing) = (total, Sizing::Measured);
            }
            return;
        }
        // An unknown card, or a known chip that is sold with another amount of memory.
        let short_name =
            self.card(name).map(|namesake| format!("{}-{total}mib", namesake.short_name));
        let chip = self.chip_of(name);
        self.0.push(Target { chip, ..Target::new(name, short_name, total, Sizing::Measured) });
    }

    /// Prices the whole card `name`, and includes it in plans by default.
    pub fn set_price(&mut self, name: &str, price: f64) -> Result<(), Failure> {
        let named = self.one(name)?;
        let Some(card) = self
            .0
            .iter_mut()
            .find(|card| card.short_name == named.short_name && card.slice.is_none())
        else {
            return Err(Failure::BadInput(format!(
                "--price {name}: a price is for a whole card, and covers its slices"
            )));
        };
        (card.price, card.is_usual) = (Some(price), true);
        Ok(())
    }

    /// Includes in plans by default what a run was capped to: the card `like`, or else a bare `cap`.
    pub fn add_cap(&mut self, like: &str, cap: Mib) {
        let size = format!("{cap}MiB");
        match self.0.iter_mut().find(|it| it.short_name == like || it.short_name == size) {
            Some(known) => known.is_usual = true,
            None => self.0.extend(self.one(&size)),
        }
    }

    /// A sentence on the cards that are sold as `size`, if that is whole GiB or GB and they have less.
    pub fn real_cards_note(&self, size: Mib) -> Option<String> {
        let sold_as = |unit: &str, bytes: u64| {
            let count = (size * MIB + bytes / 2) / bytes;
            (count * bytes / MIB == size).then(|| (count, format!("{count} {unit}")))
        };
        let (count, name) = sold_as("GiB", 1 << 30).or(sold_as("GB", 1_000_000_000))?;
        // Makers count in GiB, and no card loses a tenth of that.
        let is_one = |card: &&Target| {
            card.slice.is_none()
                && card.sizing != Sizing::Cap
                && (count * 1024 * 9 / 10..size).contains(&card.usable)
        };
        let cards =
            self.0.iter().filter(is_one).map(|it| format!("{} {}", it.short_name, it.usable));
        let cards = Some(cards.take(CARDS_IN_A_NOTE).join(", ")).filter(|all| !all.is_empty())?;
        Some(format!(
            "{name} is {size} MiB, and real cards of that name have less: {cards} MiB. Name the \
             card in place of the size."
        ))
    }

    /// The targets to plan for when `--gpus` is not given.
    pub fn usual(&self) -> Vec<Target> {
        self.0.iter().filter(|target| target.is_usual).cloned().collect()
    }

    /// The targets that one word of `--gpus` stands for: `all`, `CARD-mig`, or a single one.
    pub fn select(&self, word: &str) -> Result<Vec<Target>, Failure> {
        match word.trim().to_lowercase().strip_suffix("-mig").and_then(|card| self.card(card)) {
            _ if word.trim().eq_ignore_ascii_case("all") => Ok(self.0.clone()),
            Some(card) if self.slices_of(card).is_empty() => Err(Failure::BadInput(format!(
                "the catalogue has no MIG profiles for {}",
                card.short_name
            ))),
            Some(card) => Ok(self.slices_of(card)),
            None => self.one(word).map(|target| vec![target]),
        }
    }

    /// Looks up a single card, slice or size. The error lists the names that are known.
    pub fn one(&self, word: &str) -> Result<Target, Failure> {
        let is_it = |target: &&Target| match (&target.slice, word.rsplit_once(':')) {
            (Some(slice), Some((card, profile))) => {
                slice.profile.eq_ignore_ascii_case(profile.trim()) && target.is_called(card)
                    || target.short_name.eq_ignore_ascii_case(word.trim())
            }
            _ => false,
        };
        if let Some(target) = self.0.iter().find(is_it).or(self.card(word)) {
            return Ok(target.clone());
        }
        if let Ok(cap) = size::parse_cap(word) {
            return Ok(Target::new(
                &format!("a cap of {cap} MiB"),
                Some(word.trim().into()),
                cap,
                Sizing::Cap,
            ));
        }
        let slices = word
            .rsplit_once(':')
            .and_then(|(card, _)| self.card(card))
            .map(|card| self.slices_of(card));
        let cards = || self.0.iter().filter(|target| target.slice.is_none()).cloned().collect();
        let known = slices.filter(|slices| !slices.is_empty()).unwrap_or_else(cards);
        Err(Failure::BadInput(format!(
            "{word:?} is not in the catalogue, which has {}. A size such as 5GiB will do too, and \
             --catalogue adds cards",
            known.iter().map(|target| &target.short_name).join(", ")
        )))
    }
}

/// Whether the size of a user's row, `new`, is only what the `known` card is sold as. Price lists give
/// that, in whole GiB or GB. Any other figure is taken for a reading of a real card.
fn is_nominal(new: &Target, known: &Target) -> bool {
    let is_whole = |mib: Mib| mib.is_multiple_of(1024);
    match (new.sizing, new.smi_total) {
        (Sizing::Allowance, Some(total)) => {
            total > known.usable && (is_whole(total) || total.is_multiple_of(1000))
        }
        _ => new.usable > known.usable && is_whole(new.usable),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_entry_takes_anothers_place() {
        assert_eq!(
            CatalogueChoice::default().open().unwrap().0.len(),
            include_str!("../gpus.csv").lines().count() - 1
        );
    }

    #[test]
    fn nvmls_spellings_lead_to_their_cards() {
        let catalogue = CatalogueChoice::default().open().unwrap();
        let names = [
            ("NVIDIA A100-SXM4-80GB", "a100-80gb"),
            ("NVIDIA A100 80GB PCIe", "a100-80gb-pcie"),
            ("A100-PCIE-40GB", "a100-40gb"),
            ("Tesla V100-SXM2-16GB", "v100-16gb"),
            ("NVIDIA GeForce RTX 4090", "rtx4090"),
            ("NVIDIA A10", "a10"),
            ("A100-80GB:1g.10gb", "a100-80gb:1g.10gb"),
        ];
        for (name, short_name) in names {
            assert_eq!(catalogue.one(name).unwrap().short_name, short_name);
        }
        assert!(catalogue.one("NVIDIA GeForce RTX 4090 Laptop GPU").is_err());
    }
}
