//! Says what a model on vLLM needs its memory for.

use crate::io::size::{Mib, held_mib};
use crate::recording::owners::{Breakdown, RecordedRun, Role, WhichMoment};
use crate::session::executor::Executor;
use crate::session::measure::Measurement;

/// Each part of the minimum, with its name and a remark. They add up to it. `None` for any other
/// workload, and where the control was not recorded.
pub fn of(
    executor: &Executor,
    measurement: &Measurement,
) -> Option<Vec<(&'static str, Mib, String)>> {
    let server = executor.prepared().program.vllm.as_ref()?;
    let recording = executor.recording_of(measurement.controls.first()?)?;
    let run = RecordedRun::as_recorded(&recording, measurement.card.as_ref()?.index).ok()?;
    let breakdown = Breakdown::at_minimum(&run).unwrap_or_else(|_| Breakdown::at_peak(&run));
    let of_role = |role| breakdown.mib(|row| row.role == role);
    let (weights, cache) = (server.cache.weight_bytes, server.cache_bytes(server.requests));
    let (weights, cache) = (held_mib(weights), held_mib(cache));
    let (graphs, cuda) = (of_role(Role::Graphs), of_role(Role::Cuda));
    let rest = measurement.caps.minimum.checked_sub(weights + cache + graphs + cuda)?;
    let (batch, length) = (server.requests.batch, server.requests.length());
    let others = match breakdown.basis {
        WhichMoment::Peak => "activations, buffers and CUDA graphs",
        _ => "activations and buffers, with what PyTorch caches for them",
    };
    let parts = [
        Some(("Weights", weights, String::new())),
        Some(("Cache", cache, format!("for {batch} × {length} tokens"))),
        // Only a replay tells their pools from the rest.
        (breakdown.basis != WhichMoment::Peak)
            .then(|| ("Graphs", graphs, "the pools of CUDA graphs".into())),
        Some(("CUDA", cuda, "its context, kernels and libraries".into())),
        Some(("The rest", rest, others.into())),
    ];
    Some(parts.into_iter().flatten().collect())
}
