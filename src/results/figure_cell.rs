//! A cell with a workload's own figures, as `NAME=NUMBER;...`.

use crate::scenario::number_in;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The figures of `--measure`, by name.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct FigureCell(pub BTreeMap<String, f64>);

impl From<String> for FigureCell {
    fn from(cell: String) -> Self {
        let pairs = cell.split(';').filter_map(|pair| pair.split_once('='));
        Self(
            pairs.filter_map(|(name, text)| Some((name.trim().into(), number_in(text)?))).collect(),
        )
    }
}

impl From<FigureCell> for String {
    fn from(cell: FigureCell) -> Self {
        cell.0.iter().map(|(name, value)| format!("{name}={value}")).join(";")
    }
}
