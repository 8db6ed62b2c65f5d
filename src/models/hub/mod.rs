//! Downloads from Hugging Face, into the cache that its own tools use.
//!
//! A [`Repository`] finds a file in the cache, or fetches it. `environment.rs` reads the user's
//! settings for the cache, the token and the connection. `retries.rs` asks again when the hub is busy.
//!
//! The `hf-hub` crate gives only the cache's layout here, because its 0.5 downloads with no timeout
//! and cannot be given a client that has one, and its 1.0 does not resume a broken HTTP download.

mod environment;
mod retries;

use super::config::CONFIG;
use super::rules::RULES;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::progress_bar;
use crate::io::secrets;
use crate::models::request::Network;
use anyhow::{Context, Result, bail, ensure};
use environment::{agent, cache_folder, is_offline, setting, token};
use hf_hub::{Cache, CacheRepo};
use indicatif::HumanBytes;
use itertools::Itertools;
use serde::de::IgnoredAny;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use ureq::http::Response;

/// A model's repository on Hugging Face.
#[derive(Clone)]
pub struct Repository {
    /// Its `OWNER/NAME`.
    id: String,
    network: Network,
}

/// The hub's answer about a repository's main branch.
#[derive(serde::Deserialize)]
struct Revision {
    /// The commit at the head of the branch.
    sha: String,
}

impl Repository {
    pub fn new(id: &str, network: Network) -> Self {
        Self { id: id.to_owned(), network }
    }

    /// Parses `OWNER/NAME` or `OWNER/NAME/FILE.gguf` into a repository and any file's name.
    pub fn named(name: &str, network: Network) -> Option<(Self, Option<&str>)> {
        let is_valid = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
        };
        let is_file =
            [".gguf", ".json", ".safetensors"].iter().any(|ending| name.ends_with(ending));
        match name.splitn(3, '/').collect::<Vec<_>>()[..] {
            _ if !name.split('/').all(is_valid) => None,
            [_, _] if !is_file => Some((Self::new(name, network), None)),
            [owner, model, file] if file.ends_with(".gguf") => {
                Some((Self::new(&format!("{owner}/{model}"), network), Some(file)))
            }
            _ => None,
        }
    }

    /// The path of `file` in the cache, downloaded if need be. Fails if the repository lacks it.
    pub fn require(&self, file: &str) -> Result<PathBuf> {
        let missing = || Failure::BadInput(format!("{self} has no {file}. {}", RULES.own_program));
        Ok(self.first_of(&[file])?.ok_or_else(missing)?)
    }

    /// Like [`Self::require`], and also downloads the first of `companions` that the hub has. If
    /// `file` was in the cache already, it is no error that the hub cannot be asked for them.
    pub fn require_with_any(&self, file: &str, companions: &[String]) -> Result<PathBuf> {
        let was_cached = self.cache()?.get(file).is_some();
        let path = self.require(file)?;
        // The cache marks a file that a commit lacks with an empty one, under `.no_exist/COMMIT`.
        // `path` is `snapshots/COMMIT/FILE`.
        let commit = path.parent().and_then(Path::file_name).unwrap_or_default();
        let lacking = path.ancestors().nth(3).unwrap_or(&path).join(".no_exist").join(commit);
        if companions.iter().all(|name| lacking.join(name).exists()) {
            return Ok(path);
        }
        match self.first_of(&companions.iter().map(String::as_str).collect_vec()) {
            Ok(None) => {
                let mark = |name: &String| fs::write(lacking.join(name), "");
                let _ = fs::create_dir_all(&lacking)
                    .and_then(|()| companions.iter().try_for_each(mark));
            }
            Err(error) if !was_cached => return Err(error),
            _ => {}
        }
        Ok(path)
    }

    /// The path of the first of `files` that is in the cache.
    /// If none is, downloads the first that the hub has.
    pub fn first_of(&self, files: &[&str]) -> Result<Option<PathBuf>> {
        let cache = self.cache()?;
        if let Some(path) = files.iter().find_map(|file| cache.get(file)) {
            return Ok(Some(path));
        }
        let unavailable =
            |cause: String| Status::Error.because(format!("{} of {self} {cause}", files[0]));
        if !self.may_ask() {
            bail!(unavailable(
                "is in no folder and not in the cache, and HF_HUB_OFFLINE forbids a download"
                    .into()
            ));
        }
        self.download_first(&cache, files).map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => failure.into(),
            Err(error) => {
                let cause = secrets::hide_keys(&format!("{error:#}"));
                unavailable(format!("could not be downloaded: {cause}")).into()
            }
        })
    }

    pub fn has_cached_config(&self) -> bool {
        self.cache().is_ok_and(|cache| cache.get(CONFIG).is_some())
    }

    /// The size of `file` as the hub states it, without a download.
    pub fn size_of(&self, file: &str) -> Option<u64> {
        if !self.may_ask() {
            return None;
        }
        let commit = self.commit(&self.cache().ok()?).ok()?;
        let response = self.get(&self.address_of(&commit, file), 0).ok().flatten()?;
        response.body().content_length()
    }

    /// Where the hub serves `file` as it is in `commit`, relative to the endpoint.
    fn address_of(&self, commit: &str, file: &str) -> String {
        format!("{}/resolve/{commit}/{file}", self.id)
    }

    /// This repository's folder in Hugging Face's cache.
    fn cache(&self) -> Result<CacheRepo> {
        Ok(Cache::new(cache_folder()?).model(self.id.clone()))
    }

    /// Whether the hub may be asked for what the cache lacks.
    fn may_ask(&self) -> bool {
        self.network == Network::Allowed && !is_offline()
    }

    /// Downloads the first of `files` that the hub has, and returns its path in the cache.
    fn download_first(&self, cache: &CacheRepo, files: &[&str]) -> Result<Option<PathBuf>> {
        let commit = self.commit(cache)?;
        for file in files {
            let path = cache.pointer_path(&commit).join(file);
            if self.download(&self.address_of(&commit, file), file, &path)? {
                cache.create_ref(&commit).context("cannot write to the cache")?;
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The commit to download from: the cached config's, so that all files are of one version, or
    /// else the head of the main branch.
    fn commit(&self, cache: &CacheRepo) -> Result<String> {
        let folder_name = |file: PathBuf| Some(file.parent()?.file_name()?.to_str()?.to_owned());
        if let Some(commit) = cache.get(CONFIG).and_then(folder_name) {
            return Ok(commit);
        }
        let Some(response) = self.get(&format!("api/models/{}/revision/main", self.id), 0)? else {
            bail!(Failure::BadInput(format!(
                "there is no folder {self}, and Hugging Face has no such model"
            )));
        };
        let Revision { sha } = serde_json::from_slice(&response.into_body().read_to_vec()?)
            .context("the server's answer is not Hugging Face's")?;
        ensure!(
            !sha.is_empty() && sha.bytes().all(|byte| byte.is_ascii_hexdigit()),
            "the server gave {sha:?}, which is not the id of a commit"
        );
        Ok(sha)
    }

    /// Downloads `address` to `path`, and returns `false` if the hub has no such file. An
    /// interrupted download goes on where it stopped.
    fn download(&self, address: &str, name: &str, path: &Path) -> Result<bool> {
        let mut partial_path = path.as_os_str().to_owned();
        partial_path.push(".incomplete");
        let cannot_write = || format!("cannot write {}", path.display());
        path.parent().map(fs::create_dir_all).transpose().with_context(cannot_write)?;
        let mut partial = File::options()
            .append(true)
            .create(true)
            .open(&partial_path)
            .with_context(cannot_write)?;
        // Runs that share a cache wait for the first. Some network file systems have no locks.
        let _ = partial.lock();
        if path.exists() {
            let _ = fs::remove_file(&partial_path);
            return Ok(true);
        }
        let Some(response) = self.get(address, partial.metadata()?.len())? else {
            let _ = fs::remove_file(&partial_path);
            return Ok(false);
        };
        // Any status but "partial content" brings the whole file.
        if response.status() != 206 {
            partial.set_len(0)?;
        }
        append_with_progress(response.into_body(), &mut partial, &format!("{name} of {self}"))?;
        // A login page, say, would otherwise stay in the cache for good.
        if name.ends_with(".json")
            && serde_json::from_slice::<IgnoredAny>(&fs::read(&partial_path)?).is_err()
        {
            fs::remove_file(&partial_path).with_context(cannot_write)?;
            bail!("the server sent something that is not JSON");
        }
        partial
            .sync_all()
            .and_then(|()| fs::rename(&partial_path, path))
            .with_context(cannot_write)?;
        Ok(true)
    }

    /// Requests `address` from the hub, starting at `from_byte`. Returns `None` for "not found".
    fn get(&self, address: &str, from_byte: u64) -> Result<Option<Response<ureq::Body>>> {
        let endpoint = setting("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let send = || {
            let mut request = agent().get(format!("{}/{address}", endpoint.trim_end_matches('/')));
            if let Some(token) = token() {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            if from_byte > 0 {
                request = request.header("Range", format!("bytes={from_byte}-"));
            }
            request.call()
        };
        let response = retries::until_not_busy(send)?;
        match response.status().as_u16() {
            ..=399 => Ok(Some(response)),
            404 => Ok(None),
            // The part on disk is no shorter than the file, so the download starts again.
            416 if from_byte > 0 => self.get(address, 0),
            code @ (401 | 403) => bail!(
                "the server answered {code}. The name may be wrong, or the model private or \
                 gated: accept its terms and set HF_TOKEN. A preset (see minvram models) needs no \
                 download"
            ),
            429 => bail!("the server answered 429, too many requests. Wait, or set HF_TOKEN"),
            code => bail!("the server answered {code}"),
        }
    }
}

/// Adds `body` to the part of a file that is on disk, and shows a progress bar for `what` meanwhile.
fn append_with_progress(body: ureq::Body, partial: &mut File, what: &str) -> Result<()> {
    let (done, left) = (partial.metadata()?.len(), body.content_length());
    let size = left.map(|left| format!(" ({})", HumanBytes(left))).unwrap_or_default();
    console::note(format_args!("downloading {what}{size}"));
    let bar =
        progress_bar::new("[{bar:24}] {bytes} of {total_bytes}, {eta} left").with_position(done);
    left.iter().for_each(|left| bar.set_length(done + left));
    let copied = std::io::copy(&mut bar.wrap_read(body.into_reader()), partial);
    copied.map(drop).context("it stopped part way; run this again to go on")
}

impl std::fmt::Display for Repository {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.id)
    }
}
