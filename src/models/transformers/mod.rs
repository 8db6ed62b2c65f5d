//! Gets a model ready for the user's own transformers.
//!
//! The work is done by the Python in `python/runner/`, which `../python/` asks. On the CPU,
//! `host_memory.rs` stands between a trial and that Python, and holds it to the cap.

pub mod host_memory;

use super::checkpoint_files::has_weights;
use super::origin::ModelOrigin;
use super::python::{self, Asker, Described, Interpreter, Reply, as_json};
use super::request::{ModelRun, Network, Python, Runtime, Wanted};
use super::settings::{ModelSettings, Precision};
use super::{no_runtime, weights_fit};
use crate::cap::Device;
use crate::io::exit::{Failure, Status};
use crate::io::size::held_mib;
use crate::system::OWN_BINARY;
use candle_core::DType;
use serde_json::{Value, json};
use std::ffi::OsString;

/// Prepares models for transformers.
pub struct Transformers {
    asker: Asker,
}

/// The outcome of looking for a Python that has transformers.
enum PythonSearch {
    /// This Python has it, and describes the model so.
    Found(Interpreter, Box<Described>),
    /// None has it. The text says what to install.
    Absent(String),
}

impl Transformers {
    pub fn new(network: Network, python: Python) -> Self {
        Self { asker: Asker::new(network, python) }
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
        let origin = ModelOrigin::of(wanted.name, wanted.base, self.asker.network)?;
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
            let on_disk = self.asker.download(&python, &origin, is_quantised)?;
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
            family: python::family(model.class, model.quantisation),
            is_quantised,
            caveats: model.caveats,
            values: settings.values,
            largest: settings.largest,
            parameters: Some(model.parameters),
            weights,
            vllm: None,
        })
    }

    /// Asks the first Python that has transformers about the model.
    fn describe(&mut self, wanted: Wanted, origin: &ModelOrigin) -> Result<PythonSearch, Failure> {
        let mut request = python::request_about_a_model(origin)?;
        request["device"] = wanted.device.name().into();
        request["is_estimated"] = wanted.is_estimated.into();
        Ok(match self.asker.ask_the_first_that_can(wanted, "describe", &request)? {
            Ok((python, Reply::Described(model))) => PythonSearch::Found(python, model),
            Ok((python, _)) => return Err(python.gave_no_answer()),
            Err(lack) => PythonSearch::Absent(format!(
                "{lack}. For transformers, run `pip install torch transformers accelerate`, or \
                 choose another Python with --python"
            )),
        })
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
