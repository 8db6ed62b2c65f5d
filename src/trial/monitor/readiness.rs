//! Asks a server's URL whether it is ready.

use crate::io::console::{self, printable};
use crate::io::exit::Status;
use crate::io::secrets;
use anyhow::{Result, bail};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig};

/// The time between requests.
const PAUSE: Duration = Duration::from_millis(50);
/// The time limit of one request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// When to tell the user what the URL answers. A wrong URL would otherwise be an hour of silence.
const NOTE_AFTER: Duration = Duration::from_secs(65);
/// When to tell the user if the server answers with a code such as 404.
const NOTE_OF_A_WRONG_URL_AFTER: Duration = Duration::from_secs(3);

/// A thread that polls a URL, until that answers 2xx or this is dropped.
pub struct Readiness(Arc<AtomicBool>);

/// Fails if `url` answers before the workload has started. Another server there would pass every
/// trial in the workload's place.
pub fn ensure_url_is_free(url: &str) -> Result<()> {
    if let Ok(status) = ask(url) {
        bail!(Status::Error.because(format!(
            "{} answers ({status}) before the workload has started. Stop whatever serves it, or \
             use {{port}} in both the command and --ready-url",
            printable(&secrets::hide(url))
        )));
    }
    Ok(())
}

impl Readiness {
    /// Starts to poll `url`. If it `may_be_wrong`, a long wait gets a note.
    pub fn watch(url: String, may_be_wrong: bool) -> Result<Self> {
        let is_ready = Arc::new(AtomicBool::new(false));
        let flag = Arc::downgrade(&is_ready);
        thread::Builder::new().spawn(move || poll(&url, may_be_wrong, &flag))?;
        Ok(Self(is_ready))
    }

    pub fn is_ready(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Asks `url` until it answers 2xx, and then sets `is_ready`. It stops once nobody holds that flag.
fn poll(url: &str, may_be_wrong: bool, is_ready: &Weak<AtomicBool>) {
    let (started, mut has_noted) = (Instant::now(), false);
    while is_ready.strong_count() > 0 {
        let (seen, patience) = match ask(url) {
            Ok(status) if status.is_success() => {
                if let Some(is_ready) = is_ready.upgrade() {
                    is_ready.store(true, Relaxed);
                }
                return;
            }
            // A server that is up, and does not know the address, is unlikely to learn it.
            Ok(status) if status.is_client_error() => {
                (status.to_string(), NOTE_OF_A_WRONG_URL_AFTER)
            }
            Ok(status) => (status.to_string(), NOTE_AFTER),
            Err(error) => (error.to_string(), NOTE_AFTER),
        };
        if may_be_wrong && started.elapsed() > patience && !has_noted {
            has_noted = true;
            console::note(printable(&format!(
                "still waiting for {}: {seen}. Is --ready-url right? It waits until --timeout",
                secrets::hide(url)
            )));
        }
        thread::sleep(PAUSE);
    }
}

/// Sends one GET, and returns its status. It uses no proxy, which would answer for the server, and
/// follows no redirect, which could lead away from it.
fn ask(url: &str) -> Result<StatusCode, ureq::Error> {
    let agent: ureq::Agent = (ureq::Agent::config_builder())
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(REQUEST_TIMEOUT))
        .build()
        .into();
    Ok(agent.get(url).call()?.status())
}
