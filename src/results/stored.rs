//! What the three files of answers have in common: a name, needed columns, and cells of users' text.

use super::file_names::{FIT, SUMMARY, TOGETHER};
use super::{FitRow, Summary, TogetherRow};
use crate::io::exit::Status;
use crate::scenario::CaseName;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A row of a file of answers.
pub trait Stored: Clone + Default + Serialize + DeserializeOwned {
    const FILE: &str;
    /// The columns that the file must have. Without one of them, a plan would be silently wrong.
    const NEEDED: &[&str];

    /// The row, with `change` made to each cell that starts with a user's own text.
    fn with_text(self, change: impl Fn(&str) -> String) -> Self;

    /// What is wrong with a row that has been read, if it cannot be true.
    fn fault(&self) -> Option<&'static str>;
}

/// A row with the outcome of one case's search, which can be resumed.
pub trait AnswerRow: Stored {
    fn case(&self) -> &CaseName;
    fn status(&self) -> Status;
    /// Whether it says something of the case's need.
    fn is_an_answer(&self) -> bool;
}

impl AnswerRow for Summary {
    fn case(&self) -> &CaseName {
        &self.case
    }

    fn status(&self) -> Status {
        self.status
    }

    fn is_an_answer(&self) -> bool {
        self.status == Status::Ok && !self.is_an_upper_bound()
    }
}

impl AnswerRow for FitRow {
    fn case(&self) -> &CaseName {
        &self.case
    }

    fn status(&self) -> Status {
        self.status
    }

    fn is_an_answer(&self) -> bool {
        self.limited_by.is_some()
    }
}

const NO_CASE: &str = "it has no case";

impl Stored for Summary {
    const FILE: &str = SUMMARY;
    const NEEDED: &[&str] = &[
        "gpu_index",
        "gpu_name",
        "gpu_total_mib",
        "minimum_mib",
        "safe_mib",
        "recommended_mib",
        "peak_mib",
    ];

    fn with_text(self, change: impl Fn(&str) -> String) -> Self {
        let (scenario, model) = (change(&self.scenario), change(&self.model));
        Self { case: change(&self.case).into(), scenario, model, ..self }
    }

    fn fault(&self) -> Option<&'static str> {
        let caps = [Some(1), self.minimum_mib, self.safe_mib, self.recommended_mib];
        if !caps.into_iter().flatten().is_sorted() || self.gpu_total_mib == Some(0) {
            return Some(
                "its figures cannot be: sizes are from 1 MiB, and minimum <= safe <= recommended",
            );
        }
        self.case.is_empty().then_some(NO_CASE)
    }
}

impl Stored for FitRow {
    const FILE: &str = FIT;
    const NEEDED: &[&str] = &["largest", "next", "limited_by", "gpu_name", "gpu_total_mib"];

    fn with_text(self, change: impl Fn(&str) -> String) -> Self {
        let [scenario, model, like] =
            [&self.scenario, &self.model, &self.like].map(|it| change(it));
        Self { case: change(&self.case).into(), scenario, model, like, ..self }
    }

    fn fault(&self) -> Option<&'static str> {
        let values =
            [Some(self.low), self.largest, self.next, Some(self.high), Some(u32::MAX.into())];
        if !values.into_iter().flatten().is_sorted() || self.cap_mib == 0 || self.step == 0 {
            return Some(
                "its figures cannot be: low <= largest <= next <= high, and the cap and the step \
                 are from 1",
            );
        }
        self.case.is_empty().then_some(NO_CASE)
    }
}

impl Stored for TogetherRow {
    const FILE: &str = TOGETHER;
    const NEEDED: &[&str] = &[];

    fn with_text(self, change: impl Fn(&str) -> String) -> Self {
        let [like, reason] = [&self.like, &self.reason].map(|it| change(it));
        Self { case: change(&self.case).into(), like, reason, ..self }
    }

    fn fault(&self) -> Option<&'static str> {
        let fits = self.verdict == super::TogetherVerdict::Fits;
        if self.cap_mib == 0
            || (fits && ![1, self.share_mib, self.total_mib, self.cap_mib].is_sorted())
        {
            return Some("its figures cannot be: where they fit, 1 <= share <= total <= cap");
        }
        self.case.is_empty().then_some(NO_CASE)
    }
}
