//! Many cases' answers as one table.

use super::Summary;
use crate::cap::Device;
use crate::console::{self, printable};
use crate::exit::Status;
use crate::grid;
use itertools::Itertools;

pub const HOST_MEMORY_NOTE: &str =
    "Host memory is the model's heap on the CPU. It is not what the model needs on a GPU.";
pub const CANDLE_NOTE: &str = "The built-in models' figures are candle's. Another runtime (PyTorch, vLLM, \
                               llama.cpp) needs its own measurement.";

pub fn table(summaries: &[Summary]) -> String {
    let gpus_of_cases = summaries.iter().map(|summary| (&summary.case, summary.gpu_index)).into_group_map();
    let row = |summary: &Summary| {
        let memory = match summary.device {
            Device::Cpu => "host memory".into(),
            Device::Cuda => {
                let index = summary
                    .gpu_index
                    .filter(|_| gpus_of_cases[&summary.case].iter().any(|&gpu| gpu != summary.gpu_index));
                let name = summary.gpu_name.clone().unwrap_or_default();
                index.map_or(name.clone(), |index| format!("{name} (GPU {index})"))
            }
        };
        let remark = match summary.status {
            Status::Ok => summary.warnings.clone(),
            status => format!("not measured: {}", status.words()),
        };
        let [recommended, minimum, peak] =
            [summary.recommended_mib, summary.minimum_mib, summary.peak_mib].map(grid::cell);
        [&summary.case, &recommended, &minimum, &peak, &memory, &remark].map(|cell| printable(cell))
    };
    let header = ["Case", "Ask for", "Minimum", "Peak", "MiB of", ""];
    let mut paragraphs = vec![console::table(header, 1..4, summaries.iter().map(row))];
    let measured = || summaries.iter().filter(|summary| summary.status == Status::Ok);
    let notes = [
        (measured().any(|summary| summary.device == Device::Cpu), HOST_MEMORY_NOTE),
        (measured().any(|summary| !summary.runtime.is_empty()), CANDLE_NOTE),
    ];
    paragraphs.extend(notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| textwrap::fill(note, 80)));
    paragraphs.join("\n\n")
}

/// Puts `batch=8` before `batch=32`.
pub fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}
