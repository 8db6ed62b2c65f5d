//! What a run is of, so that `--resume` goes on with that run and no other.

use super::subject::Prepared;
use crate::results::Identity;
use crate::scenario::{Case, Options, Workload, stable_hash};
use crate::trial::Program;
use itertools::Itertools;

/// They decide which program and libraries a command is. Much else differs between two starts of one job.
const SEARCH_PATHS: [&str; 4] = ["LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "PYTHONPATH"];

pub fn identity(cases: &[Case], subjects: &[Prepared]) -> Identity {
    let machines = subjects.iter().flatten().map(|subject| &subject.machine);
    let gpus = machines.flat_map(|machine| {
        machine
            .cards
            .iter()
            .map(|card| format!("{} {}, driver {}", card.name, card.uuid, machine.driver_version))
    });
    Identity {
        minvram: env!("CARGO_PKG_VERSION").into(),
        gpus: gpus.unique().collect(),
        cases: cases.iter().map(|case| (case.name.clone(), hash(case))).collect(),
    }
}

/// Options that only say how much to run, such as `--repeats` and `--thorough`, may change.
fn hash(case: &Case) -> u64 {
    let Options { method, gpu, step, max, timeout, search, patterns, max_slowdown, ready_url, load, .. } =
        &case.options;
    let patterns =
        [&patterns.expect, &patterns.reject].map(|pattern| pattern.as_ref().map(|pattern| pattern.as_str()));
    let workload = match &case.workload {
        Workload::Command(words) => format!("{words:?}"),
        Workload::Model { name, values } => format!("{name:?} {values:?}"),
    };
    let folder = case.folder.clone().or(std::env::current_dir().ok());
    let inherited = (Program::default().known_settings(), SEARCH_PATHS.map(std::env::var_os));
    let options = (method, gpu, step, max, timeout, search, patterns, max_slowdown, ready_url, load);
    stable_hash(format!("{:?}", (workload, &case.environment, inherited, folder, options)).as_bytes())
}
