//! `minvram demo`: a search of a small built-in model, a stored answer from a GPU, and what to try next.

use super::job::FindMinimum;
use crate::advice;
use crate::cap::Device;
use crate::cards;
use crate::io::atomic_file::AtomicFile;
use crate::io::console;
use crate::io::words::{or_empty, wrapped};
use crate::models::Python;
use crate::render::table::{Table, cells};
use crate::report;
use crate::results::{self, REPORT_FILES, Summary, require_own};
use crate::scenario::{Param, Request, RunPlan, quoted};
use crate::session::{self, Session};
use crate::system::gpu::Machine;
use anyhow::{Context, Result, anyhow};
use clap::Args;
use itertools::Itertools;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  minvram demo
  minvram demo --out results/demo";

/// The preset that is measured, and its parameters.
const MODEL: &str = "resnet18";
const PARAMS: [&str; 3] = ["batch=1,16", "image_size=128", "iterations=1"];
/// The summary of a real search on a GPU, and the case of it that is shown.
const STORED: &str = include_str!("../../../results/puzzles/segmentation-h100/summary.csv");
const STORED_CASE: &str = "segmentation-benchmark";
/// The file in the results folder that gets that case's row, for the reader to plan with.
const STORED_FILE: &str = "example-from-a-gpu.csv";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Folder for the results [default: results/demo-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Arguments { out }: Arguments) -> Result<()> {
    let has_a_gpu = Machine::open(None).is_ok();
    let (device, place) = match (has_a_gpu, cfg!(feature = "cuda")) {
        (true, true) => (Device::Cuda, "on the GPU"),
        (true, false) => (Device::Cpu, "in host memory, since this build runs it only on the CPU"),
        (false, _) => (Device::Cpu, "in host memory, since there is no GPU here"),
    };
    out.iter().try_for_each(|folder| require_own(folder, &[REPORT_FILES[0], STORED_FILE]))?;
    let plan = plan(device, out)?;
    session::check_models(&plan.cases, Python::Unused)?;
    let start = format!("minvram runs ResNet-18 under smaller and smaller caps, {place}.");
    console::say(format_args!("1. A search on this machine\n\n{}\n", wrapped(&start, 80)))?;

    let mut session = Session::open(&plan, plan.run.out.clone(), REPORT_FILES, |preparations| {
        session::reject_common_failure(&plan, preparations)
    })?;
    let outcome = session.run_cases(&FindMinimum { like: None });
    let (rows, folder) = (outcome.rows(), session.path());
    outcome.conclude(|_| Ok(()))?;
    report::write_html(folder)?;
    let stored = folder.join(STORED_FILE);
    let parts = [
        searched(&rows, folder),
        format!("2. What that is worth on a GPU\n\n{}", from_a_gpu(&stored)?),
        format!("3. Try next\n\n{}", next_commands(&stored, has_a_gpu)),
    ];
    console::say(parts.join("\n\n"))
}

fn plan(device: Device, out: Option<PathBuf>) -> Result<RunPlan> {
    let mut request = Request::default();
    request.workload.model = Some(MODEL.into());
    request.workload.param =
        PARAMS.into_iter().map(Param::parse).try_collect().map_err(|cause| anyhow!(cause))?;
    request.choices.trial.device = Some(device);
    request.choices.search.repeats = Some(1);
    // The usual margin is for a GPU's libraries, and would dwarf so small a model.
    request.choices.search.margin = (device == Device::Cpu).then_some(0);
    (request.run.out, request.run.resume) = (out, Some(false));
    Ok(RunPlan { title: "demo".into(), ..RunPlan::new(request)? })
}

/// What the search found, and where it is.
fn searched(rows: &[Summary], folder: &Path) -> String {
    let line = |row: &Summary| {
        let batch = row.case.parameters().iter().find(|(name, _)| name == "batch");
        cells![batch.map(|(_, it)| &**it), row.weights_mib, row.minimum_mib, u64::from(row.trials)]
    };
    let header = ["Batch", "Weights MiB", "Minimum MiB", "Trials"];
    format!(
        "{}\n\nThe weights alone do not say what a job needs. The minimum does: it passed, and\n\
         the next smaller cap failed.\n\nResults: {}\nReport:  {}",
        Table::new(header, 0..4, rows.iter().map(line)).text(),
        folder.display(),
        folder.join(REPORT_FILES[0]).display()
    )
}

/// Writes the stored case to `path`, and words it.
fn from_a_gpu(path: &Path) -> Result<String> {
    let is_kept = |line: &&str| ["case", STORED_CASE].map(Some).contains(&line.split(',').nth(1));
    AtomicFile::new(path)?.finish(&(STORED.lines().filter(is_kept).join("\n") + "\n"))?;
    let runs = results::read_runs(&[path.to_owned()])?;
    let row = runs.iter().flat_map(|run| &run.rows).next().context("the example has no row")?;
    let by_its_peak = Summary { recommended_mib: row.peak_mib, ..row.clone() };
    let lines = [
        cells!["what it takes", row.peak_mib, advice::cards_that_fit(&by_its_peak)],
        cells!["what it needs", row.minimum_mib, advice::cards_that_fit(row)],
    ];
    let start = format!(
        "This is a stored result, not from this machine: a PyTorch segmentation model on an {}. \
         nvidia-smi shows what it takes, and minvram found what it needs.",
        or_empty(row.gpu_name.as_deref().map(cards::label_of))
    );
    Ok(format!(
        "{}\n\n{}",
        wrapped(&start, 80),
        Table::new(["", "MiB", "Fits"], 1..2, lines).text()
    ))
}

fn next_commands(stored: &Path, has_a_gpu: bool) -> String {
    format!(
        "minvram plan {} --replicas 12\n    \
         Which cards to buy for that model. Works here, and on any machine.\n\
         minvram estimate -- python3 YOUR_PROGRAM.py\n    \
         What your program would need. Works wherever PyTorch does, with no GPU.\n\
         minvram find -- python3 YOUR_PROGRAM.py\n    \
         What it really needs. Works on an NVIDIA GPU, which this machine {}.",
        quoted(&[stored.display().to_string()]),
        if has_a_gpu { "has" } else { "lacks" }
    )
}
