//! The trait that each of candle's architectures implements, and the types that it uses.

use crate::cap::Device;
use crate::models::request::Values;
use crate::models::settings::{Inputs, ModelSettings, Precision};
use candle_core::{Result, Tensor};
use candle_nn::VarBuilder;

/// The sentences that end an error about a model that candle does not support.
pub const SUPPORTED: &str = "candle's families are bert, llama (also from GGUF), qwen2, qwen3, resnet and segformer. \
     Any model can be measured through its own program: minvram find -- COMMAND";

/// A loaded model, as a function that runs one forward pass. A language model takes the position of
/// the input's first token, and empties its key/value cache at position 0.
pub type Forward = Box<dyn FnMut(&Tensor, usize) -> Result<Tensor>>;

/// What a model takes in, which decides its parameters.
#[derive(Clone, Copy)]
pub enum Task {
    /// Takes square images, whose side is `usual_size` by default.
    Image { channels: usize, usual_size: usize },
    /// Takes a sequence of tokens, in one pass.
    Encode(TextLimits),
    /// Takes a prompt, and generates tokens one at a time.
    Generate(TextLimits),
}

/// The limits of a text model's input.
#[derive(Clone, Copy)]
pub struct TextLimits {
    /// The number of distinct tokens.
    pub vocabulary: usize,
    /// The length of the longest sequence.
    pub positions: usize,
}

/// An architecture with one model's config: what it takes in, what it gives, and how to load it.
pub trait ModelFamily: Send + Sync {
    /// The family's name, as the answer gives it.
    fn name(&self) -> &'static str;
    fn task(&self) -> Task;
    fn precision(&self) -> Precision;
    /// The shape that the output of each forward pass must have.
    fn output_shape(&self, settings: &ModelSettings) -> Vec<usize>;
    /// Builds the model from `weights`, on their device.
    fn load(&self, weights: VarBuilder<'static>) -> Result<Forward>;

    /// Checks the `given` parameters, and fills in defaults.
    fn settings(
        &self,
        given: &Values,
        device: Device,
        has_local_weights: bool,
    ) -> std::result::Result<ModelSettings, String> {
        let no_inputs = Inputs { new_tokens_take_positions: true, ..Inputs::default() };
        let inputs = match self.task() {
            Task::Image { usual_size, .. } => {
                Inputs { usual_image_size: Some(usual_size), ..no_inputs }
            }
            Task::Encode(text) => Inputs { positions: Some(text.positions), ..no_inputs },
            Task::Generate(TextLimits { positions, .. }) => {
                Inputs { positions: Some(positions), new_tokens: Some(positions), ..no_inputs }
            }
        };
        ModelSettings::new(self.name(), inputs, self.precision(), given, device, has_local_weights)
    }

    /// Asks for each weight as `load` does, so that they can be counted. A family may leave out the
    /// tables that `load` also computes, which take time.
    fn request_weights(&self, weights: VarBuilder<'static>) -> Result<()> {
        self.load(weights).map(drop)
    }

    /// What some checkpoints call the tensor that candle calls `name`.
    fn alias(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether candle is told that a tensor exists. `None` leaves that to the checkpoint.
    fn has_tensor(&self, _name: &str) -> Option<bool> {
        None
    }
}

/// How many weights a model has, and their size.
#[derive(Clone, Copy, Default)]
pub struct WeightCount {
    pub parameters: u64,
    pub bytes: u64,
}
