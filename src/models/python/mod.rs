//! Asks the Python in `python/runner/` about a model, for transformers and for vLLM.
//!
//! | file | job |
//! | --- | --- |
//! | `runner.rs` | embeds that Python, and starts it in an interpreter of the user's |
//! | `requests.rs`, `reply.rs` | what it is told, and what it answers |
//! | `asker.rs` | finds an interpreter that has the packages, and remembers its replies |
//! | `weights.rs` | has it download real weights |

mod asker;
mod reply;
mod requests;
mod runner;
mod weights;

pub use asker::Asker;
pub use reply::{Described, Reply, Servable, family};
pub use requests::{as_json, request_about_a_model};
pub use runner::Interpreter;
