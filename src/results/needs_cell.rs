//! The cell that holds the samples of a need that varies.

use crate::io::size::Mib;
use crate::search::Needs;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Each run's need in MiB, lowest first, with semicolons between them. Empty for a steady program.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NeedsCell(pub Option<Needs>);

impl TryFrom<String> for NeedsCell {
    type Error = &'static str;

    fn try_from(cell: String) -> Result<Self, Self::Error> {
        let each = cell.split(';').map(str::trim).filter(|text| !text.is_empty()).map(str::parse);
        let needs: Vec<Mib> =
            each.try_collect().or(Err("it is no list of sizes, such as 1642;1978"))?;
        (!needs.is_empty()).then(|| needs.try_into()).transpose().map(Self)
    }
}

impl From<NeedsCell> for String {
    fn from(cell: NeedsCell) -> Self {
        cell.0.iter().flat_map(Needs::all).join(";")
    }
}
