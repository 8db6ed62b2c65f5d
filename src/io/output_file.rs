//! Writes the files that a user names, and never one of the inputs by mistake.

use super::exit::Failure;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A file that is opened before the work that fills it.
pub struct Output {
    path: PathBuf,
    file: File,
}

impl Output {
    /// Opens every path, and then empties them all, or none if one is refused. It refuses one of
    /// `inputs` or a file within one, a `.toml` file, and a file that is named twice.
    pub fn open_all(paths: &[PathBuf], inputs: &[PathBuf]) -> Result<Vec<Self>, Failure> {
        let mut outputs: Vec<Self> = Vec::new();
        let cannot = |path: &Path, cause: &dyn std::fmt::Display| {
            Failure::BadInput(format!("cannot write {}: {cause}", path.display()))
        };
        for path in paths {
            if inputs.iter().any(|input| is_same_file(input, path) || holds(input, path)) {
                return Err(cannot(path, &"it is one of this run's inputs"));
            }
            // As when the flag's own value was forgotten.
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
                return Err(cannot(
                    path,
                    &"a .toml file is a scenario or a baseline, and no output",
                ));
            }
            if outputs.iter().any(|other| is_same_file(&other.path, path)) {
                return Err(cannot(path, &"it is named for two outputs"));
            }
            let open = || File::options().create(true).append(true).open(path);
            let file =
                make_parent(path).and_then(|()| open()).map_err(|error| cannot(path, &error))?;
            outputs.push(Self { path: path.clone(), file });
        }
        // Only plain files are emptied: not a pipe or a terminal, nor where /dev/stdout leads.
        for Self { path, file } in
            outputs.iter().filter(|output| output.path.is_file() && !is_a_stream(&output.path))
        {
            file.set_len(0).map_err(|error| cannot(path, &error))?;
        }
        Ok(outputs)
    }

    /// Like [`Self::open_all`], for paths that each come with what is to be written there.
    pub fn open_each<T>(
        files: impl IntoIterator<Item = (PathBuf, T)>,
        inputs: &[PathBuf],
    ) -> Result<Vec<(Self, T)>, Failure> {
        let (paths, contents): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        Ok(Self::open_all(&paths, inputs)?.into_iter().zip(contents).collect())
    }

    /// Writes `text`. If only a part of it fits, none is left.
    pub fn write(self, text: &str) -> Result<()> {
        let remove = |_: &io::Error| {
            let is_plain = self.path.symlink_metadata().is_ok_and(|file| file.is_file());
            is_plain.then(|| fs::remove_file(&self.path));
        };
        (append_whole(&self.file, text.as_bytes()).inspect_err(remove))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Appends `text` whole or not at all: a full disk leaves no part of it behind.
pub fn append_whole(mut file: &File, text: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(text).inspect_err(|_| drop(file.set_len(length)))
}

/// Makes the folder that `path` lies in.
pub(super) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Whether `path` names an open descriptor, as `/dev/stdout` does.
fn is_a_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}

/// Whether `file` exists within `folder`, once links are followed.
fn holds(folder: &Path, file: &Path) -> bool {
    folder
        .canonicalize()
        .is_ok_and(|folder| file.canonicalize().is_ok_and(|file| file.starts_with(folder)))
}

/// Whether two paths lead to the same plain file, or would once it is created.
pub fn is_same_file(left: &Path, right: &Path) -> bool {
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
