//! Text in and out: the console, files, tables, sizes, and the errors that end a command.
//!
//! Nothing here knows of GPUs or trials. Every other folder may use it.

pub mod atomic_file;
pub mod console;
pub mod exit;
pub mod markdown;
pub mod message;
pub mod output_file;
pub mod sheet;
pub mod size;
pub mod table;
pub mod text_file;
pub mod words;
