//! Text in and out: the console, files, sizes, and the errors that end a command.
//!
//! Nothing here knows of GPUs or trials. Every other folder may use it.
//!
//! | file | job |
//! | --- | --- |
//! | `console.rs` | prints to standard output and standard error |
//! | `progress_bar.rs` | shows progress on a terminal |
//! | `exit.rs` | the kinds of failure, and their exit codes |
//! | `message.rs` | a message that may quote a trial's output |
//! | `secrets.rs` | hides keys and the values of variables |
//! | `text_file.rs`, `sheet/` | read text and CSV files, with errors that name the line |
//! | `output_file.rs` | opens the output files that a user names |
//! | `atomic_file.rs` | replaces a file whole or not at all |
//! | `baseline_file.rs` | reads a baseline, and edits it in place |
//! | `size.rs`, `words.rs` | parse sizes, and put values into sentences |
//! | `seeded.rs` | the fixed seed of the property tests |

pub mod atomic_file;
pub mod baseline_file;
pub mod console;
pub mod exit;
pub mod message;
pub mod output_file;
pub mod progress_bar;
pub mod secrets;
#[cfg(test)]
pub mod seeded;
pub mod sheet;
pub mod size;
pub mod text_file;
pub mod words;
