//! Reads Hugging Face's variables and files, for the cache folder, the token and the timeout.

use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

/// How long a connection may stay silent, unless `HF_HUB_DOWNLOAD_TIMEOUT` is set.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Builds the HTTP client. It trusts the system's certificates, gives up on a silent connection, and
/// does not pass the token on when it is redirected to another host.
pub fn agent() -> ureq::Agent {
    let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
    let timeout =
        Some(seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.max(1).into())));
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("minvram/", env!("CARGO_PKG_VERSION")))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .http_status_as_error(false)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .build()
        .into()
}

/// The value of an environment variable, unless it is unset or empty.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether the user forbids downloads.
pub fn is_offline() -> bool {
    let first_given =
        ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| setting(name).is_some());
    first_given.is_some_and(is_set)
}

/// Whether an environment variable is `1`, `on`, `yes` or `true`, ignoring case.
fn is_set(name: &str) -> bool {
    setting(name).is_some_and(|value| {
        ["1", "on", "yes", "true"].contains(&value.to_ascii_lowercase().as_str())
    })
}

/// The path in an environment variable, made absolute.
fn folder_setting(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
    // Expand `~` where no shell has, as in a CI file.
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => std::path::absolute(path).ok(),
    }
}

/// Hugging Face's folder: `HF_HOME`, or else `huggingface` in the user's cache folder.
fn home_folder() -> Option<PathBuf> {
    let caches =
        || folder_setting("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    folder_setting("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

/// The folder for downloads: `HF_HUB_CACHE`, or else `hub` in Hugging Face's folder.
pub fn cache_folder() -> Result<PathBuf> {
    let chosen = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"].into_iter().find_map(folder_setting);
    (chosen.or_else(|| Some(home_folder()?.join("hub"))))
        .context("there is no home folder for downloads: set HF_HOME")
}

/// The access token, from `HF_TOKEN` or the token file, unless the user has turned its use off.
pub fn token() -> Option<String> {
    let path = || folder_setting("HF_TOKEN_PATH").or_else(|| Some(home_folder()?.join("token")));
    let given = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].into_iter().find_map(setting);
    let token = given.or_else(|| fs::read_to_string(path()?).ok())?;
    Some(token.trim().to_owned())
        .filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}
