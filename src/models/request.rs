//! What the rest of the program asks of a built-in model, and what it gets back.

use crate::cap::Device;
use crate::io::size::Mib;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// The parameters that some built-in model takes.
pub const PARAMETERS: [&str; 7] =
    ["batch", "dtype", "image_size", "iterations", "new_tokens", "sequence_length", "weights"];

/// The value of each parameter or placeholder, by its name.
pub type Values = BTreeMap<String, String>;

/// A model that a case asks for.
pub struct Wanted<'a> {
    pub name: &'a str,
    /// What a relative path in `name` is taken from.
    pub base: &'a Path,
    pub values: &'a Values,
    pub device: Device,
    /// The memory that the device has, where that is known.
    pub room: Option<Mib>,
    /// The most that any trial will be allowed.
    pub cap: Option<Mib>,
}

/// Whether Hugging Face may be asked for what the cache lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Allowed,
    Unused,
}

/// One case of a built-in model.
pub struct ModelRun {
    pub command: Vec<OsString>,
    pub family: &'static str,
    /// Every parameter that applies, defaults included.
    pub values: Values,
    pub parameters: u64,
    pub weights: Mib,
}
