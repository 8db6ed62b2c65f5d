//! Stands in for the built-in models in a build without them, and says so.

#[allow(dead_code)]
mod request;
#[allow(dead_code)]
mod serving;

pub use request::{ModelRun, Network, PARAMETERS, Python, Runtime, Values, Wanted};
pub use serving::{SHARE_OF_THE_CARD, VllmServer};

use crate::io::exit::Failure;

/// Refuses every model.
pub struct ModelCache;

impl ModelCache {
    pub fn new(_: Network, _: Python) -> Self {
        Self
    }

    pub fn without_a_gpu(&mut self, _: Wanted, _: &Failure) -> Failure {
        left_out()
    }

    pub fn prepare(&mut self, _: Wanted) -> Result<ModelRun, Failure> {
        Err(left_out())
    }
}

/// Fails, since there is nothing to list.
pub fn listing() -> anyhow::Result<String> {
    Err(left_out().into())
}

fn left_out() -> Failure {
    Failure::BadInput(
        "this build has no built-in models: it was made with --no-default-features. Install \
         minvram again without that flag, or measure a command, as in: minvram find -- python3 \
         infer.py"
            .into(),
    )
}
