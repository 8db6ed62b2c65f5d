//! `minvram fit`: finds the largest value of a parameter with which a workload fits a cap.
//!
//! A *probe* runs one value under the cap, and a control runs it with none. The *edge* is the
//! largest value that passed together with the next one, which failed.
//!
//! | file | job |
//! | --- | --- |
//! | `arguments.rs` | the arguments |
//! | `job.rs` | the whole command: checks the cap, has each case searched, and prints the answers |
//! | `trials.rs` | runs one case's trials |
//! | `tried.rs` | holds those trials by value, and shows them to the search that chooses values |
//! | `next.rs` | decides what to run next, until the largest value and the next are sure |
//! | `varying.rs` | says whether a value fits when its need varies |
//! | `vllm.rs` | chooses values on vLLM, whose trials are slow |
//! | `estimated.rs` | finds the largest value with no GPU |
//! | `answer.rs` | what a case's trials came to, and its row |
//! | `words.rs` | the answer for the terminal |

mod answer;
mod arguments;
mod estimated;
mod job;
mod next;
#[cfg(test)]
mod tests;
mod trials;
mod tried;
mod varying;
mod vllm;
mod words;

pub use arguments::{Arguments, run};
