//! Gets a model ready for candle before any trial: its files, its settings and its command.

use super::candle_model::CandleModel;
use super::families::WeightCount;
use super::origin::ModelOrigin;
use super::request::{ModelRun, Network, Runtime, Wanted};
use super::settings::ModelSettings;
use super::{child, weights_fit};
use crate::io::exit::{self, Failure};
use crate::io::size::held_mib;
use anyhow::Result;
use candle_core::DType;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

/// Prepares models for candle. It remembers each step's result or failure, so that the cases of a
/// sweep do not repeat it. A model's *address* is the preset's name or the path by which a trial
/// finds it.
pub struct Candle {
    network: Network,
    /// Each model, by its name and the folder that a relative path is taken from.
    models: HashMap<(String, PathBuf), Result<Rc<CandleModel>, Failure>>,
    /// The count of a model's weights, by its address and dtype.
    weight_counts: HashMap<(OsString, DType), Result<WeightCount, Failure>>,
    /// The address of a model's real weights, by the model's own address.
    checkpoints: HashMap<OsString, Result<OsString, Failure>>,
}

impl Candle {
    pub fn new(network: Network) -> Self {
        Self {
            network,
            models: HashMap::new(),
            weight_counts: HashMap::new(),
            checkpoints: HashMap::new(),
        }
    }

    /// Finds the model. Fails if candle does not have its architecture.
    pub fn locate(
        &mut self,
        Wanted { name, base, .. }: Wanted,
    ) -> Result<Rc<CandleModel>, Failure> {
        let read = || {
            let origin = ModelOrigin::of(name, base, self.network)?;
            CandleModel::locate(&origin).map(Rc::new).map_err(exit::failure)
        };
        self.models.entry((name.to_owned(), base.to_owned())).or_insert_with(read).clone()
    }

    /// Checks the parameters, and counts the weights.
    pub fn size(&mut self, wanted: Wanted) -> Result<(ModelSettings, WeightCount), Failure> {
        let model = self.locate(wanted)?;
        let settings = (model.family)
            .settings(wanted.values, wanted.device, model.has_local_weights())
            .map_err(Failure::BadInput)?;
        let count = self.weight_counts.entry((model.address(), settings.dtype));
        let count = count.or_insert_with(|| model.count_weights(None, settings.dtype)).clone()?;
        Ok((settings, count))
    }

    /// Checks the case, fetches any real weights, and returns its command.
    pub fn prepare(&mut self, wanted: Wanted) -> Result<ModelRun, Failure> {
        let model = self.locate(wanted)?;
        let (settings, count) = self.size(wanted)?;
        let weights = held_mib(count.bytes);
        weights_fit::check(wanted, weights)?;
        let mut address = model.address();
        if settings.has_real_weights {
            let fetch = || fetch_weights(&model, self.network).map_err(exit::failure);
            address = self.checkpoints.entry(address).or_insert_with(fetch).clone()?;
        }
        Ok(ModelRun {
            command: child::command(address, wanted.device, &settings.values),
            runtime: Runtime::Candle,
            runtime_label: Runtime::Candle.to_string(),
            family: model.family.name().into(),
            is_quantised: false,
            caveats: Vec::new(),
            values: settings.values,
            largest: settings.largest,
            parameters: Some(count.parameters),
            vllm: None,
            weights,
        })
    }
}

/// Downloads the real weights if need be, checks them against the config, and returns the address
/// of the local model.
fn fetch_weights(model: &CandleModel, network: Network) -> Result<OsString> {
    let downloaded = model.download_weights(network)?;
    let model = downloaded.as_ref().unwrap_or(model);
    model.count_weights(model.checkpoint()?, DType::F32)?;
    Ok(model.address())
}
