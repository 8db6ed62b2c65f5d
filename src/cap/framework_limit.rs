//! A framework's own limit on its memory, and the variables and placeholders that set it.

use crate::io::console::printable;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::ledger::{MIB, PYTORCH_VARIABLES};
use itertools::Itertools;

/// The key for the limit in [`PYTORCH_VARIABLES`]. PyTorch has it from 2.10.
const PYTORCH_KEY: &str = "per_process_memory_fraction";
/// The variables that set JAX's fraction. It refuses to have both.
const JAX: [&str; 2] = ["XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"];
const CUPY: &str = "CUPY_GPU_MEMORY_LIMIT";
/// The placeholders that hand a limit to any other program.
pub const LIMIT_PLACEHOLDERS: [&str; 3] = ["fraction", "cap_mib", "cap_bytes"];

/// The limit to hand to a framework for one trial.
#[derive(Clone, Copy)]
pub struct FrameworkLimit {
    pub(super) fraction: f64,
    /// The same limit as a size.
    pub(super) worth: Mib,
    /// Set for a control, which has no limit. This one only gives the placeholders some value.
    pub(super) is_a_stand_in: bool,
}

impl FrameworkLimit {
    /// The name and value of each placeholder.
    pub fn placeholders(self) -> impl Iterator<Item = (String, String)> {
        let values =
            [self.fraction.to_string(), self.worth.to_string(), (self.worth * MIB).to_string()];
        LIMIT_PLACEHOLDERS.map(String::from).into_iter().zip(values)
    }

    /// The environment variables that set this limit in PyTorch, JAX and CuPy; none for a control.
    /// `own` looks up what the workload would otherwise see, so that its other settings are kept.
    pub fn variables(self, own: impl Fn(&str) -> Option<String>) -> Vec<(&'static str, String)> {
        if self.is_a_stand_in {
            return Vec::new();
        }
        let in_use = |names: [&'static str; 2]| {
            let set = names.into_iter().filter(|name| own(name).is_some()).collect_vec();
            if set.is_empty() { vec![names[0]] } else { set }
        };
        let pytorch = in_use(PYTORCH_VARIABLES).into_iter().map(|name| {
            let users = own(name).unwrap_or_default();
            (
                name,
                other_settings(&users)
                    .chain([&*format!("{PYTORCH_KEY}:{}", self.fraction)])
                    .join(","),
            )
        });
        let jax = in_use(JAX).into_iter().map(|name| (name, self.fraction.to_string()));
        pytorch.chain(jax).chain([(CUPY, (self.worth * MIB).to_string())]).collect()
    }

    /// The error for a workload that sets PyTorch's allocator itself. The variable with the limit
    /// would hide that, and so another program would be measured. `seen` has a line for each value
    /// that its processes had, and `own` is as for [`Self::variables`].
    pub fn hidden_setting(seen: &str, own: impl Fn(&str) -> Option<String>) -> Option<Failure> {
        let given = PYTORCH_VARIABLES.into_iter().filter_map(own).join(",");
        let is_new = |setting| !other_settings(&given).contains(&setting);
        let value = seen.lines().find(|value| other_settings(value).any(is_new))?;
        let line = format!("{}={}", PYTORCH_VARIABLES[0], other_settings(value).join(","));
        Some(Status::CapNotApplied.because(format!(
            "the workload sets PyTorch's allocator itself, and PyTorch would read either that or \
             the limit, not both. Give the setting from outside, where the limit is added to it: \
             {}. Or use the intercept method",
            printable(&line)
        )))
    }

    /// The error for a trial whose `output` shows a PyTorch that has no such limit.
    pub fn unknown_to_pytorch(output: &str) -> Option<Failure> {
        let rejects = |line: &str| line.contains("Unrecognized") && line.contains(PYTORCH_KEY);
        output.lines().any(rejects).then(|| {
            Status::CapNotApplied.because(format!(
                "this PyTorch does not know the setting {PYTORCH_KEY}, which needs PyTorch 2.10 \
                 or later. Use the intercept method, or hand the program {{fraction}} for \
                 torch.cuda.set_per_process_memory_fraction"
            ))
        })
    }
}

/// The parts of a setting of PyTorch's allocator, apart from the limit.
fn other_settings(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(',')
        .map(str::trim)
        .filter(|part| !part.is_empty() && !part.starts_with(PYTORCH_KEY))
}
