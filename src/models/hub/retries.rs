//! Asks the hub again while it says that it is busy, as its own client does.
//!
//! The model runner does the same around its own HTTP client, by the same [`RULES`].

use crate::io::console;
use crate::models::rules::RULES;
use std::time::Duration;
use ureq::http::{HeaderMap, Response};

/// Calls `send` until its answer is not a busy one, or the tries are spent.
pub fn until_not_busy<Body, Error>(
    send: impl Fn() -> Result<Response<Body>, Error>,
) -> Result<Response<Body>, Error> {
    for &usual_pause in &RULES.pauses {
        let response = send()?;
        let code = response.status().as_u16();
        let seconds = wait_in(response.headers()).unwrap_or(usual_pause);
        if !RULES.busy_statuses.contains(&code) || seconds > RULES.longest_pause {
            return Ok(response);
        }
        console::note(format_args!("Hugging Face is busy ({code}); trying again in {seconds} s"));
        std::thread::sleep(Duration::from_secs(seconds));
    }
    send()
}

/// The seconds that `headers` ask for, by `RateLimit: "api";r=0;t=55` or by `Retry-After: 55`.
fn wait_in(headers: &HeaderMap) -> Option<u64> {
    let text = |name| headers.get(name)?.to_str().ok();
    let until_reset = text("ratelimit").and_then(|limit| Some(limit.split_once(";r=0;t=")?.1));
    until_reset.or(text("retry-after"))?.trim().parse().ok()
}
