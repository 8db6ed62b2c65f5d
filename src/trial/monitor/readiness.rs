//! Asks a server's URL whether it is ready.

use crate::io::console::{self, printable};
use crate::io::exit::Status;
use anyhow::{Result, bail};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig};

const PAUSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(10);
/// A wrong URL would otherwise be an hour of silence.
const SPEAKS_AFTER: Duration = Duration::from_secs(65);

/// The asking goes on in a thread of its own, until this is dropped.
pub struct Readiness(Arc<AtomicBool>);

/// Another server would pass every trial in the workload's place.
pub fn ensure_silent(url: &str) -> Result<()> {
    if let Ok(status) = ask(url) {
        bail!(Status::Error.because(format!(
            "{} answers ({status}) before the workload has started. Stop whatever serves it, or \
             use {{port}} in both the command and --ready-url",
            printable(url)
        )));
    }
    Ok(())
}

impl Readiness {
    pub fn watch(url: String) -> Result<Self> {
        let is_ready = Arc::new(AtomicBool::new(false));
        let (flag, started) = (Arc::downgrade(&is_ready), Instant::now());
        thread::Builder::new().spawn(move || {
            let mut has_spoken = false;
            while flag.strong_count() > 0 {
                let seen = match ask(&url) {
                    Ok(status) if status.is_success() => {
                        return flag.upgrade().map_or((), |flag| flag.store(true, Relaxed));
                    }
                    Ok(status) => status.to_string(),
                    Err(error) => error.to_string(),
                };
                if started.elapsed() > SPEAKS_AFTER && !std::mem::replace(&mut has_spoken, true) {
                    console::note(printable(&format!("still waiting for {url}: {seen}")));
                }
                thread::sleep(PAUSE);
            }
        })?;
        Ok(Self(is_ready))
    }

    pub fn is_ready(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A proxy would answer for the server, and a redirect could lead away from it.
fn ask(url: &str) -> Result<StatusCode, ureq::Error> {
    let agent: ureq::Agent = (ureq::Agent::config_builder())
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(PATIENCE))
        .build()
        .into();
    Ok(agent.get(url).call()?.status())
}
