//! Gets a model ready for the user's own transformers.
//!
//! The work is done by the Python in `python/runner/`, which `runner.rs` embeds and asks, and whose
//! answers `reply.rs` describes. On the CPU, `host_memory.rs` stands between a trial and that Python,
//! and holds it to the cap.

pub mod host_memory;
mod reply;
mod runner;

use super::checkpoint_files::{
    WEIGHTS, WEIGHTS_OR_INDEX, config_of, has_weights, weight_files, weight_files_in_cache,
};
use super::origin::ModelOrigin;
use super::request::{ModelRun, Network, Python, Runtime, Wanted};
use super::settings::{ModelSettings, Precision};
use super::{no_runtime, weights_fit};
use crate::cap::Device;
use crate::io::exit::{Failure, Status};
use crate::io::size::held_mib;
use crate::system::OWN_BINARY;
use candle_core::DType;
use reply::{Described, Reply};
use runner::Interpreter;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Prepares models for transformers. It remembers Python's replies, since each takes seconds.
pub struct Transformers {
    network: Network,
    python: Python,
    /// Each reply, by the interpreter and what it was asked.
    replies: HashMap<(Interpreter, String), Result<Reply, Failure>>,
}

/// The outcome of looking for a Python that has transformers.
enum PythonSearch {
    /// This Python has it, and describes the model so.
    Found(Interpreter, Box<Described>),
    /// None has it. The text says what to install.
    Absent(String),
}

/// Real weights that are on disk, and that Python has checked.
struct WeightsOnDisk {
    config: PathBuf,
    files: Vec<PathBuf>,
    /// The size of all the files together.
    bytes: u64,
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
        Ok(match self.describe(wanted, origin)? {
            PythonSearch::Found(..) => None,
            PythonSearch::Absent(why) => Some(why),
        })
    }

    /// Checks the case, fetches any real weights, and returns its command.
    pub fn prepare(&mut self, wanted: Wanted) -> Result<ModelRun, Failure> {
        let origin = ModelOrigin::of(wanted.name, wanted.base, self.network)?;
        let (python, model) = match self.describe(wanted, &origin)? {
            PythonSearch::Found(python, model) => (python, *model),
            PythonSearch::Absent(why) => return Err(Status::Error.because(why)),
        };
        let is_local = matches!(&origin, ModelOrigin::Local(path) if has_weights(path));
        let precision = Precision::Stored(model.dtype.parse().unwrap_or(DType::F32));
        let mut settings = ModelSettings::new(
            &model.class,
            model.inputs,
            precision,
            wanted.values,
            wanted.device,
            is_local,
        )
        .map_err(Failure::BadInput)?;
        if wanted.is_estimated {
            // Real weights have the same shapes, and nothing is computed with them.
            settings.has_real_weights = false;
            settings.values.insert("weights".into(), "random".into());
        }

        let is_quantised = model.quantisation.is_some();
        let mut request = json!({ "device": wanted.device.name(), "is_quantised": is_quantised });
        let mut weights =
            held_mib(model.parameters.saturating_mul(settings.dtype.size_in_bytes() as u64));
        match &model.quantisation {
            None => weights_fit::check(wanted, weights)?,
            Some(method) if wanted.is_estimated => {
                let bytes = no_runtime::stored_bytes(&origin).ok_or_else(|| {
                    Status::Error.because(format!(
                        "{} is quantised with {method}, and the size of its safetensors is not known, \
                         so there is no estimate",
                        wanted.name
                    ))
                })?;
                (weights, request["estimated_bytes"]) = (held_mib(bytes), bytes.into());
            }
            Some(_) if settings.has_real_weights => {}
            Some(method) => {
                return Err(Failure::BadInput(format!(
                    "{} is quantised with {method}, and random weights cannot stand in for that. \
                     Measure its checkpoint, with --param weights=real",
                    wanted.name
                )));
            }
        }

        if settings.has_real_weights {
            let on_disk = self.download(&python, &origin, is_quantised)?;
            request["config"] = as_json(&on_disk.config);
            request["checkpoint_bytes"] = on_disk.bytes.into();
            request["weights_file"] = on_disk.unusual_name().map(as_json).into();
            if is_quantised {
                // This size is only reported. It refuses no model, since a checkpoint can hold
                // tensors that are never loaded.
                weights = held_mib(on_disk.bytes);
            }
        } else if let ModelOrigin::Preset(preset) = origin {
            request["preset"] = preset.for_transformers().config;
        } else {
            request["config"] = model.config.into();
        }

        Ok(ModelRun {
            command: trial_command(&python, &request, wanted.device, &settings)?,
            runtime: Runtime::Transformers,
            runtime_label: format!("{} {}", Runtime::Transformers, model.versions),
            family: match model.quantisation {
                Some(method) => format!("{}, quantised with {method},", model.class),
                None => model.class,
            },
            is_quantised,
            caveats: model.caveats,
            values: settings.values,
            largest: settings.largest,
            parameters: model.parameters,
            weights,
        })
    }

    /// Asks the first Python that has transformers about the model.
    fn describe(&mut self, wanted: Wanted, origin: &ModelOrigin) -> Result<PythonSearch, Failure> {
        let mut request = match origin {
            ModelOrigin::Preset(preset) => json!({ "preset": preset.for_transformers().config }),
            ModelOrigin::Local(path) | ModelOrigin::Gguf(path) => {
                request_about(&local_config(path), &weight_files(path)?)
            }
            ModelOrigin::Hub(repository) | ModelOrigin::GgufOnHub(repository, _) => {
                json!({ "repository": repository.to_string() })
            }
        };
        request["device"] = wanted.device.name().into();
        request["is_estimated"] = wanted.is_estimated.into();
        let mut first_lack = None;
        for python in Interpreter::candidates(wanted, self.network) {
            let lack = match self.ask(&python, "describe", &request)? {
                Reply::Described(model) => return Ok(PythonSearch::Found(python, model)),
                Reply::Missing(what) => format!("{python} has no {what}"),
                _ => format!("{python} cannot be started"),
            };
            first_lack.get_or_insert(lack);
        }
        Ok(PythonSearch::Absent(format!(
            "{}. For transformers, run `pip install torch transformers accelerate`, or choose \
             another Python with --python",
            first_lack.unwrap_or_default()
        )))
    }

    /// Has `python` download any of the model's weights that are not on disk, and check them all.
    fn download(
        &mut self,
        python: &Interpreter,
        origin: &ModelOrigin,
        is_quantised: bool,
    ) -> Result<WeightsOnDisk, Failure> {
        let no_answer = || Status::Error.because("Python did not say where the weights are");
        let repository = match origin {
            ModelOrigin::Preset(preset) => Some(preset.for_transformers().repository.to_owned()),
            ModelOrigin::Hub(repository) => Some(repository.to_string()),
            _ => None,
        };
        let (config, files) = match (origin, &repository) {
            (ModelOrigin::Local(path), _) => (local_config(path), weight_files(path)?),
            (_, Some(repository)) => {
                let request = json!({ "repository": repository, "names": WEIGHTS_OR_INDEX });
                let Reply::Fetched { config } = self.ask(python, "fetch-first", &request)? else {
                    return Err(no_answer());
                };
                let files = weight_files_in_cache(repository, &config)?;
                (config, files)
            }
            (_, None) => return Err(no_answer()),
        };
        let mut request = request_about(&config, &files);
        request["repository"] = repository.into();
        request["is_quantised"] = is_quantised.into();
        match self.ask(python, "download", &request)? {
            Reply::Downloaded { bytes } => Ok(WeightsOnDisk { config, files, bytes }),
            _ => Err(no_answer()),
        }
    }

    /// Gives the runner a `command`, unless its reply to the same `request` is remembered.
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
}

impl WeightsOnDisk {
    /// The name of the one file of weights, if transformers would not find it unless told.
    fn unusual_name(&self) -> Option<&Path> {
        let [only] = &self.files[..] else {
            return None;
        };
        only.file_name().filter(|&name| name != WEIGHTS).map(Path::new)
    }
}

/// The command line of a trial, in which `python` runs the model of `request` with these `settings`.
fn trial_command(
    python: &Interpreter,
    request: &Value,
    device: Device,
    settings: &ModelSettings,
) -> Result<Vec<OsString>, Failure> {
    let mut command = match device {
        Device::Cpu => vec![OWN_BINARY.into(), host_memory::SUBCOMMAND.into()],
        Device::Cuda => Vec::new(),
    };
    command.extend(python.words("run", request)?);
    let mut values = settings.values.clone();
    // The runner knows each type by one name, and the user may have written another.
    values.insert("dtype".into(), settings.dtype.as_str().into());
    command.extend(values.iter().map(|(name, value)| format!("{name}={value}").into()));
    Ok(command)
}

/// A request that names a checkpoint's files to the runner.
fn request_about(config: &Path, weights: &[PathBuf]) -> Value {
    let weights: Value = weights.iter().map(|file| as_json(file)).collect();
    json!({ "config": as_json(config), "weights": weights })
}

/// The config of the model whose file the user has named.
fn local_config(path: &Path) -> PathBuf {
    config_of(path).unwrap_or(path.to_owned())
}

fn as_json(path: &Path) -> Value {
    path.to_string_lossy().into()
}
