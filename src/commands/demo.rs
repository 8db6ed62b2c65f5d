//! `minvram demo`: the whole job on a built-in model, wherever this build and machine can run it.

use crate::cap::Device;
use crate::cli::DemoArguments;
use crate::io::console;
use crate::measure;
use crate::scenario::{Plan, Request};
use crate::system::gpu::Machine;
use anyhow::Result;

const MODEL: &str = "resnet18";

pub fn demo(DemoArguments { out }: DemoArguments) -> Result<()> {
    let (device, place) = match cfg!(feature = "cuda").then(|| Machine::open(None)) {
        Some(Ok(_)) => (Device::Cuda, "the GPU".to_owned()),
        Some(Err(error)) => (Device::Cpu, format!("the CPU, in host memory ({error:#})")),
        None => (Device::Cpu, "the CPU, in host memory: this build has no cuda feature".to_owned()),
    };
    console::say(format_args!("Measuring {MODEL} on {place}.\n"))?;
    let mut request = Request::default();
    request.workload.model = Some(MODEL.into());
    request.choices.trial.device = Some(device);
    (request.run.out, request.run.resume) = (out, Some(false));
    let folder = measure::measure_all(&Plan { title: "demo".into(), ..Plan::new(request)? })?;
    let page = folder.join("report.html");
    super::report::write_html(&folder, &page)?;
    console::say(format_args!("Report:  {}", page.display()))
}
