//! The `warnings` column, which keeps the code of each warning and none of its facts.

use super::{Warning, WarningCode};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use strum::EnumMessage;

/// One code of the column. It is kept as text, since a later version may have written a code that
/// this one does not know.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredCode(String);

/// One cell of the column.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct StoredCodes(pub Vec<StoredCode>);

impl StoredCode {
    /// What the warning means, in a phrase about the case.
    pub fn meaning(&self) -> String {
        let unknown = format!("{self}, which only a later minvram can explain");
        self.0.parse().map_or(unknown, WarningCode::meaning)
    }

    /// The same in a few words.
    pub fn title(&self) -> &str {
        self.0.parse().ok().and_then(|code: WarningCode| code.get_message()).unwrap_or(&self.0)
    }
}

/// The title of each of `codes` once, for a table's cell.
pub fn titles<'a>(codes: impl IntoIterator<Item = &'a StoredCode>) -> String {
    codes.into_iter().map(StoredCode::title).unique().join("; ")
}

impl StoredCodes {
    /// Adds the codes of `warnings` that the cell does not have yet.
    pub fn with<'a>(self, warnings: impl IntoIterator<Item = &'a Warning>) -> Self {
        let added = warnings.into_iter().map(|warning| warning.code().into());
        Self(self.0.into_iter().chain(added).unique().collect())
    }

    pub fn has(&self, code: WarningCode) -> bool {
        self.0.contains(&code.into())
    }

    /// Whether one of them says that the workload needs *at least* what was estimated.
    pub fn mark_a_lower_bound(&self) -> bool {
        let codes =
            [WarningCode::DependsOnValues, WarningCode::LoopStopped, WarningCode::LoopRising];
        codes.into_iter().any(|code| self.has(code))
    }

    pub fn of<'a>(warnings: impl IntoIterator<Item = &'a Warning>) -> Self {
        Self::default().with(warnings)
    }
}

impl From<WarningCode> for StoredCode {
    fn from(code: WarningCode) -> Self {
        Self(code.to_string())
    }
}

impl From<String> for StoredCodes {
    fn from(cell: String) -> Self {
        let codes = cell.split(';').map(str::trim).filter(|code| !code.is_empty());
        Self(codes.map(|code| StoredCode(code.into())).collect())
    }
}

impl From<StoredCodes> for String {
    fn from(codes: StoredCodes) -> Self {
        codes.to_string()
    }
}

impl Display for StoredCode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Display for StoredCodes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().format(";").fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_versions_code_is_kept() {
        let codes = StoredCodes::from("less_work; brand_new;".to_owned());
        assert_eq!(codes.to_string(), "less_work;brand_new");
        assert_eq!(codes.0[0].meaning(), WarningCode::LessWork.meaning());
        assert!(codes.0[1].meaning().starts_with("brand_new, which only a later"));
        assert_eq!(titles(&codes.0), "did less on the GPU; brand_new");
    }
}
