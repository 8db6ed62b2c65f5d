//! Gets a model ready for the user's own vLLM.
//!
//! Each trial is the server that `serving.rs` words, under a load of clients. The Python for both is in
//! `python/runner/minvram_runner/serving/`.

use super::origin::ModelOrigin;
use super::python::{self, Asker, Interpreter, Reply, Servable};
use super::request::{ModelRun, Network, Python, Runtime, Wanted};
use super::serving::{CacheSizes, Requests, SHARE_OF_THE_CARD, USUAL_TOKENS_A_STEP, VllmServer};
use super::settings::{Inputs, ModelSettings, Precision};
use super::weights_fit;
use crate::io::console;
use crate::io::exit::{Failure, Status};
use crate::io::size::held_mib;
use candle_core::DType;
use serde_json::json;
use std::collections::HashMap;

const DUMMY_WEIGHTS: [&str; 2] = ["--load-format", "dummy"];
const NO_TOKENIZER: &str = "--skip-tokenizer-init";

/// Prepares models for vLLM.
pub struct Vllm {
    asker: Asker,
    /// What vLLM has said of its cache, by the interpreter and the arguments that it had.
    caches: HashMap<(Interpreter, Vec<String>), Result<CacheSizes, Failure>>,
}

impl Vllm {
    pub fn new(network: Network, python: Python) -> Self {
        Self { asker: Asker::new(network, python), caches: HashMap::new() }
    }

    /// Checks the case, fetches any real weights, and sizes its cache.
    pub fn prepare(&mut self, wanted: Wanted) -> Result<ModelRun, Failure> {
        let origin = ModelOrigin::of(wanted.name, wanted.base, self.asker.network)?;
        if origin.is_gguf() {
            let cause = "--runtime vllm takes no GGUF file. Measure the engine's own command on it";
            return Err(Failure::BadInput(cause.into()));
        }
        let (python, model) = self.describe(wanted, &origin)?;
        let settings = settings_of(&model, wanted)?;
        let mut server = server_for(&python, &model, &settings, wanted)?;
        // A range is sized once, for its longest request.
        let longest = wanted.highest.map(|(name, high)| {
            let most = settings.largest.get(name).map_or(high, |&most| most.min(high));
            (name.to_owned(), most.to_string())
        });
        let longest = server.requests.with(&longest.into_iter().collect()).length();
        server.cache = self.cache_sizes(&python, &server, longest, wanted)?;
        let weights = held_mib(server.cache.weight_bytes);
        weights_fit::check(wanted, weights)?;

        if settings.has_real_weights {
            self.asker.download(&python, &origin, model.quantisation.is_some())?;
            if let ModelOrigin::Preset(preset) = origin {
                (server.model, server.stand_ins) = (preset.repository.into(), Vec::new());
            }
        }
        let only_text = "gets only text here, so images or audio may need more";
        Ok(ModelRun {
            command: server.runner.clone(),
            runtime: Runtime::Vllm,
            runtime_label: format!("{} {}", Runtime::Vllm, model.versions),
            is_quantised: model.quantisation.is_some(),
            family: python::family(model.class, model.quantisation),
            caveats: Vec::from_iter(model.is_multimodal.then(|| only_text.into())),
            values: settings.values,
            largest: settings.largest,
            parameters: None,
            weights,
            vllm: Some(server),
        })
    }

    /// Asks the first Python that has vLLM about the model.
    fn describe(
        &mut self,
        wanted: Wanted,
        origin: &ModelOrigin,
    ) -> Result<(Interpreter, Servable), Failure> {
        let mut request = python::request_about_a_model(origin)?;
        request["name"] = wanted.name.into();
        request["arguments"] = wanted.engine_args.into();
        match self.asker.ask_the_first_that_can(wanted, "vllm-describe", &request)? {
            Ok((python, Reply::Servable(model))) => Ok((python, *model)),
            Ok((python, _)) => Err(python.gave_no_answer()),
            Err(lack) => Err(Status::Error.because(format!(
                "{lack}. Run `pip install vllm`, or choose the Python that has it with --python"
            ))),
        }
    }

    /// Has vLLM load the model with dummy weights, and say what requests up to the `longest` take.
    fn cache_sizes(
        &mut self,
        python: &Interpreter,
        server: &VllmServer,
        longest: u64,
        wanted: Wanted,
    ) -> Result<CacheSizes, Failure> {
        let Some(run_on_the_gpu) = wanted.run_on_the_gpu else {
            return Ok(CacheSizes::default());
        };
        let mut words = vec![server.model.clone(), format!("--max-model-len={longest}")];
        words.push(format!("--gpu-memory-utilization={SHARE_OF_THE_CARD}"));
        words.extend(server.arguments.iter().cloned().chain(DUMMY_WEIGHTS.map(String::from)));
        words.extend(server.stand_ins.iter().find(|it| *it == NO_TOKENIZER).cloned());
        let request = json!({ "arguments": words, "usual_tokens_a_step": USUAL_TOKENS_A_STEP });
        let command = python.words("vllm-cache", &request)?;
        let ask = || {
            console::note(format_args!(
                "asking vLLM how much cache a request of {longest} tokens takes; it loads the model"
            ));
            match Reply::in_output(&run_on_the_gpu(command)?).transpose()? {
                Some(Reply::Cache(sizes)) => Ok(sizes),
                _ => Err(python.gave_no_answer()),
            }
        };
        self.caches.entry((python.clone(), words)).or_insert_with(ask).clone()
    }
}

/// Checks the case's parameters against what vLLM takes.
fn settings_of(model: &Servable, wanted: Wanted) -> Result<ModelSettings, Failure> {
    // vLLM counts the last new token too, although that is never fed back.
    let positions = Some(model.longest.saturating_sub(1));
    let inputs = Inputs {
        positions,
        new_tokens: positions,
        new_tokens_take_positions: true,
        ..Inputs::default()
    };
    let precision = Precision::Stored(model.dtype.parse().unwrap_or(DType::F32));
    let mut settings =
        ModelSettings::new(&model.class, inputs, precision, wanted.values, wanted.device, false)
            .map_err(Failure::BadInput)?;
    if model.quantisation.as_deref() == Some("bitsandbytes") && !settings.has_real_weights {
        return Err(Failure::BadInput(format!(
            "vLLM has no dummy weights for bitsandbytes. Measure the checkpoint of {}, with --param \
             weights=real",
            wanted.name
        )));
    }
    // Each running request has a token in every step.
    let most = model.tokens_a_step.unwrap_or(USUAL_TOKENS_A_STEP);
    if settings.batch as u64 > most {
        return Err(Failure::BadInput(format!(
            "batch is at most {most}, the tokens that vLLM reads in one step. For more, add \
             --engine-args=--max-num-batched-tokens={}",
            settings.batch
        )));
    }
    settings.largest.entry("batch".into()).and_modify(|largest| *largest = most.min(*largest));
    Ok(settings)
}

/// The server for these `settings`, before its cache is sized.
fn server_for(
    python: &Interpreter,
    model: &Servable,
    settings: &ModelSettings,
    wanted: Wanted,
) -> Result<VllmServer, Failure> {
    let mut arguments = Vec::new();
    if settings.dtype.as_str() != model.dtype {
        let name = match settings.dtype {
            DType::BF16 => "bfloat16",
            DType::F16 => "float16",
            _ => "float32",
        };
        arguments.extend(["--dtype", name].map(String::from));
    }
    arguments.extend_from_slice(wanted.engine_args);
    let dummy = DUMMY_WEIGHTS.into_iter().filter(|_| !settings.has_real_weights);
    let stand_ins = dummy.chain((!model.has_tokenizer).then_some(NO_TOKENIZER));
    Ok(VllmServer {
        runner: python.start()?,
        model: model.model.clone(),
        arguments,
        stand_ins: stand_ins.map(String::from).collect(),
        has_own_step: model.tokens_a_step.is_some(),
        requests: Requests {
            batch: settings.batch as u64,
            sequence_length: settings.sequence_length as u64,
            new_tokens: settings.new_tokens as u64,
        },
        iterations: settings.iterations as u64,
        vocabulary: model.vocabulary,
        cache: CacheSizes::default(),
    })
}
