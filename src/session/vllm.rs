//! What a model on vLLM needs of a session: one run to size its cache, and its trials' server.

use crate::cap::{Device, Method};
use crate::io::exit::Status;
use crate::io::message::Message;
use crate::models::VllmServer;
use crate::scenario::{Case, PORT, Server, Template, Values, quoted};
use crate::system::gpu::Machine;
use crate::system::interrupt;
use crate::trial::{Program, Runner, Trial};
use anyhow::{Result, bail};
use itertools::Itertools;
use std::ffi::OsString;
use tempfile::NamedTempFile;

/// Runs `command` once on `case`'s GPU, and returns its output. It runs as a trial does, so that it
/// keeps to `--gpu`, `--max` and `--timeout`, and leaves nothing running.
pub fn run_on_the_gpu(case: &Case, machine: &Machine, command: Vec<OsString>) -> Result<String> {
    let program = Program {
        command: command.iter().map(Template::literal).collect(),
        environment: case.environment.clone(),
        folder: case.folder.clone(),
        ..Program::default()
    };
    let (log, options) = (NamedTempFile::new()?, &case.options);
    let trial = Trial { log: Some(log.reopen()?), timeout: options.timeout, ..Trial::default() };
    let mut method = Method::default_for(Device::Cuda).open(machine.cards.first())?;
    let run = Runner::new(machine, &program)?.run(&mut *method, options.max, trial)?;
    interrupt::check()?;
    if run.counts.ended_short() {
        let room = options
            .max
            .map_or("what is free on this card".into(), |max| format!("the {max} MiB of --max"));
        bail!(Status::DoesNotFit.because(format!(
            "vLLM must load the model once to size its cache, and the weights do not fit in {room}"
        )));
    }
    if !run.has_succeeded() {
        let cause = format!("vLLM {} while it loaded the model.", run.how_it_ended());
        bail!(Status::WorkloadFailed.because(Message::quoting(cause, log.path())));
    }
    Ok(String::from_utf8_lossy(&std::fs::read(log.path())?).into_owned())
}

/// When a trial of `vllm` is ready, and its clients. The part of the load that `fit` varies is left
/// for each trial to fill.
pub fn server(vllm: &VllmServer, case: &Case) -> Server {
    let runner = vllm.runner.iter().map(|word| word.to_string_lossy().into_owned()).collect_vec();
    let numbers = [
        ("vocabulary", vllm.vocabulary),
        ("batch", vllm.requests.batch),
        ("sequence_length", vllm.requests.sequence_length),
        ("new_tokens", vllm.requests.new_tokens),
        ("iterations", vllm.iterations),
    ];
    let names = numbers.iter().map(|&(name, _)| name).chain([PORT]);
    let script =
        format!("{{runner}} vllm-load {}", names.map(|it| format!("{it}={{{it}}}")).join(" "));
    let mut fixed = Values::from(numbers.map(|(name, number)| (name.into(), number.to_string())));
    fixed.retain(|name, _| case.fit.as_ref().is_none_or(|goal| goal.parameter != *name));
    fixed.insert("runner".into(), quoted(&runner));
    Server {
        ready_url: Template::new(format!("http://127.0.0.1:{{{PORT}}}/health").as_ref()),
        load: Some(Template::new(script.as_ref()).with(&fixed)),
    }
}
