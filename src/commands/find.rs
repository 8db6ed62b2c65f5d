//! `minvram find`: search for each case's minimum, and write a results folder.

use crate::cli::FindArguments;
use crate::io::console;
use crate::measure;
use crate::scenario::{Plan, Request};
use anyhow::Result;

pub fn find(FindArguments { cases, run, list, choices }: FindArguments) -> Result<()> {
    let plan = Plan::new(Request { choices, run, ..cases.into() })?;
    if list {
        for model in measure::check(&plan.cases)? {
            console::note(format_args!(
                "not checked: {model:?} is not on disk, and needs a download from Hugging Face"
            ));
        }
        return plan.cases.iter().try_for_each(|case| console::say(&case.name));
    }
    measure::measure_all(&plan).map(drop)
}
