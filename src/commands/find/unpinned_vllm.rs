//! Spots a plain `vllm serve` that has sized its cache by the card, and says how to pin it.
//!
//! It goes by lines that vLLM 0.26 and 0.36 both log, and only where no size was given for the cache.

use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::io::words::{counted, or_empty, wrapped};
use crate::ledger::MIB;
use crate::models::SHARE_OF_THE_CARD;
use crate::scenario::{Case, Template, Values, Workload};
use crate::session::executor::Executor;
use crate::session::retyped;
use itertools::Itertools;
use regex::Regex;

/// vLLM keeps one block of its cache back. The log does not give its size, which is under this.
const LARGEST_BLOCK: f64 = 128.0;

/// The cache of one run, by its log.
#[derive(Debug, PartialEq)]
struct LoggedCache {
    mib: f64,
    /// The length of the longest request, and how many of those the cache holds.
    length: u64,
    requests: f64,
    /// The most requests that the log shows to have run at once.
    most_running: u64,
}

impl LoggedCache {
    fn read(log: &str) -> Option<Self> {
        let all = |pattern: &str| -> Vec<f64> {
            let pattern = Regex::new(pattern).expect("the pattern is valid");
            let found = pattern.captures_iter(log);
            found.filter_map(|it| it[1].replace(',', "").parse().ok()).collect()
        };
        // From 0.36 on, that figure is a first guess, and the cache is extended after the warm-up.
        let planned = all(r"Available KV cache memory: ([\d.]+) GiB").pop()?;
        let extended = all(r"Extended KV cache to \d+ blocks \(([\d.]+) GiB").pop();
        let length = all(r"Maximum concurrency for ([\d,]+) tokens").pop()?;
        Some(Self {
            mib: 1024.0 * extended.unwrap_or(planned),
            length: length as u64,
            requests: all(r"KV cache size: ([\d,]+) tokens").pop()? / length,
            most_running: all(r"Running: (\d+) reqs").into_iter().fold(0.0, f64::max) as u64,
        })
        .filter(|it| it.requests.is_finite() && it.requests >= 1.0)
    }
}

/// The advice for a case whose first control has just run. `None` unless it is such a server.
pub fn advice(executor: &Executor) -> Option<String> {
    let prepared = executor.prepared();
    let words = prepared.program.command.iter().map(Template::text).collect_vec();
    let text = words.join(" ").replace('_', "-");
    if prepared.program.server.is_none() || text.contains("--num-gpu-blocks-override") {
        return None;
    }
    let cache = LoggedCache::read(&executor.output_of_the_last_control())?;
    let own_batch = Regex::new(r"--max-num-seqs[ =](\d+)").ok()?.captures(&text);
    let own_batch = own_batch.and_then(|it| it[1].parse::<u64>().ok());
    let batch = own_batch.unwrap_or(cache.most_running).clamp(1, cache.requests as u64);
    let each = cache.mib / cache.requests;
    let bytes = (each * batch as f64 + each.min(LARGEST_BLOCK)).ceil() as Mib * MIB;
    let seqs = or_empty((own_batch != Some(batch)).then(|| format!("--max-num-seqs {batch} ")));
    let flags = format!(
        "{seqs}--kv-cache-memory-bytes {bytes} --gpu-memory-utilization {SHARE_OF_THE_CARD}"
    );
    // Flags can be appended only to a command that is vLLM's own, and is shown whole.
    let find = retyped::find_command(prepared, &Values::new());
    let ends_in_vllm = words.iter().any(|word| word == "serve") && find.contains(" serve ");
    let (what_to_do, line) = match ends_in_vllm && prepared.case.scenario().is_none() {
        true => ("measure this instead", format!("{find} {flags}")),
        false => ("add this to vllm serve", flags),
    };
    let paragraph = format!(
        "This vLLM sizes itself by the card, so its need here is not the least that it can serve \
         in. It took {:.0} MiB for a cache, where one request of {} tokens takes {each:.0}. \
         --runtime vllm sizes it for a load. Or, for {} of that length, {what_to_do}:",
        cache.mib,
        cache.length,
        counted(batch, "request"),
    );
    let guess = "That number of requests is only the most that its log happened to show. For your \
                 own, change both --max-num-seqs and the size of the cache.";
    let guess = own_batch.is_none().then(|| wrapped(guess, 80));
    Some([wrapped(&paragraph, 80), line].into_iter().chain(guess).join("\n\n"))
}

/// Rejects a `vllm serve` that is not measured as a server, since its first trial would never end.
pub fn require_a_ready_url(case: &Case) -> Result<(), Failure> {
    let Workload::Command(words) = &case.workload else {
        return Ok(());
    };
    let mut pairs = words.iter().map(Template::text).tuple_windows();
    let is_vllm = |word: &str| word.rsplit('/').next() == Some("vllm");
    if case.server.is_some() || !pairs.any(|(program, next)| is_vllm(&program) && next == "serve") {
        return Ok(());
    }
    Err(case.place.error(
        "vllm serve never ends, and takes a share of any card. Use --runtime vllm --model NAME, \
         which sizes it for a load. Or measure it as a server: add --port {port} to it, and give \
         --ready-url http://127.0.0.1:{port}/health and a --load",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_was_extended_after_the_warm_up_counts_at_its_last_size() {
        let log = "Available KV cache memory: 9.00 GiB\n\
                   Extended KV cache to 8192 blocks (8.00 GiB).\n\
                   GPU KV cache size: 131,072 tokens, Maximum concurrency for 2,048 tokens per request: 64.00x\n\
                   Running: 7 reqs\nRunning: 0 reqs";
        let expected = LoggedCache { mib: 8192.0, length: 2048, requests: 64.0, most_running: 7 };
        assert_eq!(LoggedCache::read(log), Some(expected));
        assert_eq!(LoggedCache::read(log.split_once('\n').unwrap().1), None);
    }
}
