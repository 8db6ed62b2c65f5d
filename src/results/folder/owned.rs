//! Tells the files that minvram wrote in a folder from a user's own of the same name.

use crate::io::exit::Failure;
use crate::render::PAGE_MARK;
use crate::results::file_names::LOGS;
use std::fs;
use std::path::{Path, PathBuf};

/// Fails if writing `files` in `folder` would replace any that minvram did not write.
pub fn require_own(folder: &Path, files: &[&str]) -> Result<(), Failure> {
    let is_own = |name: &str| {
        let text = |path| fs::read_to_string(path).unwrap_or_default();
        let path = folder.join(name);
        match name.ends_with(".html") {
            true => text(path).contains(&format!("<footer>{PAGE_MARK}")),
            // Folded stacks have no room for a mark, so the rows beside them vouch for them.
            false => text(path.with_extension("csv")).starts_with("format,case,"),
        }
    };
    let others = Vec::from_iter(files.iter().copied().filter(|name| !is_own(name)));
    first_present(folder, &others).map_or(Ok(()), |path| Err(would_replace(&path)))
}

/// The first of `files` that is in `folder`. A link counts, even one that leads nowhere.
pub(super) fn first_present(folder: &Path, files: &[&str]) -> Option<PathBuf> {
    files.iter().map(|name| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
}

/// Any file in `folder` that is named as a trial's would be.
pub(super) fn trials_file(folder: &Path) -> Option<PathBuf> {
    let mut entries = folder.join(LOGS).read_dir().ok()?.flatten();
    Some(entries.find(|it| it.file_name().as_encoded_bytes().starts_with(b"trial-"))?.path())
}

pub(super) fn would_replace(path: &Path) -> Failure {
    Failure::BadInput(format!(
        "this would replace {}: move that away, or give --out another folder",
        path.display()
    ))
}
