//! Sums up what a run measures, so that `--resume` goes on with that run and no other.

use super::prepared::{Preparation, PreparedCase};
use crate::ledger::MIB;
use crate::results::{Hashes, Identity};
use crate::scenario::{Case, Workload, stable_hash};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

/// The variables that differ between two starts of one job, and do not change what it does. A `*`
/// stands for any start or end. By line: shells, terminals, logins, schedulers, CI, and credentials.
const VOLATILE: &str = "\
    _ OLDPWD PWD SHLVL PS1 PROMPT* HIST* STARSHIP_* ATUIN_* DIRENV_* MINVRAM_* PYTEST_CURRENT_TEST \
    TERM* COLORTERM COLUMNS LINES LS_COLORS NO_COLOR TMUX* STY WINDOW* ZELLIJ* VSCODE_* KITTY_* \
    ITERM_* WEZTERM_* KONSOLE_* GNOME_TERMINAL_* ALACRITTY_* WT_* WSL_INTEROP JPY_* \
    SSH_* XDG_SESSION_* XDG_RUNTIME_DIR XDG_VTNR DBUS_* GPG_* DISPLAY XAUTHORITY KRB5CCNAME SUDO_* \
    HOSTNAME TMPDIR TMP TEMP INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID \
    SLURM* SRUN_* PMI* PBS_* LSB_* JOB_ID KUBERNETES_* \
    CI_* GITHUB_* RUNNER_* ACTIONS_* GITLAB_* BUILDKITE* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL \
    *_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY";
/// The size of the largest file whose contents are hashed. A larger one, such as a model's weights,
/// is identified by its size and time of change.
const LARGEST_READ: u64 = 16 * MIB;

/// The size and the time of change of each file that a case names.
pub type FileStamps = BTreeMap<PathBuf, Option<(u64, SystemTime)>>;

/// The identity of a run of `cases` by this version of minvram, on the GPUs prepared for them.
pub fn identity(cases: &[Case], preparations: &[Preparation]) -> Identity {
    let machines = preparations.iter().flatten().map(|prepared| &prepared.machine);
    let gpus = machines.flat_map(|machine| {
        machine
            .cards
            .iter()
            .map(|card| format!("{} {}, driver {}", card.name, card.uuid, machine.driver_version))
    });
    let variables = env::vars_os().map(|(name, value)| (name.display().to_string(), value));
    let variables: BTreeMap<_, _> = variables.filter(|(name, _)| !is_volatile(name)).collect();
    let files = cases.iter().flat_map(Case::all_files).unique();
    Identity {
        minvram: env!("CARGO_PKG_VERSION").into(),
        gpus: gpus.unique().collect(),
        choices: (cases.iter().zip(preparations))
            .map(|(case, preparation)| (case.name.to_string(), choices(case, preparation)))
            .collect(),
        files: files.map(|path| (path.display().to_string(), file_hash(&path))).collect(),
        environment: hash(&variables),
        variables: variables.into_iter().map(|(name, value)| (name, hash(value) % 1000)).collect(),
    }
}

pub fn file_stamps(case: &Case) -> FileStamps {
    case.all_files().into_iter().map(|path| (path.clone(), stamp(&path))).collect()
}

/// The paths among `stamps` whose files have changed since.
pub fn changed_files(stamps: FileStamps) -> impl Iterator<Item = String> {
    let changed = stamps.into_iter().filter(|(path, was)| stamp(path) != *was);
    changed.map(|(path, _)| path.display().to_string())
}

/// Hashes each choice of `case` that can change the outcome of one of its trials.
fn choices(case: &Case, preparation: &Preparation) -> Hashes {
    let workload = match &case.workload {
        Workload::Command(words) => ("command", hash(words)),
        Workload::Model { name, values } => {
            // candle is a part of minvram, whose own version is compared.
            let model = preparation.iter().filter_map(PreparedCase::in_python);
            let runtime = model.map(|it| &it.runtime_label);
            ("model or runtime", hash((name, values, runtime.collect_vec())))
        }
    };
    let folder = case.folder.clone().or(env::current_dir().ok());
    let own = [workload, ("working folder", hash(folder)), ("env", hash(&case.environment))];
    let flag = |(key, value): (&str, _)| (format!("--{}", key.replace('_', "-")), hash(value));
    let options = case.options.identity().into_iter().map(flag);
    let goal = (case.fit.iter()).flat_map(|goal| {
        [("--cap", hash(goal.cap)), ("range", hash((&goal.parameter, goal.range)))]
    });
    own.into_iter().chain(goal).map(|(name, hash)| (name.into(), hash)).chain(options).collect()
}

fn is_volatile(name: &str) -> bool {
    VOLATILE.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    })
}

fn file_hash(path: &Path) -> u64 {
    match stamp(path) {
        Some((..=LARGEST_READ, _)) => stable_hash(&fs::read(path).unwrap_or_default()),
        other => hash(other),
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

fn hash(value: impl Debug) -> u64 {
    stable_hash(format!("{value:?}").as_bytes())
}
