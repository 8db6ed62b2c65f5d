//! Gets a built-in model ready before any trial: its files, its settings and its command.

use super::child;
use super::families::Census;
use super::families::Settings;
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

/// Remembers each step, and each failure, so that a sweep takes them once.
pub struct ModelCache {
    network: Network,
    models: HashMap<(String, PathBuf), Result<Model, Failure>>,
    censuses: HashMap<(OsString, DType), Result<Census, Failure>>,
    /// From a model's address to that of its real weights.
    checkpoints: HashMap<OsString, Result<OsString, Failure>>,
}

impl ModelCache {
    pub fn new(network: Network) -> Self {
        Self {
            network,
            models: HashMap::new(),
            censuses: HashMap::new(),
            checkpoints: HashMap::new(),
        }
    }

    pub fn prepare(
        &mut self,
        Wanted { name, base, values, device, room, cap }: Wanted,
    ) -> Result<ModelRun, Failure> {
        let network = self.network;
        let model = (self.models.entry((name.to_owned(), base.to_owned())))
            .or_insert_with(|| Model::locate(name, base, network).map_err(exit::failure));
        let model = model.as_ref().map_err(Failure::clone)?;
        let settings = Settings::new(&*model.family, values, device, model.has_weights_at_hand())
            .map_err(Failure::BadInput)?;

        let mut address = model.address();
        let census = self.censuses.entry((address.clone(), settings.dtype));
        let census = census.or_insert_with(|| model.census(None, settings.dtype)).clone()?;
        let weights = held_mib(census.bytes);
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
            parameters: census.parameters,
            weights,
        })
    }
}

/// Returns their address, once they are on disk and match the config.
fn fetch_weights(model: &Model, network: Network) -> Result<OsString> {
    let downloaded = model.download_weights(network)?;
    let model = downloaded.as_ref().unwrap_or(model);
    model.census(model.checkpoint()?, DType::F32)?;
    Ok(model.address())
}
