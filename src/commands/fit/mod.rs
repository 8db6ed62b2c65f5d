//! `minvram fit`: finds the largest value of a parameter with which a workload fits a cap.
//!
//! A *probe* runs one value under the cap, and a control runs it with none.
//!
//! | file | job |
//! | --- | --- |
//! | `job.rs` | the whole command: checks the cap, goes through the cases, and writes the folder |
//! | `trials.rs` | runs one case's trials, until both ends of its edge are sure |
//! | `answer.rs` | what a case's trials came to, and its row |
//! | `words.rs` | the answer for the terminal |

mod answer;
mod arguments;
mod job;
#[cfg(test)]
mod tests;
mod trials;
mod words;

pub use arguments::{Arguments, run};
