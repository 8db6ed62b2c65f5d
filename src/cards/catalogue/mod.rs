//! The cards and MIG slices to plan for: those of `gpus.csv`, and a user's own.
//!
//! This file loads the catalogue, and looks names up in it. `entry.rs` checks one row, `units.rs`
//! takes the units off its numbers, and `totals.rs` spots a row that only sums up the others.

mod entry;
mod totals;
mod units;

use super::chip::Chip;
use super::target::{Sizing, Target, spelling};
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::sheet::{Row, Sheet};
use crate::io::size::{self, Mib};
use crate::ledger::MIB;
use clap::Args;
use entry::CatalogueEntry;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::PathBuf;
use totals::RunningTotal;
use units::PriceUnits;

/// The largest `--catalogue` file that is read.
const LARGEST_MIB: u64 = 1;
/// The most cards and slices that such a file may have.
const MOST_CARDS: usize = 2000;
/// The most cards that a note names.
const CARDS_IN_A_NOTE: usize = 5;
/// The common cards that a plan includes when `--gpus` is not given.
const USUAL: [&str; 8] = ["t4", "l4", "a10g", "l40s", "a100-40gb", "a100-80gb", "h100", "h200"];

#[derive(Args, Default, PartialEq)]
pub struct CatalogueChoice {
    /// A CSV of your own cards, with the columns name and cuda_total_mib
    #[arg(long, value_name = "FILE", alias = "catalog")]
    pub catalogue: Option<PathBuf>,
}

/// Every card and slice that can be named.
pub struct Catalogue(Vec<Target>);

impl CatalogueChoice {
    /// Loads the built-in catalogue, and then the user's file over it.
    pub fn open(&self) -> Result<Catalogue, Failure> {
        let mut catalogue = Catalogue(Vec::new());
        let built_in = Sheet::parse("gpus.csv".into(), include_str!("../gpus.csv").into(), "name")?;
        built_in.for_each(|row| {
            let new = catalogue.target_of(row.parse()?, &row)?;
            catalogue.put(catalogue.position_of(&new), new);
            Ok(())
        })?;
        if let Some(path) = &self.catalogue {
            catalogue.add_own(&Sheet::read(path, LARGEST_MIB, "name")?)?;
        }
        Ok(catalogue)
    }
}

/// The [label](Target::label) of the card with this `name`. Any but a built-in card's stays as it is.
pub fn label_of(name: &str) -> String {
    let card = CatalogueChoice::default().open().and_then(|cards| cards.one(name));
    card.map_or(name.into(), |card| card.label())
}

impl Catalogue {
    /// Adds the cards of a user's file. Equal rows, as nvidia-smi prints for equal cards, are one.
    fn add_own(&mut self, sheet: &Sheet) -> Result<(), Failure> {
        let built_in = self.0.clone();
        let mut own_positions = HashSet::new();
        let mut price_units = PriceUnits::default();
        let mut rows_above = RunningTotal::default();
        sheet.for_each(|row| {
            let (name, place) = (row.text("name"), row.place());
            if totals::is_named_as_a_total(name) {
                console::note(format_args!(
                    "minvram: note: {place}: left out, since {name:?} sums up other rows"
                ));
                return Ok(());
            }
            price_units.admit(row.text("price")).map_err(|cause| place.error(cause))?;
            let entry: CatalogueEntry = row.parse_with(units::without_unit)?;
            let size = entry.written_size().unwrap_or_default();
            if rows_above.equals(size) && self.card(name).is_none() {
                console::note(format_args!(
                    "minvram: note: {place}: {name:?} is taken for a card, but its size is the sum \
                     of those above it. If it is a total, name it Total, or delete the row"
                ));
            }
            rows_above.add(size);

            let mut new = Target { is_usual: true, ..self.target_of(entry, &row)? };
            let position = self.position_of(&new);
            if let Some(known) = built_in.get(position).filter(|known| is_nominal(&new, known)) {
                (new.usable, new.sizing, new.smi_total) =
                    (known.usable, known.sizing, known.smi_total);
            }
            if own_positions.insert(position) {
                self.put(position, new);
            } else if (self.0[position].usable, self.0[position].price) != (new.usable, new.price) {
                return Err(place.error(format!(
                    "{:?} is in it twice, with another size or price. Give each its own name",
                    new.name
                )));
            }
            if own_positions.len() > MOST_CARDS {
                return Err(place.error(format!("a catalogue has at most {MOST_CARDS} cards")));
            }
            Ok(())
        })
    }

    /// Makes the card or slice of `entry`, which was read from `row`.
    fn target_of(&self, entry: CatalogueEntry, row: &Row) -> Result<Target, Failure> {
        let namesake = self.card(row.text("name"));
        let target = entry.into_target(namesake).map_err(|cause| row.place().error(cause))?;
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
        // It is an unknown card, or a known chip that is sold with another amount of memory.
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

    /// Warns that the cards which are sold as `size` have less than that. Returns `None` unless `size`
    /// is whole GiB or GB, and there are such cards.
    pub fn real_cards_note(&self, size: Mib) -> Option<String> {
        let sold_as = |unit: &str, bytes: u64| {
            let count = (size * MIB + bytes / 2) / bytes;
            (count * bytes / MIB == size).then(|| (count, format!("{count} {unit}")))
        };
        let (count, name) = sold_as("GiB", 1 << 30).or(sold_as("GB", 1_000_000_000))?;
        // Makers count in GiB, and no card loses a tenth of that.
        let is_sold_as_that = |card: &&Target| {
            card.slice.is_none()
                && card.sizing != Sizing::Cap
                && (count * 1024 * 9 / 10..size).contains(&card.usable)
        };
        let cards =
            self.0.iter().filter(is_sold_as_that).map(|it| format!("{} {}", it.label(), it.usable));
        let cards = cards.take(CARDS_IN_A_NOTE).join(", ");
        if cards.is_empty() {
            return None;
        }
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
        let lower_case = word.trim().to_lowercase();
        if lower_case == "all" {
            return Ok(self.0.clone());
        }
        match lower_case.strip_suffix("-mig").and_then(|card| self.card(card)) {
            Some(card) if self.slices_of(card).is_empty() => Err(Failure::BadInput(format!(
                "the catalogue has no MIG profiles for {}",
                card.label()
            ))),
            Some(card) => Ok(self.slices_of(card)),
            None => self.one(word).map(|target| vec![target]),
        }
    }

    /// Looks up a single card, slice or size. The error lists the names that are known.
    pub fn one(&self, word: &str) -> Result<Target, Failure> {
        let is_the_slice = |target: &&Target| match (&target.slice, word.rsplit_once(':')) {
            (Some(slice), Some((card, profile))) => {
                slice.profile.eq_ignore_ascii_case(profile.trim())
                    && (target.is_called(card) || spelling(card) == spelling(&slice.card))
            }
            _ => false,
        };
        if let Some(target) = self.0.iter().find(is_the_slice).or(self.card(word)) {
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
        // For a wrong profile of a known card, the error lists that card's slices.
        let card = word.rsplit_once(':').and_then(|(card, _)| self.card(card));
        let mut known = card.map(|card| self.slices_of(card)).unwrap_or_default();
        if known.is_empty() {
            known.extend(self.0.iter().filter(|target| target.slice.is_none()).cloned());
        }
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
    fn a_label_has_its_capitals_and_can_be_typed() {
        let names = ["l4", "a100-80gb-pcie", "rtx4090", "a5000", "h100:1g.10gb", "5GiB", "mine"];
        let labels = ["L4", "A100 80GB PCIe", "RTX 4090", "A5000", "H100:1g.10gb", "5GiB", "mine"];
        assert_eq!(names.map(label_of), labels);
        let catalogue = CatalogueChoice::default().open().unwrap();
        for card in &catalogue.0 {
            assert_ne!(card.label(), card.short_name);
            assert_eq!(catalogue.one(&card.label()).unwrap().short_name, card.short_name);
        }
    }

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
