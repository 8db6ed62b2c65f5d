//! What a plan is for, and the names that it goes by.

use crate::io::size::Mib;
use serde::Serialize;

/// A card, one of its MIG slices, or a bare size.
#[derive(Clone)]
pub struct Target {
    pub short_name: String,
    pub name: String,
    pub usable: Mib,
    pub sizing: Sizing,
    pub slice: Option<Slice>,
    pub ray_type: Option<String>,
    /// For a whole card.
    pub price: Option<f64>,
    pub is_usual: bool,
    /// The card's names, as [`spelling`] gives them.
    pub(super) spellings: Vec<String>,
}

#[derive(Clone)]
pub struct Slice {
    pub profile: String,
    /// On one card.
    pub count: u64,
    pub card: String,
}

/// Where a target's usable memory comes from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sizing {
    /// The catalogue has CUDA's total.
    Catalogue,
    /// It has only nvidia-smi's, less an allowance.
    Allowance,
    Measured,
    /// A size that was typed: a cap on the card that was measured.
    Cap,
}

impl Target {
    pub(super) fn new(name: &str, short_name: Option<String>, usable: Mib, sizing: Sizing) -> Self {
        let short_name = short_name.unwrap_or_else(|| words(name).join("-"));
        let spellings = vec![spelling(name), spelling(&short_name)];
        Self {
            short_name,
            name: name.into(),
            usable,
            sizing,
            slice: None,
            ray_type: None,
            price: None,
            is_usual: true,
            spellings,
        }
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        self.spellings.contains(&spelling(name))
    }

    /// Whether a figure from the card `name` is its own. A slice has fewer processors, and so
    /// another context.
    pub fn is_the_card(&self, name: &str) -> bool {
        self.slice.is_none() && self.is_called(name)
    }
}

/// Without the brands, which drivers have added and dropped.
fn words(name: &str) -> Vec<String> {
    let all = name
        .split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase);
    all.filter(|word| !["nvidia", "tesla", "geforce"].contains(&word.as_str())).collect()
}

pub fn spelling(name: &str) -> String {
    words(name).concat()
}
