//! ResNet classifiers, as timm and transformers publish them.

use super::family::{Forward, ModelFamily, Task};
use crate::io::exit::Failure;
use crate::models::config::Config;
use crate::models::settings::{ModelSettings, Precision};
use candle_core::{DType, Module};
use candle_nn::{Func, VarBuilder};
use candle_transformers::models::resnet;
use serde_json::json;

/// candle's constructor for one ResNet, which takes the number of classes.
type Build = fn(usize, VarBuilder<'static>) -> candle_core::Result<Func<'static>>;

/// One depth of ResNet that candle can build.
struct ResNetVariant {
    timm_name: &'static str,
    /// The kind of its blocks, as transformers names it.
    layer_type: &'static str,
    /// The number of blocks in each stage.
    depths: [usize; 4],
    build: Build,
}

const VARIANTS: [ResNetVariant; 5] = [
    variant("resnet18", "basic", [2, 2, 2, 2], resnet::resnet18),
    variant("resnet34", "basic", [3, 4, 6, 3], resnet::resnet34),
    variant("resnet50", "bottleneck", [3, 4, 6, 3], resnet::resnet50),
    variant("resnet101", "bottleneck", [3, 4, 23, 3], resnet::resnet101),
    variant("resnet152", "bottleneck", [3, 8, 36, 3], resnet::resnet152),
];

const fn variant(
    timm_name: &'static str,
    layer_type: &'static str,
    depths: [usize; 4],
    build: Build,
) -> ResNetVariant {
    ResNetVariant { timm_name, layer_type, depths, build }
}

const UNSUPPORTED: &str =
    "this ResNet is not supported; the plain ones of 18, 34, 50, 101 and 152 layers are";

pub struct ResNet {
    build: Build,
    classes: usize,
}

impl ResNet {
    /// Reads a timm config, whose architecture is `name`.
    pub fn from_timm(config: &Config, name: &str) -> Result<Self, Failure> {
        let variant = VARIANTS.into_iter().find(|variant| variant.timm_name == name);
        let ResNetVariant { build, .. } = variant.ok_or_else(|| config.error(name, UNSUPPORTED))?;
        Ok(Self { build, classes: config.size("num_classes")? })
    }

    /// Reads a transformers config, which must describe one of [`VARIANTS`].
    pub fn from_transformers(config: &Config) -> Result<Self, Failure> {
        let (layer_type, depths) = (config.text("layer_type"), config.get("depths"));
        let variant = (VARIANTS.into_iter()).find(|variant| {
            layer_type == Some(variant.layer_type) && depths == Some(&json!(variant.depths))
        });
        let ResNetVariant { layer_type, build, .. } =
            variant.ok_or_else(|| config.error("depths", UNSUPPORTED))?;
        let expansion = if layer_type == "basic" { 1 } else { 4 };
        config.require("hidden_sizes", [64, 128, 256, 512].map(|width| width * expansion))?;
        config.require("embedding_size", 64)?;
        config.require("num_channels", 3)?;
        config.require("downsample_in_first_stage", false)?;
        config.require("downsample_in_bottleneck", false)?;
        Ok(Self { build, classes: config.labels()? })
    }
}

impl ModelFamily for ResNet {
    fn name(&self) -> &'static str {
        "resnet"
    }

    fn task(&self) -> Task {
        Task::Image { channels: 3, usual_size: 224 }
    }

    fn precision(&self) -> Precision {
        Precision::Usually(DType::F32)
    }

    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize> {
        vec![settings.batch, self.classes]
    }

    fn load(&self, weights: VarBuilder<'static>) -> candle_core::Result<Forward> {
        let model = (self.build)(self.classes, weights)?;
        Ok(Box::new(move |images, _| model.forward(images)))
    }

    /// Translates candle's name for a tensor, which is timm's, to transformers'.
    fn alias(&self, name: &str) -> Option<String> {
        let (module, tensor) = name.rsplit_once('.')?;
        let module = match module.splitn(3, '.').collect::<Vec<_>>()[..] {
            ["fc"] => "classifier.1".into(),
            ["conv1"] => "resnet.embedder.embedder.convolution".into(),
            ["bn1"] => "resnet.embedder.embedder.normalization".into(),
            [stage, block, part] => {
                // timm counts stages and layers from 1, and transformers from 0.
                let index = |word: &str, prefix| {
                    word.strip_prefix(prefix)?.parse::<u8>().ok()?.checked_sub(1)
                };
                let part = match (part, index(part, "conv")) {
                    ("downsample.0", _) => "shortcut.convolution".into(),
                    ("downsample.1", _) => "shortcut.normalization".into(),
                    (_, Some(layer)) => format!("layer.{layer}.convolution"),
                    (_, None) => format!("layer.{}.normalization", index(part, "bn")?),
                };
                format!("resnet.encoder.stages.{}.layers.{block}.{part}", index(stage, "layer")?)
            }
            _ => return None,
        };
        Some(format!("{module}.{tensor}"))
    }
}
