//! Gets a built-in model ready before any trial: its files, its settings and its command.

use super::child;
use super::families::Settings;
use super::families::WeightCount;
use super::locate::Model;
use crate::cap::Device;
use crate::io::exit::{self, Failure, Status};
use crate::io::size::held_mib;
use crate::models::{ModelRun, Network, Wanted};
use anyhow::Result;
use candle_core::DType;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

/// Prepares built-in models. It remembers each step's result or failure, so that the cases of a
/// sweep do not repeat it.
pub struct ModelCache {
    network: Network,
    /// Each model, by its name and the folder that a relative path is taken from.
    models: HashMap<(String, PathBuf), Result<Model, Failure>>,
    /// The count of a model's weights, by its address and dtype.
    weight_counts: HashMap<(OsString, DType), Result<WeightCount, Failure>>,
    /// From a model's address to that of its real weights.
    checkpoints: HashMap<OsString, Result<OsString, Failure>>,
}

impl ModelCache {
    pub fn new(network: Network) -> Self {
        Self {
            network,
            models: HashMap::new(),
            weight_counts: HashMap::new(),
            checkpoints: HashMap::new(),
        }
    }

    /// Finds the model, checks its parameters, fetches any real weights, and returns its command.
    /// Fails if the weights alone exceed the cap or the device's memory.
    pub fn prepare(
        &mut self,
        Wanted { name, base, values, device, room, cap }: Wanted,
    ) -> Result<ModelRun, Failure> {
        let network = self.network;
        let model = (self.models.entry((name.to_owned(), base.to_owned())))
            .or_insert_with(|| Model::locate(name, base, network).map_err(exit::failure));
        let model = model.as_ref().map_err(Failure::clone)?;
        let settings = Settings::new(&*model.family, values, device, model.has_local_weights())
            .map_err(Failure::BadInput)?;

        let mut address = model.address();
        let count = self.weight_counts.entry((address.clone(), settings.dtype));
        let count = count.or_insert_with(|| model.count_weights(None, settings.dtype)).clone()?;
        let weights = held_mib(count.bytes);
        // Learning this from a trial would first download the weights, or fill the host's memory.
        if let Some(cap) = cap.filter(|&cap| weights > cap) {
            return Err(Failure::OverCap(format!(
                "does not fit under {cap} MiB: the weights alone take {weights} MiB"
            )));
        }
        if let Some(room) = room.filter(|&room| weights > room) {
            let memory = if device == Device::Cpu {
                "the host memory available"
            } else {
                "the card's memory"
            };
            return Err(Status::DoesNotFit.because(format!(
                "the weights alone take {weights} MiB, and {memory} is {room} MiB"
            )));
        }
        if settings.has_real_weights {
            let fetch = || fetch_weights(model, network).map_err(exit::failure);
            address = self.checkpoints.entry(address).or_insert_with(fetch).clone()?;
        }
        Ok(ModelRun {
            command: child::command(address, device, &settings.values),
            family: model.family.name(),
            values: settings.values,
            parameters: count.parameters,
            weights,
        })
    }
}

/// Downloads the real weights if need be, checks them against the config, and returns the address
/// of the local model.
fn fetch_weights(model: &Model, network: Network) -> Result<OsString> {
    let downloaded = model.download_weights(network)?;
    let model = downloaded.as_ref().unwrap_or(model);
    model.count_weights(model.checkpoint()?, DType::F32)?;
    Ok(model.address())
}
