//! `minvram demo`: a `find` of a small built-in model, with its report.

use crate::cap::Device;
use crate::io::console;
use crate::models::Python;
use crate::report;
use crate::results::{REPORT_FILES, require_own};
use crate::scenario::{Request, RunPlan};
use crate::session;
use crate::system::gpu::Machine;
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  minvram demo
  minvram demo --out results/demo";

/// The preset that is measured.
const MODEL: &str = "resnet18";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Folder for the results [default: results/demo-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Runs `find` and then `report` on a small model, wherever this build and machine can run it.
pub fn run(Arguments { out }: Arguments) -> Result<()> {
    let (device, place) = match cfg!(feature = "cuda").then(|| Machine::open(None)) {
        Some(Ok(_)) => (Device::Cuda, "the GPU".to_owned()),
        Some(Err(error)) => (Device::Cpu, format!("the CPU, in host memory ({error:#})")),
        None => (Device::Cpu, "the CPU, in host memory: this build has no cuda feature".to_owned()),
    };
    out.iter().try_for_each(|folder| require_own(folder, REPORT_FILES))?;
    let mut request = Request::default();
    request.workload.model = Some(MODEL.into());
    request.choices.trial.device = Some(device);
    (request.run.out, request.run.resume) = (out, Some(false));
    let plan = RunPlan { title: "demo".into(), ..RunPlan::new(request)? };
    session::check_models(&plan.cases, Python::Unused)?;
    console::say(format_args!("Measuring {MODEL} on {place}.\n"))?;
    let folder = super::job::measure_all(&plan, None)?;
    report::write_html(&folder)?;
    console::say(format_args!("Report:  {}", folder.join(REPORT_FILES[0]).display()))
}
