//! Replaces a file's contents whole or not at all.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::{Builder, NamedTempFile};

/// A draft beside a file. It replaces that file when it is finished, and is removed otherwise.
pub struct AtomicFile {
    /// The file as the user named it.
    path: PathBuf,
    /// The file behind any symbolic link.
    target: PathBuf,
    draft: NamedTempFile,
}

impl AtomicFile {
    /// Starts a draft for a file that other processes may replace too.
    pub fn new(path: &Path) -> Result<Self> {
        Self::start(path, |folder| {
            Builder::new().prefix(".minvram-").make_in(folder, |draft| File::create_new(draft))
        })
    }

    /// Starts a draft for a file that only this process writes. The draft's name is fixed, so one
    /// that a killed run left is used again.
    pub fn for_sole_writer(path: &Path) -> Result<Self> {
        let name = format!(".{}.draft", path.file_name().unwrap_or_default().display());
        Self::start(path, |folder| {
            Builder::new().prefix(&name).rand_bytes(0).make_in(folder, |draft| File::create(draft))
        })
    }

    /// Makes the draft beside the file behind any link, with that file's permissions.
    fn start(
        path: &Path,
        make_draft_in: impl Fn(&Path) -> io::Result<NamedTempFile>,
    ) -> Result<Self> {
        let start = || -> Result<Self> {
            make_parent(path)?;
            // A link may lead to a file that is not there yet.
            let linked =
                fs::read_link(path).map_or(path.to_owned(), |link| path.with_file_name(link));
            let target = path.canonicalize().or_else(|_| std::path::absolute(linked))?;
            let draft = make_draft_in(target.parent().context("it is a folder")?)?;
            if let Ok(old) = fs::metadata(&target) {
                ensure!(old.is_file(), "it is not a plain file");
                // Replacing a file needs no right to write it, so that right is tested here.
                File::options().append(true).open(&target)?;
                draft.as_file().set_permissions(old.permissions())?;
            }
            Ok(Self { path: path.to_owned(), target, draft })
        };
        start().with_context(|| format!("cannot write {}", path.display()))
    }

    /// The folder that the file really lies in.
    pub fn folder(&self) -> &Path {
        self.target.parent().unwrap_or(&self.target)
    }

    /// Writes `text`, and puts it in the file's place.
    pub fn finish(self, text: &str) -> Result<()> {
        let Self { path, target, mut draft } = self;
        let finish = || -> io::Result<()> {
            draft.as_file_mut().write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(target).map(drop)?)
        };
        finish().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Makes the folder that `path` lies in.
pub(super) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
