//! Keeps a program's writes away from the user's files, with the kernel's Landlock.

use crate::scenario::Values;
use crate::trial::Program;
use anyhow::Result;
use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
};
use std::path::{Path, PathBuf};

/// What any program must be able to write to. Its worker processes share memory through the last.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/shm"];

/// The folders into which Hugging Face and PyTorch download for `program`, which starts in `start`.
/// They are made if they are missing, since the program could not do that.
pub fn download_caches(program: &Program, values: &Values, start: &Path) -> Vec<PathBuf> {
    let named =
        |name| program.variable(name, values).filter(|it| !it.is_empty()).map(|it| start.join(it));
    let within = |folder: &Option<PathBuf>, name| folder.as_ref().map(|it| it.join(name));
    let caches = named("XDG_CACHE_HOME").or(within(&named("HOME"), ".cache"));
    let hugging_face = named("HF_HOME").or(within(&caches, "huggingface"));
    let pytorch = named("TORCH_HOME").or(within(&caches, "torch"));
    let all = [
        named("HF_HUB_CACHE").or(named("HUGGINGFACE_HUB_CACHE")).or(within(&hugging_face, "hub")),
        named("HF_XET_CACHE").or(within(&hugging_face, "xet")),
        within(&pytorch, "hub"),
    ];
    // A cache that holds the user's working folder would open all of that to the program.
    let is_apart = |cache: &PathBuf| cache.canonicalize().is_ok_and(|it| !start.starts_with(it));
    all.into_iter()
        .flatten()
        .filter(|it| std::fs::create_dir_all(it).is_ok() && is_apart(it))
        .collect()
}

/// From now on, this thread and all that it starts can write only within `folders`. Returns `false` if
/// the kernel cannot see to that.
pub fn confine_this_thread(folders: &[PathBuf]) -> Result<bool> {
    // This version is the first with truncation. An older kernel enforces what it knows.
    let writes = AccessFs::from_write(ABI::V3);
    let allowed = folders.iter().map(PathBuf::as_path).chain(DEVICES.map(Path::new));
    let rules = Ruleset::default().handle_access(writes)?.create()?;
    let status = rules.add_rules(path_beneath_rules(allowed, writes))?.restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}
