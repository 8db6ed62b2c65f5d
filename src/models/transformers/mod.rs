//! Gets a model ready for the user's own transformers.
//!
//! The work is done by the Python in `python/runner/`, which `runner.rs` embeds and asks. On the
//! CPU, `host_memory.rs` stands between a trial and that Python, and holds it to the cap.

pub mod host_memory;
mod reply;
mod runner;

use super::origin::{ModelOrigin, WEIGHTS, config_of, has_weights};
use super::settings::{ModelSettings, Precision};
use super::weights_fit;
use crate::cap::Device;
use crate::io::exit::{Failure, Status};
use crate::io::size::held_mib;
use crate::models::request::{ModelRun, Network, Python, Runtime, Wanted};
use crate::system::OWN_BINARY;
use candle_core::DType;
use reply::{Described, Reply};
use runner::Interpreter;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;

/// Remembers Python's replies, since each takes seconds.
pub struct Transformers {
    network: Network,
    python: Python,
    replies: HashMap<(Interpreter, String), Result<Reply, Failure>>,
}

impl Transformers {
    pub fn new(network: Network, python: Python) -> Self {
        Self { network, python, replies: HashMap::new() }
    }

    /// Says what to install, if no Python has transformers. Fails if one has, and refuses the model.
    pub fn why_absent(
        &mut self,
        wanted: Wanted,
        origin: &ModelOrigin,
    ) -> Result<Option<String>, Failure> {
        Ok(self.describe(wanted, origin)?.err())
    }

    /// Checks the case, fetches any real weights, and returns its command.
    pub fn prepare(&mut self, wanted: Wanted) -> Result<ModelRun, Failure> {
        let origin = ModelOrigin::of(wanted.name, wanted.base, self.network)?;
        let (python, model) =
            self.describe(wanted, &origin)?.map_err(|why| Status::Error.because(why))?;
        let is_local = matches!(&origin, ModelOrigin::Local(path) if has_weights(path));
        let precision = Precision::Stored(model.dtype.parse().unwrap_or(DType::F32));
        let settings = ModelSettings::new(
            &model.class,
            model.inputs,
            precision,
            wanted.values,
            wanted.device,
            is_local,
        )
        .map_err(Failure::BadInput)?;

        let mut weights =
            held_mib(model.parameters.saturating_mul(settings.dtype.size_in_bytes() as u64));
        match &model.quantisation {
            None => weights_fit::check(wanted, weights)?,
            Some(_) if settings.has_real_weights => {}
            Some(method) => {
                return Err(Failure::BadInput(format!(
                    "{} is quantised with {method}, and random weights cannot stand in for that. \
                     Measure its checkpoint, with --param weights=real",
                    wanted.name
                )));
            }
        }
        let mut request = Self::request(&origin, wanted.device);
        request["is_quantised"] = model.quantisation.is_some().into();
        if settings.has_real_weights {
            request["preset"] = Value::Null;
            let Reply::Downloaded(files) = self.ask(&python, "download", &request)? else {
                return Err(Status::Error.because("Python did not say where the weights are"));
            };
            request["config"] = files.config.into();
            request["checkpoint_bytes"] = files.bytes.into();
            // A checkpoint can hold tensors that are never loaded, so this size refuses nothing.
            weights = model.quantisation.as_ref().map_or(weights, |_| held_mib(files.bytes));
        } else if let Some(config) = model.config {
            request["config"] = config.into();
        }

        let mut command = match wanted.device {
            Device::Cpu => vec![OWN_BINARY.into(), host_memory::SUBCOMMAND.into()],
            Device::Cuda => Vec::new(),
        };
        command.extend(python.words("run", &request)?);
        let mut values = settings.values.clone();
        values.insert("dtype".into(), settings.dtype.as_str().into());
        command.extend(values.iter().map(|(name, value)| format!("{name}={value}").into()));
        Ok(ModelRun {
            command,
            runtime: Runtime::Transformers,
            runtime_label: format!("{} {}", Runtime::Transformers, model.versions),
            family: match model.quantisation {
                Some(method) => format!("{}, quantised with {method},", model.class),
                None => model.class,
            },
            caveats: model.caveats,
            values: settings.values,
            largest: settings.largest,
            parameters: model.parameters,
            weights,
        })
    }

    /// Asks the first Python that has transformers about the model. The inner error says that
    /// none has.
    fn describe(
        &mut self,
        wanted: Wanted,
        origin: &ModelOrigin,
    ) -> Result<Result<(Interpreter, Described), String>, Failure> {
        let request = Self::request(origin, wanted.device);
        let mut first_lack = None;
        for python in Interpreter::candidates(wanted, self.network) {
            match self.ask(&python, "describe", &request)? {
                Reply::Described(model) => return Ok(Ok((python, model))),
                Reply::Missing(what) => first_lack.get_or_insert(format!("{python} has no {what}")),
                _ => first_lack.get_or_insert(format!("{python} cannot be started")),
            };
        }
        Ok(Err(format!(
            "{}. For transformers, run `pip install torch transformers accelerate`, or choose \
             another Python with --python",
            first_lack.unwrap_or_default()
        )))
    }

    fn ask(
        &mut self,
        python: &Interpreter,
        command: &str,
        request: &Value,
    ) -> Result<Reply, Failure> {
        if self.python == Python::Unused {
            return Err(Status::Error.because("the model was not checked"));
        }
        let key = (python.clone(), format!("{command} {request}"));
        self.replies.entry(key).or_insert_with(|| python.ask(command, request)).clone()
    }

    /// Names the model to the runner.
    fn request(origin: &ModelOrigin, device: Device) -> Value {
        let mut request = json!({ "device": device.name() });
        let text = |path: &Path| Value::from(path.to_string_lossy());
        match origin {
            ModelOrigin::Preset(preset) => {
                let (config, repository) = preset.for_transformers();
                (request["preset"], request["repository"]) = (config, repository.into());
            }
            ModelOrigin::Local(path) | ModelOrigin::Gguf(path) => {
                let config = config_of(path).unwrap_or(path.clone());
                if let Some(name) = path.file_name().filter(|&it| config != *path && it != WEIGHTS)
                {
                    request["weights_file"] = text(name.as_ref());
                }
                request["config"] = text(&config);
            }
            ModelOrigin::Hub(repository) | ModelOrigin::GgufOnHub(repository, _) => {
                request["repository"] = repository.to_string().into()
            }
        }
        request
    }
}
