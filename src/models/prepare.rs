//! Gets a built-in model ready before any trial: its files, its settings and its command.

use super::child;
use super::locate::{Model, Network};
use super::settings::Settings;
use super::weights::Census;
use crate::cap::Device;
use crate::exit::{self, Failure};
use crate::scenario::Values;
use crate::size::{Mib, held_mib};
use anyhow::Result;
use candle_core::DType;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// One case of a built-in model.
pub struct ModelRun {
    pub command: Vec<OsString>,
    pub family: &'static str,
    /// Every parameter that applies, defaults included.
    pub values: Values,
    pub parameters: u64,
    pub weights: Mib,
}

#[derive(Clone)]
struct Weighed {
    /// With real weights, where they were downloaded to.
    address: OsString,
    census: Census,
}

/// Remembers each model, and each failure, so that a sweep asks for them once.
pub struct Catalogue {
    network: Network,
    models: HashMap<(String, PathBuf), Result<Model, Failure>>,
    /// By address, whether the weights are real, and type.
    weighed: HashMap<(OsString, bool, DType), Result<Weighed, Failure>>,
}

impl Catalogue {
    pub fn new(network: Network) -> Self {
        Self { network, models: HashMap::new(), weighed: HashMap::new() }
    }

    /// A relative path in `name` is taken from `base`.
    pub fn prepare(
        &mut self,
        name: &str,
        base: &Path,
        given: &Values,
        device: Device,
    ) -> Result<ModelRun, Failure> {
        let network = self.network;
        let model = (self.models.entry((name.to_owned(), base.to_owned())))
            .or_insert_with(|| Model::locate(name, base, network).map_err(exit::failure));
        let model = model.as_ref().map_err(Failure::clone)?;
        let settings = Settings::new(&*model.family, given, device, model.has_weights_at_hand())
            .map_err(Failure::BadInput)?;
        let Weighed { address, census } =
            (self.weighed.entry((model.address(), settings.has_real_weights, settings.dtype)))
                .or_insert_with(|| weigh(model, &settings, network).map_err(exit::failure))
                .clone()?;
        Ok(ModelRun {
            command: child::command(address, device, &settings.values),
            family: model.family.name(),
            values: settings.values,
            parameters: census.parameters,
            weights: held_mib(census.bytes),
        })
    }
}

fn weigh(model: &Model, settings: &Settings, network: Network) -> Result<Weighed> {
    let downloaded = settings.has_real_weights.then(|| model.with_weights(network)).transpose()?;
    let model = downloaded.as_ref().unwrap_or(model);
    Ok(Weighed { address: model.address(), census: model.census(settings.has_real_weights, settings.dtype)? })
}
