//! Makes a case ready for its trials: its program, its model's files and its GPU.

use crate::cap::Device;
use crate::cards::Offer;
use crate::io::exit::{self, Failure};
use crate::models::{ModelCache, ModelRun, Network, Python, Runtime, Wanted};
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
    /// `None` for a command.
    pub model: Option<ModelRun>,
    pub machine: Rc<Machine>,
    pub offer: Offer,
}

impl PreparedCase<'_> {
    /// Its model, if that runs on transformers.
    pub fn on_transformers(&self) -> Option<&ModelRun> {
        self.model.as_ref().filter(|model| model.runtime == Runtime::Transformers)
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
        match models.prepare(wanted(case, name, values, &case.fixed_variables())) {
            Ok(_) => {}
            Err(mistake @ Failure::BadInput(_)) => return Err(case.place.blame(mistake)),
            Err(other) => drop(unchecked.insert(name.as_str(), other)),
        }
    }
    Ok(unchecked)
}

/// What `case` asks of its model, before the device's size is known.
fn wanted<'a>(
    case: &'a Case,
    name: &'a str,
    values: &'a Values,
    environment: &'a [(String, String)],
) -> Wanted<'a> {
    let base = case.folder.as_deref().unwrap_or(Path::new(""));
    let Options { device, runtime, ref python, .. } = case.options;
    let python = python.as_deref();
    Wanted { name, base, values, device, runtime, python, environment, room: None, cap: None }
}

/// A word of a model's command. The one that sets the parameter that `fit` varies gets a placeholder.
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

/// Prepares cases, and opens each model and machine only once.
struct Preparer {
    models: ModelCache,
    /// The machine that each value of `--gpu` gives.
    machines: HashMap<Option<String>, Result<Rc<Machine>, Failure>>,
}

impl Preparer {
    fn prepare<'a>(&mut self, case: &'a Case) -> Preparation<'a> {
        let environment = case.fixed_variables();
        let machine = self.machine(case).map_err(|failure| match (&case.workload, &failure) {
            (Workload::Model { name, values }, Failure::Unmeasured(..)) => {
                self.models.without_a_gpu(wanted(case, name, values, &environment), &failure)
            }
            _ => failure,
        })?;
        let (command, model) = match &case.workload {
            Workload::Command(command) => (command.clone(), None),
            Workload::Model { name, values } => {
                // The child takes the first GPU that it sees.
                let room = machine
                    .cards
                    .first()
                    .map_or_else(host::available_memory, |card| Ok(card.total));
                let room = Some(room.map_err(exit::failure)?);
                let model = self.models.prepare(Wanted {
                    room,
                    cap: case.fit_room().or(case.options.max),
                    ..wanted(case, name, values, &environment)
                })?;
                (model.command.iter().map(|word| model_word(word, case)).collect(), Some(model))
            }
        };
        let mut program = Program {
            command,
            environment: case.environment.clone(),
            folder: case.folder.clone(),
            server: case.server.clone(),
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

    /// The GPUs that `case` may use. A case on the CPU has none.
    fn machine(&mut self, case: &Case) -> Result<Rc<Machine>, Failure> {
        if case.options.device == Device::Cpu {
            return Ok(Rc::default());
        }
        let gpu = &case.options.gpu;
        let open = || Machine::open(gpu.as_deref()).map(Rc::new).map_err(exit::failure);
        self.machines.entry(gpu.clone()).or_insert_with(open).clone()
    }
}
