//! Makes a case ready for its trials: its program, its model's files and its GPU.

use super::vllm;
use crate::cap::Device;
use crate::cards::Offer;
use crate::io::exit::{self, Failure};
use crate::io::size::Mib;
use crate::judge::beyond;
use crate::models::{ModelCache, ModelRun, Network, Python, Runtime, VllmServer, Wanted};
use crate::scenario::{Case, FitGoal, Options, Template, Values, Workload};
use crate::system::gpu::Machine;
use crate::system::host;
use crate::trial::Program;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;

/// The variable that sets a CPU model's threads. With more than one, the peak depends on timing.
const THREADS: &str = "RAYON_NUM_THREADS";

/// A case with all that its trials need.
pub struct PreparedCase<'a> {
    pub case: &'a Case,
    pub program: Program,
    /// The model that the case runs, or `None` if it runs the user's own command.
    pub model: Option<ModelRun>,
    pub machine: Rc<Machine>,
    /// What its controls are offered at first.
    pub offer: Offer,
}

impl PreparedCase<'_> {
    /// The name and the usable memory of the card that it is estimated for, or else of CUDA's first.
    pub fn card(&self) -> Option<(&str, Mib)> {
        let estimated = self.case.estimating.as_ref().map(|it| (&*it.card.name, it.card.usable));
        estimated.or(self.machine.cards.first().map(|card| (&*card.name, card.total)))
    }

    /// The case's model, if it runs in the user's Python: on transformers or on vLLM.
    pub fn in_python(&self) -> Option<&ModelRun> {
        self.model.as_ref().filter(|model| model.runtime != Runtime::Candle)
    }

    /// The `vllm serve` line of its trials, with this `value` of what `fit` varies. It is empty for any
    /// other runtime.
    pub fn serve_line(&self, value: Option<u64>) -> String {
        let varied = self.case.fit.as_ref().zip(value);
        let varied = varied.map(|(goal, value)| (goal.parameter.clone(), value.to_string()));
        let line = |vllm: &VllmServer| vllm.line(vllm.requests.with(&Values::from_iter(varied)));
        self.program.vllm.as_ref().map(line).unwrap_or_default()
    }
}

/// A case that is ready, or why this machine cannot run it.
pub type Preparation<'a> = Result<PreparedCase<'a>, Failure>;

/// Prepares each of `cases`. A mistake in any of them is an error for all.
pub fn prepare<'a>(cases: &'a [Case]) -> Result<Vec<Preparation<'a>>, Failure> {
    check_models(cases, Python::Unused)?;
    let mut preparer = Preparer {
        models: ModelCache::new(Network::Allowed, Python::Allowed),
        machines: HashMap::new(),
    };
    let prepare = |case: &'a Case| match preparer.prepare(case) {
        Err(mistake @ Failure::BadInput(_)) => Err(case.place.blame(mistake)),
        Err(interruption) if interruption.is_an_interruption() => Err(interruption),
        other => Ok(other),
    };
    cases.iter().map(prepare).collect()
}

/// Finds the mistakes in `cases`' models that need no GPU and no download to find. Returns the
/// models that could not be checked, each with the reason.
pub fn check_models(cases: &[Case], python: Python) -> Result<BTreeMap<&str, Failure>, Failure> {
    let (mut models, mut unchecked) = (ModelCache::new(Network::Unused, python), BTreeMap::new());
    for case in cases {
        let Workload::Model { name, values } = &case.workload else {
            continue;
        };
        match models.prepare(wanted(case, name, values, &ModelSurroundings::of(case))) {
            Ok(_) => {}
            Err(mistake @ Failure::BadInput(_)) => return Err(case.place.blame(mistake)),
            Err(other) => drop(unchecked.insert(name.as_str(), other)),
        }
    }
    Ok(unchecked)
}

/// The variables and the further arguments that a case gives its model.
struct ModelSurroundings {
    environment: Vec<(String, String)>,
    engine_args: Vec<String>,
}

impl ModelSurroundings {
    fn of(case: &Case) -> Self {
        let engine_args = case.options.engine_args.as_deref().and_then(shlex::split);
        Self { environment: case.fixed_variables(), engine_args: engine_args.unwrap_or_default() }
    }
}

/// What `case` asks of its model, before the device is known.
fn wanted<'a>(
    case: &'a Case,
    name: &'a str,
    values: &'a Values,
    ModelSurroundings { environment, engine_args }: &'a ModelSurroundings,
) -> Wanted<'a> {
    Wanted {
        name,
        base: case.folder.as_deref().unwrap_or(Path::new("")),
        values,
        device: case.options.device,
        runtime: case.options.runtime,
        python: case.options.python.as_deref(),
        engine_args,
        highest: case.fit.as_ref().map(|goal| (&*goal.parameter, goal.range.high)),
        environment,
        is_estimated: case.estimating.is_some(),
        room: None,
        cap: None,
        run_on_the_gpu: None,
    }
}

/// Turns a word of a model's command into a template. The word that sets the parameter that `fit`
/// varies gets a placeholder for its value.
fn model_word(word: &OsStr, case: &Case) -> Template {
    match &case.fit {
        Some(FitGoal { parameter, range, .. })
            if *word == *format!("{parameter}={}", range.low) =>
        {
            Template::new(format!("{parameter}={{{parameter}}}").as_ref())
        }
        _ => Template::literal(word),
    }
}

/// The host memory that may stand in for a card's in a case with these `options`, as of now.
pub fn spare_host_memory(options: &Options) -> Mib {
    match beyond::require_it_is_allowed(options) {
        Ok(()) => host::pinnable_memory().min(options.host_memory.unwrap_or(Mib::MAX)),
        Err(_) => 0,
    }
}

/// The memory that `case`'s model has on `machine`, and the most that any of its trials is allowed.
fn limits_of_a_model(
    case: &Case,
    machine: &Machine,
) -> Result<(Option<Mib>, Option<Mib>), Failure> {
    if case.estimating.is_some() {
        return Ok((None, case.fit_room()));
    }
    // The model's process uses the first GPU that it sees.
    let room = machine.cards.first().map_or_else(host::available_memory, |card| Ok(card.total));
    let spare = spare_host_memory(&case.options);
    let cap = case.fit_room().or(case.options.max.map(|max| max + spare));
    Ok((Some(room.map_err(exit::failure)? + spare), cap))
}

/// Prepares cases, and opens each model and machine only once.
struct Preparer {
    models: ModelCache,
    /// The machine that each value of `--gpu` gives.
    machines: HashMap<Option<String>, Result<Rc<Machine>, Failure>>,
}

impl Preparer {
    fn prepare<'a>(&mut self, case: &'a Case) -> Preparation<'a> {
        let surroundings = ModelSurroundings::of(case);
        let machine = self.machine(case).map_err(|failure| match (&case.workload, &failure) {
            (Workload::Model { name, values }, Failure::Unmeasured(..)) => {
                self.models.without_a_gpu(wanted(case, name, values, &surroundings), &failure)
            }
            _ => failure,
        })?;
        let (command, model) = match &case.workload {
            Workload::Command(command) => (command.clone(), None),
            Workload::Model { name, values } => {
                let (room, cap) = limits_of_a_model(case, &machine)?;
                let run =
                    |words| vllm::run_on_the_gpu(case, &machine, words).map_err(exit::failure);
                let model = self.models.prepare(Wanted {
                    room,
                    cap,
                    run_on_the_gpu: Some(&run),
                    ..wanted(case, name, values, &surroundings)
                })?;
                (model.command.iter().map(|word| model_word(word, case)).collect(), Some(model))
            }
        };
        let on_vllm = model.as_ref().and_then(|model| model.vllm.clone());
        let mut program = Program {
            command,
            environment: case.environment.clone(),
            folder: case.folder.clone(),
            server: on_vllm.as_ref().map(|it| vllm::server(it, case)).or(case.server.clone()),
            vllm: on_vllm,
            prepare: case.prepare.clone(),
            is_cold: case.options.cold,
        };
        if case.options.device == Device::Cpu && program.variable(THREADS, &Values::new()).is_none()
        {
            program.environment.push((THREADS.into(), Template::literal("1")));
        }
        let offer = Offer::new(case.options.max, program.takes_its_limit());
        Ok(PreparedCase { case, program, model, machine, offer })
    }

    /// The GPUs that `case` may use. An estimate, or a case on the CPU, has none.
    fn machine(&mut self, case: &Case) -> Result<Rc<Machine>, Failure> {
        if case.options.device == Device::Cpu || case.estimating.is_some() {
            return Ok(Rc::default());
        }
        let gpu = &case.options.gpu;
        let open = || Machine::open(gpu.as_deref()).map(Rc::new).map_err(exit::failure);
        self.machines.entry(gpu.clone()).or_insert_with(open).clone()
    }
}
