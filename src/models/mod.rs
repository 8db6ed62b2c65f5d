//! `--model`: workloads that minvram brings itself, on candle or on the user's transformers or vLLM.
//!
//! A build without the `models` feature gets `absent.rs` in place of this file.
//!
//! These files get a model ready, before any trial:
//!
//! | file | job |
//! | --- | --- |
//! | `request.rs` | the types that the rest of the program uses |
//! | `prepare.rs` | the outline: chooses the runtime, which is `candle.rs`, `transformers/` or `vllm.rs` |
//! | `python/` | asks the user's Python, for the last two |
//! | `serving.rs` | the `vllm serve` line for a load |
//! | `no_runtime.rs` | says why, where neither can run the model |
//! | `origin.rs` | tells what a name stands for: one of `presets.rs`, a path, or a repository of `hub/` |
//! | `checkpoint_files.rs` | decides which files make up a checkpoint |
//! | `rules.rs` | the limits, the signs of quantisation and the retries, which Python shares |
//! | `settings.rs`, `weights_fit.rs` | check the parameters, and that the weights alone fit |
//! | `listing.rs` | the table of `minvram models` |
//!
//! These run a model on candle:
//!
//! | file | job |
//! | --- | --- |
//! | `candle_model.rs`, `config.rs` | find a model's files, and read its config |
//! | `families/` | one file for each architecture |
//! | `child.rs` | the workload of a trial. On the CPU, `system/allocator.rs` holds it to the cap |
//! | `weights/`, `prompt.rs`, `forward.rs` | its weights, its text, and its forward passes |
//! | `candle_error.rs` | words candle's errors |

mod candle;
mod candle_error;
mod candle_model;
mod checkpoint_files;
pub mod child;
mod config;
mod families;
mod forward;
mod hub;
mod listing;
mod no_runtime;
mod origin;
mod prepare;
mod presets;
mod prompt;
mod python;
mod request;
mod rules;
mod serving;
mod settings;
mod transformers;
mod vllm;
mod weights;
mod weights_fit;

pub use listing::listing;
pub use prepare::ModelCache;
pub use request::{ModelRun, Network, PARAMETERS, Python, Runtime, Values, Wanted};
pub use serving::{SHARE_OF_THE_CARD, VllmServer};
pub use transformers::host_memory;
