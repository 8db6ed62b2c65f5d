//! Lays out many cases' answers as one table for the terminal.

use crate::cap::Device;
use crate::io::console::{self, printable};
use crate::io::exit::Status;
use crate::io::words::{or_empty, wrapped};
use crate::results::Summary;
use crate::results::estimates::estimate_note;
use crate::warnings;
use itertools::Itertools;

/// The caveat for figures that were measured on the CPU.
pub const HOST_MEMORY_NOTE: &str =
    "Host memory is the model's heap on the CPU. It is not what the model needs on a GPU.";

/// The caveat for figures of `--model`, from the cells of the `runtime` column. `None` if all are
/// empty.
pub fn runtime_note<'a>(cells: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let runtimes = cells.into_iter().filter(|cell| !cell.is_empty()).unique().join(" and on ");
    (!runtimes.is_empty()).then(|| {
        printable(&format!(
            "A model's figures here are from a run on {runtimes}. Another runtime needs \
             its own measurement."
        ))
    })
}

/// A table with a row for each summary, followed by the caveats that apply.
pub fn table(summaries: &[Summary]) -> String {
    let gpus_of_cases =
        summaries.iter().map(|summary| (&summary.case, summary.gpu_index)).into_group_map();
    let row = |summary: &Summary| {
        let memory = match summary.device {
            Device::Cpu => "none (host memory)".into(),
            Device::Cuda => {
                let index = summary.gpu_index.filter(|_| {
                    gpus_of_cases[&summary.case].iter().any(|&gpu| gpu != summary.gpu_index)
                });
                let name = summary.gpu_name.clone().unwrap_or_default();
                index.map_or(name.clone(), |index| format!("{name} (GPU {index})"))
            }
        };
        let remark = match summary.status {
            Status::Ok => warnings::titles(summary.warning_codes()),
            status => format!("not measured: {}", status.words()),
        };
        let [recommended, minimum, peak] =
            [summary.recommended_mib, summary.minimum_mib, summary.peak_mib].map(or_empty);
        let minimum =
            if summary.is_a_lower_bound() { format!("at least {minimum}") } else { minimum };
        [&summary.case.to_string(), &recommended, &minimum, &peak, &memory, &remark]
            .map(|cell| printable(cell))
    };
    let header = ["Case", "Ask for MiB", "Minimum MiB", "Peak MiB", "GPU", ""];
    let mut paragraphs = vec![console::table(header, 1..4, summaries.iter().map(row))];
    let measured = || summaries.iter().filter(|summary| summary.status == Status::Ok);
    let notes = [
        measured().any(|summary| summary.device == Device::Cpu).then(|| HOST_MEMORY_NOTE.into()),
        runtime_note(measured().map(|summary| &summary.runtime)),
    ];
    paragraphs.extend(notes.iter().flatten().map(|note| wrapped(note, 80)));
    paragraphs.extend(estimate_note(measured(), []));
    paragraphs.join("\n\n")
}
