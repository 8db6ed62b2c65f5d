//! The child process that runs a built-in model once, as any other workload would run.

use super::candle_error::cause;
use super::candle_model::CandleModel;
use super::families::Task;
use super::forward::Inference;
use super::presets::Preset;
use super::prompt::PromptTokenizer;
use super::request::Values;
use super::weights;
use crate::cap::Device;
use crate::io::console::{self, printable};
use crate::ledger::{Ledger, Mapping};
use crate::system::{OWN_BINARY, allocator};
use anyhow::{Context, Result, anyhow, ensure};
use std::ffi::OsString;
use std::path::PathBuf;

/// The hidden subcommand that runs a built-in model.
pub const SUBCOMMAND: &str = "internal-model";

#[derive(clap::Args)]
pub struct ModelArguments {
    device: Device,
    /// A preset's name, or an absolute path.
    address: PathBuf,
    /// The model's parameters, each as NAME=VALUE.
    values: Vec<String>,
}

/// The command line that runs the model at `address` in a child process.
pub fn command(address: OsString, device: Device, values: &Values) -> Vec<OsString> {
    let mut words = vec![OWN_BINARY.into(), SUBCOMMAND.into(), device.name().into(), address];
    words.extend(values.iter().map(|(name, value)| format!("{name}={value}").into()));
    words
}

/// Runs the model. Any failure, a panic included, prints its cause and exits with code 1.
pub fn run(arguments: ModelArguments) -> Result<()> {
    fn fail(error: impl std::fmt::Display) -> ! {
        console::note(format_args!("the model failed: {}", cause(error)));
        std::process::exit(1)
    }
    // candle's Llama unwraps an allocation's result, so a refusal can arrive as a panic.
    std::panic::set_hook(Box::new(|panic| match panic.payload().downcast_ref::<String>() {
        Some(message) => fail(message),
        None => fail(panic),
    }));
    infer(arguments).or_else(|error| fail(error))
}

/// Loads the model, runs its iterations, and prints what came out.
fn infer(ModelArguments { device, address, values }: ModelArguments) -> Result<()> {
    let model = match address.to_str().and_then(Preset::named) {
        Some(preset) => CandleModel::preset(preset)?,
        None => CandleModel::local(&address)?,
    };
    let values = values.iter().filter_map(|pair| pair.split_once('='));
    let values = values.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let family = &*model.family;
    let settings = family.settings(&values, device, false).map_err(|error| anyhow!(error))?;
    let checkpoint = if settings.has_real_weights { model.checkpoint()? } else { None };
    let has_text = settings.has_real_weights && matches!(family.task(), Task::Generate(_));
    let tokenizer = has_text.then(|| PromptTokenizer::of(&model)).flatten();
    let prompt =
        tokenizer.as_ref().and_then(|tokenizer| tokenizer.tokens(settings.sequence_length));

    let ledger = trial_ledger()?;
    // Counting starts here, to leave the tokenizer and the safetensors' headers out of the figure.
    let counting = ledger.filter(|_| device == Device::Cpu).map(allocator::count_against);
    let device = match device {
        Device::Cpu => candle_core::Device::Cpu,
        Device::Cuda => candle_core::Device::new_cuda(0)?,
    };
    let refusals = || ledger.map(|ledger| ledger.cap_refusals.get() + ledger.driver_refusals.get());
    let refusals_before = refusals();
    let forward = family.load(weights::builder(
        &model.family,
        checkpoint.clone(),
        settings.dtype,
        &device,
    ))?;
    // candle takes a GGUF head that failed to load for an absent one, and runs a smaller model.
    ensure!(refusals() == refusals_before, "it was refused memory for its weights");

    let mut inference = Inference {
        family,
        forward,
        settings: &settings,
        device: &device,
        prompt: prompt.as_deref(),
    };
    let mut generated = Vec::new();
    for _ in 0..settings.iterations {
        generated = inference.run()?;
    }
    drop(counting);

    let (name, shape) = (family.name(), family.output_shape(&settings));
    console::say(format_args!(
        "{name}: {} iterations; every output was finite, of shape {shape:?}",
        settings.iterations
    ))?;
    if let (Some(tokenizer), Some(prompt)) = (&tokenizer, &prompt) {
        print_text(tokenizer, prompt, &generated)?;
    }
    Ok(())
}

/// Prints the end of the prompt and what the model made of it, so that a log shows that it works.
fn print_text(tokenizer: &PromptTokenizer, prompt: &[u32], generated: &[u32]) -> Result<()> {
    let text = |tokens| printable(&tokenizer.text(tokens).unwrap_or_default().replace('\n', " "));
    let ending = &prompt[prompt.len().saturating_sub(12)..];
    console::say(format_args!("prompt: ...{}\ngenerated:{}", text(ending), text(generated)))
}

/// Maps the trial's ledger for the life of the process. Returns `None` outside a trial.
pub(super) fn trial_ledger() -> Result<Option<&'static Ledger>> {
    let mapping = Mapping::of_trial().transpose().context("cannot open the trial's ledger")?;
    Ok(mapping.map(|(_, mapping)| &**Box::leak(Box::new(mapping))))
}
