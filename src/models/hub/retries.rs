//! Asks the hub again while it says that it is busy, as its own client does.

use crate::io::console;
use std::time::Duration;
use ureq::http::{HeaderMap, Response};

/// The statuses that pass: a timeout, too many requests, and the server's own faults.
const BUSY: [u16; 6] = [408, 429, 500, 502, 503, 504];
/// The seconds before each further try, unless the hub names its own.
const PAUSES: [u64; 5] = [1, 2, 4, 8, 8];
/// The hub counts requests over five minutes, so a longer wait is not one of its own.
const LONGEST_PAUSE: u64 = 300;

/// Calls `send` until its answer is not a busy one, or the tries are spent.
pub fn until_not_busy<Body, Error>(
    send: impl Fn() -> Result<Response<Body>, Error>,
) -> Result<Response<Body>, Error> {
    for usual in PAUSES {
        let response = send()?;
        let (code, seconds) = (response.status().as_u16(), wait_in(response.headers()));
        let seconds = seconds.unwrap_or(usual);
        if !BUSY.contains(&code) || seconds > LONGEST_PAUSE {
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
    let until_reset = text("ratelimit").and_then(|limit| limit.split_once(";r=0;t="));
    until_reset.map(|(_, seconds)| seconds).or(text("retry-after"))?.trim().parse().ok()
}
