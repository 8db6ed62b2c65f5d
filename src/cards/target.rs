//! A card, MIG slice or bare size to plan for, and how its names are matched.

use super::chip::{Chip, cuda_version};
use crate::io::size::Mib;
use serde::Serialize;

/// The words of a card's name that drivers add and drop.
const BRANDS: [&str; 3] = ["nvidia", "tesla", "geforce"];

/// Something that a case may be placed on: a card, one of its MIG slices, or a bare size.
#[derive(Clone)]
pub struct Target {
    /// The name in `--gpus` and in stored rows, such as `l4` or `h100:1g.10gb`.
    pub short_name: String,
    pub name: String,
    /// The memory that CUDA can use there.
    pub usable: Mib,
    pub sizing: Sizing,
    pub slice: Option<Slice>,
    /// Its processor, if that is known. A slice has its whole card's, which errs towards a larger
    /// context.
    pub chip: Option<Chip>,
    /// Ray's `accelerator_type` for the card.
    pub ray_type: Option<String>,
    /// The price of a whole card, also for a slice.
    pub price: Option<f64>,
    /// Whether a plan includes it when `--gpus` is not given.
    pub is_usual: bool,
    /// The total that nvidia-smi shows, if it is known.
    pub smi_total: Option<Mib>,
    /// The names that NVML may give the card.
    pub nvml_names: Vec<String>,
    /// The card's names, as [`spelling`] gives them.
    pub(super) spellings: Vec<String>,
}

/// A MIG profile of a card.
#[derive(Clone)]
pub struct Slice {
    pub profile: String,
    /// How many such slices one card holds.
    pub count: u64,
    /// The card's short name.
    pub card: String,
}

/// Where a target's usable memory comes from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sizing {
    /// The catalogue has CUDA's total.
    Catalogue,
    /// The catalogue has only nvidia-smi's total, so an allowance is taken off that.
    Allowance,
    /// The total that CUDA reported in the results.
    Measured,
    /// A size that was typed, which stands for a cap on the card that was measured.
    Cap,
}

impl Target {
    /// Makes a target with no slice or price. The short name defaults to one made from `name`.
    pub(super) fn new(name: &str, short_name: Option<String>, usable: Mib, sizing: Sizing) -> Self {
        let short_name = short_name.unwrap_or_else(|| words(name).join("-"));
        let spellings = vec![spelling(name), spelling(&short_name)];
        Self {
            short_name,
            name: name.into(),
            usable,
            sizing,
            slice: None,
            chip: None,
            ray_type: None,
            price: None,
            is_usual: true,
            smi_total: None,
            nvml_names: vec![name.into()],
            spellings,
        }
    }

    /// Its short name as people write it, such as "L4", "RTX 4090" or "H100:1g.10gb". `--gpus` and
    /// `--like` take that too.
    pub fn label(&self) -> String {
        let card = self.slice.as_ref().map_or(&self.short_name, |slice| &slice.card);
        // The full name has the capitals and the spaces. A short name of the user's own stays as it is.
        let (mut rest, mut kept) = (spelling(card), Vec::new());
        for word in self.name.split(' ').filter(|word| !spelling(word).is_empty()) {
            if let Some(after) = rest.strip_prefix(&spelling(word)) {
                rest = after.into();
                kept.push(word);
            }
        }
        match rest.is_empty() && !kept.is_empty() && self.sizing != Sizing::Cap {
            true => self.short_name.replacen(card, &kept.join(" "), 1),
            false => self.short_name.clone(),
        }
    }

    /// The version of `cuda`, if that no longer runs on this card.
    pub fn dropped_by(&self, cuda: Option<u32>) -> Option<u32> {
        cuda.filter(|&cuda| self.chip.is_some_and(|chip| chip.is_dropped_by(cuda)))
    }

    /// Whether any version of CUDA has dropped this card.
    pub fn is_old(&self) -> bool {
        self.dropped_by(Some(u32::MAX)).is_some()
    }

    /// Whether some version of CUDA has dropped this card, and the program's version, `cuda`, is
    /// not known.
    pub fn may_be_dropped_by(&self, cuda: Option<u32>) -> bool {
        cuda.is_none() && self.is_old()
    }

    /// A warning that a program which loaded `libraries` would not start on this card.
    pub fn dropped_warning(&self, libraries: &str) -> Option<String> {
        let cuda = self.dropped_by(cuda_version(libraries))?;
        Some(format!(
            "Warning: this program uses CUDA {cuda}, which does not run on {}, whatever its memory.",
            self.label()
        ))
    }

    /// An estimate of how much larger a context is here than on the `other` card. `None` unless both
    /// processors are known.
    pub fn context_over(&self, other: &Self) -> Option<i64> {
        Some(self.chip?.context() as i64 - other.chip?.context() as i64)
    }

    /// Whether `name` is one of the card's names, ignoring case, punctuation and brands.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.spellings.contains(&spelling(name))
    }

    /// Whether this is the whole card `name`, so that a figure from that card holds here. A slice
    /// never is: it has fewer processors, and so a context of another size.
    pub fn is_the_card(&self, name: &str) -> bool {
        self.slice.is_none() && self.is_called(name)
    }
}

/// Splits a card's name into lowercase words, less the brands, which drivers add and drop.
fn words(name: &str) -> Vec<String> {
    let all = name
        .split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase);
    all.filter(|word| !BRANDS.contains(&word.as_str())).collect()
}

/// Normalises a card's name for comparison: "NVIDIA GeForce RTX 4090" becomes `rtx4090`.
pub fn spelling(name: &str) -> String {
    words(name).concat()
}
