//! Writes the files that a user names, and never one of the inputs by mistake.

use super::atomic_file::{AtomicFile, make_parent};
use super::exit::Failure;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A file that is checked before the work that fills it. It stays as it is until it is written.
pub struct Output {
    pub path: PathBuf,
    /// The open file, if it is written in place and not replaced: a pipe, a terminal, or a file that
    /// has been emptied.
    opened: Option<File>,
}

/// What becomes of an output's old contents until it has new ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Meanwhile {
    /// They stay, so that a run that dies destroys nothing.
    Kept,
    /// They go at once, so that an earlier run's verdicts are not taken for those of a run that dies.
    Emptied,
}

impl Output {
    /// Checks that every path can be written. Each comes with what is to be written there. It refuses
    /// one of `inputs` or a file within one, a `.toml` file, and a file that is named twice.
    pub fn open_each<T>(
        files: impl IntoIterator<Item = (PathBuf, T)>,
        inputs: &[PathBuf],
        meanwhile: Meanwhile,
    ) -> Result<Vec<(Self, T)>, Failure> {
        let mut outputs: Vec<(Self, T)> = Vec::new();
        let cannot = |path: &Path, cause: &dyn std::fmt::Display| {
            Failure::BadInput(format!("cannot write {}: {cause}", path.display()))
        };
        for (path, contents) in files {
            if inputs.iter().any(|input| is_same_file(input, &path) || holds(input, &path)) {
                return Err(cannot(&path, &"it is one of this run's inputs"));
            }
            // This happens when the flag's value is forgotten, and it takes the scenario for it.
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
                return Err(cannot(
                    &path,
                    &"a .toml file is a scenario or a baseline, and no output",
                ));
            }
            make_parent(&path).map_err(|error| cannot(&path, &error))?;
            if outputs.iter().any(|(other, _)| is_same_file(&other.path, &path)) {
                return Err(cannot(&path, &"it is named for two outputs"));
            }
            let opened = if meanwhile == Meanwhile::Kept && is_plain(&path) {
                AtomicFile::new(&path).map_err(|error| Failure::BadInput(format!("{error:#}")))?;
                None
            } else {
                let file = File::options().create(true).append(true).open(&path);
                Some(file.map_err(|error| cannot(&path, &error))?)
            };
            outputs.push((Self { path, opened }, contents));
        }
        // Files are emptied only now, so that none is if another is refused.
        for (Self { path, opened }, _) in &outputs {
            if let Some(file) = opened.as_ref().filter(|_| is_plain(path)) {
                file.set_len(0).map_err(|error| cannot(path, &error))?;
            }
        }
        Ok(outputs)
    }

    /// Whether writing it would replace anything.
    pub fn has_contents(&self) -> bool {
        self.opened.is_none() && self.path.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Writes `text`, whole or not at all.
    pub fn write(self, text: &str) -> Result<()> {
        let Some(file) = &self.opened else {
            return AtomicFile::new(&self.path)?.finish(text);
        };
        append_whole(file, text.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Appends `text` whole or not at all: a full disk leaves no part of it behind.
pub fn append_whole(mut file: &File, text: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(text).inspect_err(|_| drop(file.set_len(length)))
}

/// Whether `path` is a plain file, or nothing yet: not a pipe or a terminal, nor an open descriptor
/// such as `/dev/stdout`.
fn is_plain(path: &Path) -> bool {
    let streams = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
    (path.is_file() || !path.exists()) && !streams.iter().any(|start| path.starts_with(start))
}

/// Whether `file` exists within `folder`, once links are followed.
fn holds(folder: &Path, file: &Path) -> bool {
    folder
        .canonicalize()
        .is_ok_and(|folder| file.canonicalize().is_ok_and(|file| file.starts_with(folder)))
}

/// Whether two paths lead to the same plain file, or would once it is created.
pub fn is_same_file(left: &Path, right: &Path) -> bool {
    // A file that does not exist yet is known by its real folder and its name.
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    match (fs::metadata(left), fs::metadata(right)) {
        (Ok(left), Ok(right)) => {
            left.is_file() && (left.dev(), left.ino()) == (right.dev(), right.ino())
        }
        _ => place(left).is_some_and(|left| Some(left) == place(right)),
    }
}
