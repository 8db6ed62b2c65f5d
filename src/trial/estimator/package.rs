//! The estimator's Python, which the binary embeds.

use std::fs;
use std::io;
use std::path::Path;

const PACKAGE: &str = "minvram_estimator";
const START: &str = include_str!("../../../python/estimator/sitecustomize.py");

/// Pairs each module's file name with its text.
macro_rules! modules {
    ($($name:literal),*) => {
        &[$((
            concat!($name, ".py"),
            include_str!(concat!("../../../python/estimator/minvram_estimator/", $name, ".py")),
        )),*]
    };
}

const MODULES: &[(&str, &str)] = modules![
    "__init__",
    "accumulation",
    "attention",
    "autocast",
    "calls",
    "kinds",
    "checkpoints",
    "choices",
    "device",
    "host_data",
    "imports",
    "limits",
    "loops",
    "memory",
    "operations",
    "overheads",
    "overlay",
    "quantised",
    "lower_bounds",
    "recurrent",
    "scratch",
    "settings",
    "shapes",
    "stacks",
    "start",
    "steps",
    "storages",
    "streams",
    "tensors",
    "values"
];

/// Writes it all into `folder`, which is then fit for `PYTHONPATH`.
pub fn unpack(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join(PACKAGE))?;
    fs::write(folder.join("sitecustomize.py"), START)?;
    MODULES.iter().try_for_each(|(name, text)| fs::write(folder.join(PACKAGE).join(name), text))
}
