//! The `vllm serve` line that holds just one load, with nothing in it that follows the card's size.

use crate::io::console::printable;
use crate::io::secrets;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;

/// The tokens that vLLM reads in one step, unless the user chooses. It is vLLM's own default for a
/// server on a card of under 70 GiB.
pub const USUAL_TOKENS_A_STEP: u64 = 2048;
/// With the cache's size given, this share of the card is no limit: it must only be free at the start.
pub const SHARE_OF_THE_CARD: &str = "0.01";
/// vLLM keeps one block of its cache from every request.
const RESERVED_BLOCKS: u64 = 1;

/// How much cache one request takes, by vLLM's own plan for the loaded model.
#[derive(Clone, Default, Deserialize)]
pub struct CacheSizes {
    pub block_bytes: u64,
    /// Numbers of blocks, each with the longest request that it holds, in rising order.
    pub lengths: Vec<(u64, u64)>,
    /// What the loaded weights take.
    pub weight_bytes: u64,
    /// The fewest tokens that vLLM can read in one step of its work, and how many it is to read.
    pub tokens_a_step: Range<u64>,
}

/// So many requests at once, each with a prompt and new tokens of these lengths.
#[derive(Clone, Copy)]
pub struct Requests {
    pub batch: u64,
    pub sequence_length: u64,
    pub new_tokens: u64,
}

/// One model on vLLM's server, with the load of one case.
#[derive(Clone)]
pub struct VllmServer {
    /// The interpreter and minvram's runner, which starts both the server and its clients.
    pub runner: Vec<OsString>,
    /// The folder or the repository.
    pub model: String,
    /// The arguments that do not depend on the load, the user's own among them.
    pub arguments: Vec<String>,
    /// The arguments that spare the real weights, and a tokenizer where there is none.
    pub stand_ins: Vec<String>,
    /// Whether `arguments` has the user's own `--max-num-batched-tokens`.
    pub has_own_step: bool,
    /// The load. Where `fit` varies a part of it, that has its lowest value.
    pub requests: Requests,
    pub iterations: u64,
    pub vocabulary: u64,
    pub cache: CacheSizes,
}

impl Requests {
    /// The same, but for any part that `values` names.
    pub fn with(self, values: &BTreeMap<String, String>) -> Self {
        let part = |name, usual| values.get(name).and_then(|it| it.parse().ok()).unwrap_or(usual);
        Self {
            batch: part("batch", self.batch),
            sequence_length: part("sequence_length", self.sequence_length),
            new_tokens: part("new_tokens", self.new_tokens),
        }
    }

    /// The tokens of one request, once it is answered.
    pub fn length(self) -> u64 {
        self.sequence_length + self.new_tokens
    }
}

impl VllmServer {
    /// The size of a cache that holds all the `requests` at their full length.
    pub fn cache_bytes(&self, requests: Requests) -> u64 {
        let CacheSizes { block_bytes, lengths, .. } = &self.cache;
        let enough = lengths.iter().find(|&&(_, longest)| requests.length() <= longest);
        let each = enough.or(lengths.last()).map_or(0, |&(blocks, _)| blocks);
        (requests.batch.saturating_mul(each) + RESERVED_BLOCKS).saturating_mul(*block_bytes)
    }

    /// The words after `vllm serve`.
    fn words(&self, requests: Requests) -> Vec<String> {
        // vLLM warns of a step that is longer than all the requests together.
        let Range { start: fewest, end: usual } = self.cache.tokens_a_step;
        let step = usual.min(requests.batch * requests.length()).max(fewest);
        let pinned = [
            Some(("--max-model-len", requests.length().to_string())),
            Some(("--max-num-seqs", requests.batch.to_string())),
            (!self.has_own_step).then(|| ("--max-num-batched-tokens", step.to_string())),
            Some(("--kv-cache-memory-bytes", self.cache_bytes(requests).to_string())),
            Some(("--gpu-memory-utilization", SHARE_OF_THE_CARD.into())),
        ];
        let pinned = pinned.into_iter().flatten().flat_map(|(flag, value)| [flag.into(), value]);
        let others = self.arguments.iter().chain(&self.stand_ins).cloned();
        [self.model.clone()].into_iter().chain(pinned).chain(others).collect()
    }

    /// The line to show and to store. It lacks only a trial's address.
    pub fn line(&self, requests: Requests) -> String {
        let words = self.words(requests);
        let quoted = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        printable(&secrets::hide_keys(&format!("vllm serve {quoted}")))
    }

    /// The command of a trial that has these `values`: its port, and what `fit` varies.
    pub fn command(&self, values: &BTreeMap<String, String>) -> Vec<OsString> {
        let port = values.get("port").map_or("", String::as_str);
        let address = ["--host", "127.0.0.1", "--port", port].map(OsString::from);
        let words = self.words(self.requests.with(values)).into_iter().map(OsString::from);
        let start = self.runner.iter().cloned().chain(["vllm-serve".into()]);
        start.chain(words).chain(address).collect()
    }
}
