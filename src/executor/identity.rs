//! Sums up what a run measures, so that `--resume` goes on with that run and no other.

use super::prepared::Preparation;
use crate::results::Identity;
use crate::scenario::{Case, Workload, stable_hash};
use crate::trial::Program;
use itertools::Itertools;

/// The variables that decide which program and libraries a command is. The rest of the environment
/// is left out, since much of it differs between two starts of one job.
const SEARCH_PATHS: [&str; 4] = ["LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "PYTHONPATH"];

/// The identity of a run of `cases` by this version of minvram, on the GPUs prepared for them.
pub fn identity(cases: &[Case], preparations: &[Preparation]) -> Identity {
    let machines = preparations.iter().flatten().map(|prepared| &prepared.machine);
    let gpus = machines.flat_map(|machine| {
        machine
            .cards
            .iter()
            .map(|card| format!("{} {}, driver {}", card.name, card.uuid, machine.driver_version))
    });
    Identity {
        minvram: env!("CARGO_PKG_VERSION").into(),
        gpus: gpus.unique().collect(),
        cases: cases.iter().map(|case| (case.name.to_string(), hash(case))).collect(),
    }
}

/// A hash of all that can change the outcome of one of `case`'s trials.
fn hash(case: &Case) -> u64 {
    let workload = match &case.workload {
        Workload::Command(words) => format!("{words:?}"),
        Workload::Model { name, values } => format!("{name:?} {values:?}"),
    };
    let folder = case.folder.clone().or(std::env::current_dir().ok());
    let inherited = (Program::default().known_settings(), SEARCH_PATHS.map(std::env::var_os));
    let all = (workload, &case.environment, inherited, folder, case.options.identity());
    stable_hash(format!("{all:?}").as_bytes())
}
