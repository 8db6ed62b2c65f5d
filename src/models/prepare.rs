//! Chooses the runtime of each model, and gets the model ready on it.

use super::candle::Candle;
use super::no_runtime;
use super::origin::ModelOrigin;
use super::request::{ModelRun, Network, Python, Runtime, Wanted};
use super::transformers::Transformers;
use super::vllm::Vllm;
use crate::io::exit::Failure;

/// Prepares models. It remembers each step, so that the cases of a sweep do not repeat it.
pub struct ModelCache {
    network: Network,
    candle: Candle,
    transformers: Transformers,
    vllm: Vllm,
}

impl ModelCache {
    pub fn new(network: Network, python: Python) -> Self {
        let (candle, transformers) = (Candle::new(network), Transformers::new(network, python));
        Self { network, candle, transformers, vllm: Vllm::new(network, python) }
    }

    /// Finds the model, checks its parameters, fetches any real weights, and returns its command.
    /// Fails if the weights alone exceed the cap or the device's memory.
    pub fn prepare(&mut self, wanted: Wanted) -> Result<ModelRun, Failure> {
        match self.choose_runtime(wanted)? {
            Runtime::Candle => self.candle.prepare(wanted),
            Runtime::Transformers => self.transformers.prepare(wanted),
            Runtime::Vllm => self.vllm.prepare(wanted),
        }
    }

    /// The failure of a model on a machine with no GPU, for the reason in `no_gpu`. It starts no
    /// Python, since that is slow.
    pub fn without_a_gpu(&mut self, wanted: Wanted, no_gpu: &Failure) -> Failure {
        match ModelOrigin::of(wanted.name, wanted.base, self.network) {
            // vLLM has no way to measure on the CPU.
            Ok(_) if wanted.runtime == Some(Runtime::Vllm) => no_gpu.clone(),
            Ok(origin) => no_runtime::without_a_gpu(&mut self.candle, wanted, &origin, no_gpu),
            Err(mistake) => mistake,
        }
    }

    /// Chooses the runtime that was asked for; else candle if it can run the model; else
    /// transformers. Fails with the reason of each one that was considered.
    fn choose_runtime(&mut self, wanted: Wanted) -> Result<Runtime, Failure> {
        let origin = ModelOrigin::of(wanted.name, wanted.base, self.network)?;
        let why_not_candle = match wanted.runtime {
            Some(Runtime::Vllm) => return Ok(Runtime::Vllm),
            Some(Runtime::Transformers) => None,
            _ if !Runtime::has_candle_for(wanted.device) => Some(no_runtime::no_cuda_feature()),
            _ => match self.candle.locate(wanted) {
                Ok(_) => return Ok(Runtime::Candle),
                Err(mistake @ Failure::BadInput(_)) if !origin.is_gguf() => Some(mistake),
                Err(other) => return Err(other),
            },
        };
        let why_not_transformers = match wanted.runtime {
            Some(Runtime::Candle) => None,
            _ if origin.is_gguf() => Some(no_runtime::gguf_on_transformers()),
            _ => match self.transformers.why_absent(wanted, &origin)? {
                None => return Ok(Runtime::Transformers),
                absent => absent,
            },
        };
        Err(no_runtime::failure(
            &mut self.candle,
            wanted,
            &origin,
            why_not_candle,
            why_not_transformers,
        ))
    }
}
