//! A language model's input and output as text, where it has real weights and a tokenizer.

use super::candle_model::{CandleModel, ModelSource, TOKENIZER};
use super::families::gguf;
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use tokenizers::Tokenizer;

/// The text that a language model continues.
/// Its next word is obvious, so the log shows whether the model works.
const PROMPT: &str = "\
    People have always built their cities beside rivers, which brought them water, food and trade. \
    Many of those cities grew into capitals, and the rivers still run through their oldest \
    streets. Travellers who follow the great rivers of Europe pass one seat of government after \
    another, each with its own bridges, markets and palaces. London, the capital of England, lies \
    on the Thames. Rome, the capital of Italy, lies on the Tiber. Vienna, the capital of Austria, \
    lies on the Danube. Warsaw, the capital of Poland, lies on the Vistula. Lisbon, the capital of \
    Portugal, lies on the Tagus. Paris, the capital of";

/// A model's tokenizer, which encodes the prompt and decodes what was generated.
pub struct PromptTokenizer(Tokenizer);

impl PromptTokenizer {
    /// Loads the tokenizer beside a local model, or in its GGUF file.
    /// `None` if there is none that can be read.
    pub fn of(model: &CandleModel) -> Option<Self> {
        match &model.source {
            ModelSource::Local(path) => {
                Tokenizer::from_file(path.with_file_name(TOKENIZER)).ok().map(Self)
            }
            ModelSource::Gguf(path, _) => {
                Tokenizer::from_gguf(&gguf::open(path).ok()?.0).ok().map(Self)
            }
            ModelSource::Preset(_) | ModelSource::Hub(..) => None,
        }
    }

    /// The prompt's last `length` tokens, from as many copies of it as that takes.
    pub fn tokens(&self, length: usize) -> Option<Vec<u32>> {
        let encoding = self.0.encode(PROMPT, false).ok()?;
        let mut tokens: Vec<_> =
            encoding.get_ids().iter().rev().cycle().take(length).copied().collect();
        tokens.reverse();
        (tokens.len() == length).then_some(tokens)
    }

    /// Decodes `tokens` to text.
    pub fn text(&self, tokens: &[u32]) -> Option<String> {
        self.0.decode(tokens, false).ok()
    }
}
