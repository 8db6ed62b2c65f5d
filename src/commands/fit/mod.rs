//! `minvram fit`: finds the largest value of a parameter with which a workload fits a cap.
//!
//! A *probe* runs one value under the cap, and a control runs it with none. The *edge* is the
//! largest value that passed together with the next one, which failed.
//!
//! | file | job |
//! | --- | --- |
//! | `arguments.rs` | the arguments |
//! | `job.rs` | the whole command: checks the cap, has each case searched, and prints the answers |
//! | `trials.rs` | runs one case's trials, until the largest value and the next are sure |
//! | `vllm.rs` | chooses values for that on vLLM, whose trials are slow |
//! | `estimated.rs` | finds the largest value with no GPU |
//! | `answer.rs` | what a case's trials came to, and its row |
//! | `words.rs` | the answer for the terminal |

mod answer;
mod arguments;
mod estimated;
mod job;
#[cfg(test)]
mod tests;
mod trials;
mod varying;
mod vllm;
mod words;

pub use arguments::{Arguments, run};
