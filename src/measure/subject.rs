//! Makes a case ready for its trials: its program, its model's files and its GPU.

use crate::cap::Device;
use crate::io::exit::{self, Failure, Status};
use crate::models::{ModelCache, ModelRun, Network, Wanted};
use crate::scenario::{Case, Template, Values, Workload};
use crate::system::gpu::Machine;
use crate::system::host;
use crate::trial::Program;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

/// With more, the peak depends on the machine's cores and on timing.
const THREADS: &str = "RAYON_NUM_THREADS";

pub struct Subject<'a> {
    pub case: &'a Case,
    pub program: Program,
    pub model: Option<ModelRun>,
    pub machine: Rc<Machine>,
}

/// A case that is ready, or why this machine cannot run it.
pub type Prepared<'a> = Result<Subject<'a>, Failure>;

/// A mistake in any case is an error for all of them.
pub fn prepare<'a>(cases: &'a [Case]) -> Result<Vec<Prepared<'a>>, Failure> {
    check(cases)?;
    let mut preparer = Preparer { models: ModelCache::new(Network::Allowed), machines: HashMap::new() };
    let prepare = |case: &'a Case| match preparer.subject(case) {
        Err(mistake @ Failure::BadInput(_)) => Err(case.place.blame(mistake)),
        other => Ok(other),
    };
    cases.iter().map(prepare).collect()
}

/// Finds the mistakes in `cases`' models that need no GPU and no download to find. Returns the
/// names of the models that would need a download.
pub fn check(cases: &[Case]) -> Result<BTreeSet<&str>, Failure> {
    let (mut models, mut unchecked) = (ModelCache::new(Network::Unused), BTreeSet::new());
    for case in cases {
        let Workload::Model { name, values } = &case.workload else {
            continue;
        };
        match models.prepare(wanted(case, name, values)) {
            Ok(_) => {}
            Err(mistake @ Failure::BadInput(_)) => return Err(case.place.blame(mistake)),
            Err(_) => drop(unchecked.insert(name.as_str())),
        }
    }
    Ok(unchecked)
}

fn wanted<'a>(case: &'a Case, name: &'a str, values: &'a Values) -> Wanted<'a> {
    let base = case.folder.as_deref().unwrap_or(Path::new(""));
    Wanted { name, base, values, device: case.options.method.device(), room: None, cap: None }
}

struct Preparer {
    models: ModelCache,
    /// By the choice of GPU.
    machines: HashMap<Option<String>, Result<Rc<Machine>, Failure>>,
}

impl Preparer {
    fn subject<'a>(&mut self, case: &'a Case) -> Prepared<'a> {
        let machine = self.machine(case)?;
        let (command, model) = match &case.workload {
            Workload::Command(command) => (command.clone(), None),
            Workload::Model { name, values } => {
                // The child takes the first GPU that it sees.
                let room = machine.cards.first().map_or_else(host::available_memory, |card| Ok(card.total));
                let room = Some(room.map_err(exit::failure)?);
                let model = self.models.prepare(Wanted {
                    room,
                    cap: case.options.max,
                    ..wanted(case, name, values)
                })?;
                (model.command.iter().map(Template::literal).collect(), Some(model))
            }
        };
        let mut program = Program {
            command,
            environment: case.environment.clone(),
            folder: case.folder.clone(),
            server: case.server.clone(),
        };
        if case.options.method.device() == Device::Cpu && program.variable(THREADS, &Values::new()).is_none()
        {
            program.environment.push((THREADS.into(), Template::literal("1")));
        }
        Ok(Subject { case, program, model, machine })
    }

    fn machine(&mut self, case: &Case) -> Result<Rc<Machine>, Failure> {
        if case.options.method.device() == Device::Cpu {
            return Ok(Rc::default());
        }
        if matches!(case.workload, Workload::Model { .. }) && !cfg!(feature = "cuda") {
            return Err(Status::Error.because(
                "this build runs the built-in models only on the CPU. For the GPU, install the CUDA toolkit and \
                 rebuild in minvram's source folder:\n\n  cargo install --locked --path . --features cuda\n\n\
                 Or add --device cpu, which measures host memory",
            ));
        }
        let gpu = &case.options.gpu;
        let open = || Machine::open(gpu.as_deref()).map(Rc::new).map_err(exit::failure);
        self.machines.entry(gpu.clone()).or_insert_with(open).clone()
    }
}
