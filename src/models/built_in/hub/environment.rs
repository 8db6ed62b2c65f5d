//! What Hugging Face's variables and files say of its cache, token and connection.

use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

const PATIENCE: Duration = Duration::from_secs(30);

/// Not hf-hub's own client: that one has no timeouts, and ignores the system's certificates.
pub fn agent() -> ureq::Agent {
    let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
    let patience =
        Some(seconds.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.max(1).into())));
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("minvram/", env!("CARGO_PKG_VERSION")))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_connect(patience)
        .timeout_per_read(patience)
        .build()
        .into()
}

pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn is_set(name: &str) -> bool {
    setting(name).is_some_and(|value| {
        ["1", "on", "yes", "true"].contains(&value.to_ascii_lowercase().as_str())
    })
}

fn folder_setting(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
    // Where no shell has expanded it, as in a CI file.
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => std::path::absolute(path).ok(),
    }
}

fn home_folder() -> Option<PathBuf> {
    let caches =
        || folder_setting("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    folder_setting("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

pub fn cache_folder() -> Result<PathBuf> {
    (folder_setting("HF_HUB_CACHE").or_else(|| Some(home_folder()?.join("hub"))))
        .context("there is no home folder for downloads: set HF_HOME")
}

pub fn token() -> Option<String> {
    let path = || folder_setting("HF_TOKEN_PATH").or_else(|| Some(home_folder()?.join("token")));
    let token = setting("HF_TOKEN").or_else(|| fs::read_to_string(path()?).ok())?;
    Some(token.trim().to_owned())
        .filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}
