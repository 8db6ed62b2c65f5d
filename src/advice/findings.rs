//! Finds what could make a run need less. Its figures are what is held, and never a saving.

use crate::io::size::Mib;
use crate::ledger::{MIB, PYTORCH_VARIABLES, What};
use crate::recording::owners::{Breakdown, MemoryKind, RecordedRun, Use};
use crate::recording::{Frame, Language, Site};
use itertools::Itertools;
use std::fmt::{self, Display};

/// Advice is given only about at least this much memory.
const WORTH_A_CHANGE: Mib = 8;
/// Any forward pass has some tensors alive, so autograd is suspected only from this much on.
const SUSPECT_AUTOGRAD_FROM: Mib = 64;
const STACK_LIMIT: DriverLimit = DriverLimit { id: 0, default_bytes: 1024 };
const HEAP_LIMIT: DriverLimit = DriverLimit { id: 2, default_bytes: 8 * MIB };

/// A limit that a program can raise with `cuCtxSetLimit`.
struct DriverLimit {
    /// The limit's value in the driver's `CUlimit`.
    id: u32,
    default_bytes: u64,
}

/// One change that could make a run need less, with the facts that suggest it.
pub enum Advice {
    /// PyTorch holds this much beyond its tensors.
    ExpandableSegments {
        cached: Mib,
        setting: Setting,
    },
    /// cuBLAS holds this much itself, and PyTorch this much as its workspace.
    CublasWorkspace {
        own: Mib,
        in_pytorch: Mib,
    },
    /// Modules are loaded eagerly, and contexts and kernels take this much.
    LazyLoading {
        held: Mib,
    },
    StackLimit {
        bytes: u64,
        site: Site,
    },
    HeapLimit {
        mib: Mib,
        site: Site,
    },
    /// Kernels and stacks grew by this much at once.
    LargeKernel {
        mib: Mib,
        site: Site,
    },
    ManyContexts {
        processes: usize,
        contexts: Mib,
    },
    /// Tensors of this much were made in a `forward` with autograd on, and nothing called `backward`.
    Autograd {
        held: Mib,
    },
}

/// An environment variable with its value. It displays as `NAME=VALUE`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
}

/// The advice for `run`. `environment` is the summary's cell of that name.
pub fn of(run: &RecordedRun, breakdown: &Breakdown, environment: &str) -> Vec<Advice> {
    let variable = |name: &str| {
        environment.split(';').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    };
    let of_kind = |kind| breakdown.mib(|row| row.kind == kind);
    let mut all = Vec::new();

    let (cached, in_force) = (of_kind(MemoryKind::Cached), &run.recording.header.pytorch_settings);
    if cached >= WORTH_A_CHANGE && !in_force.iter().any(|it| it.contains("expandable_segments")) {
        // Every PyTorch reads the variable's older name, and prefers it. So the advice sets that
        // name, and carries over any value that the newer name had.
        let name = PYTORCH_VARIABLES[0];
        let earlier = PYTORCH_VARIABLES.into_iter().find_map(variable).unwrap_or_default();
        let value =
            [earlier, "expandable_segments:True"].iter().filter(|it| !it.is_empty()).join(",");
        all.push(Advice::ExpandableSegments { cached, setting: Setting { name, value } });
    }
    let in_pytorch = breakdown.mib(|row| row.site.is_a_cublas_workspace);
    let own = breakdown
        .mib(|row| row.kind == MemoryKind::Library && row.site.library.starts_with("libcublas"));
    if own + in_pytorch >= WORTH_A_CHANGE && variable("CUBLAS_WORKSPACE_CONFIG") != Some(":16:8") {
        all.push(Advice::CublasWorkspace { own, in_pytorch });
    }
    if variable("CUDA_MODULE_LOADING") == Some("EAGER") {
        all.push(Advice::LazyLoading {
            held: of_kind(MemoryKind::Context) + of_kind(MemoryKind::Kernels),
        });
    }
    all.extend(on_stacks_and_heap(run, breakdown));
    if breakdown.processes > 1 {
        let (processes, contexts) = (breakdown.processes, of_kind(MemoryKind::Context));
        all.push(Advice::ManyContexts { processes, contexts });
    }
    // A run that failed may have died before its first backward pass.
    all.extend(on_autograd(run, breakdown).filter(|_| run.recording.header.refused.is_none()));
    all
}

/// Advice on the limits that the program has raised. If it raised none, this points at the moment
/// when the driver took the most for kernels and stacks.
fn on_stacks_and_heap(run: &RecordedRun, breakdown: &Breakdown) -> Vec<Advice> {
    let raised = |wanted: DriverLimit| {
        let set = |what| match what {
            What::SetLimit { limit, value, stack } if limit == wanted.id => Some((value, stack)),
            _ => None,
        };
        let (value, stack) = run.recording.events.iter().filter_map(|it| set(it.what)).max()?;
        (value > wanted.default_bytes).then(|| (value, run.site(stack)))
    };
    let stack = raised(STACK_LIMIT).map(|(bytes, site)| Advice::StackLimit { bytes, site });
    let heap = raised(HEAP_LIMIT).map(|(bytes, site)| Advice::HeapLimit { mib: bytes / MIB, site });
    if stack.is_some() || heap.is_some() {
        return stack.into_iter().chain(heap).collect();
    }
    let steps =
        run.recording.events[..breakdown.events].iter().filter_map(|event| match event.what {
            What::Grew { bytes, stack } if u32::from(event.gpu) == run.gpu => {
                Some((bytes / MIB, stack))
            }
            _ => None,
        });
    let kernels = breakdown.mib(|row| row.kind == MemoryKind::Kernels);
    let largest = steps.filter(|&(mib, _)| mib <= kernels).max();
    Vec::from_iter(largest.map(|(mib, stack)| Advice::LargeKernel { mib, site: run.site(stack) }))
}

/// Advice for a run that keeps tensors for a backward pass, and never runs one.
fn on_autograd(run: &RecordedRun, breakdown: &Breakdown) -> Option<Advice> {
    let is_in = |function, stack| run.stacks.frames(stack).iter().any(|it| it.function == function);
    let has_autograd = |stack| {
        run.stacks.frames(stack).first().is_some_and(|it| it.language == Language::Autograd)
    };
    let suspects =
        breakdown.parts.iter().filter(|it| has_autograd(it.stack) && is_in("forward", it.stack));
    let held = suspects.map(|part| part.bytes).sum::<u64>() / MIB;
    (held >= SUSPECT_AUTOGRAD_FROM && !trains(run)).then_some(Advice::Autograd { held })
}

/// Whether `run` ever starts a backward pass.
pub fn trains(run: &RecordedRun) -> bool {
    let is_backward = |frame: &Frame| {
        ["backward", "grad"].contains(&frame.function) || frame.backward_step().is_some()
    };
    let tensors = run.holdings.iter().filter(|it| it.used_as == Use::Tensor);
    tensors.map(|it| it.stack).unique().any(|it| run.stacks.frames(it).iter().any(is_backward))
}

impl Advice {
    /// The most that it could free, where the run shows that.
    pub fn most_freed(&self) -> Option<Mib> {
        match *self {
            Self::ExpandableSegments { cached, .. } => Some(cached),
            Self::CublasWorkspace { own, in_pytorch } => Some(own + in_pytorch),
            Self::LazyLoading { held } | Self::Autograd { held } => Some(held),
            _ => None,
        }
    }

    /// The setting to try, if this needs no change to the program.
    pub fn setting(&self) -> Option<Setting> {
        let setting = |name, value: &str| Some(Setting { name, value: value.into() });
        match self {
            Self::ExpandableSegments { setting, .. } => Some(setting.clone()),
            Self::CublasWorkspace { .. } => setting("CUBLAS_WORKSPACE_CONFIG", ":16:8"),
            Self::LazyLoading { .. } => setting("CUDA_MODULE_LOADING", "LAZY"),
            _ => None,
        }
    }
}

impl Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.name, self.value)
    }
}

impl Display for Advice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(setting) = self.setting() {
            write!(out, "Set {setting}. ")?;
        }
        match self {
            Self::ExpandableSegments { cached, .. } => write!(
                out,
                "PyTorch holds {cached} MiB beyond its tensors, and segments that can grow usually \
                 waste less."
            ),
            Self::CublasWorkspace { own, in_pytorch } => {
                match (own, in_pytorch) {
                    (_, 0) => write!(out, "cuBLAS holds {own} MiB, mostly as workspace."),
                    (0, _) => write!(out, "PyTorch holds {in_pytorch} MiB as cuBLAS's workspace."),
                    _ => write!(
                        out,
                        "cuBLAS holds {own} MiB, and PyTorch {in_pytorch} more as its workspace."
                    ),
                }?;
                out.write_str(" With less, some products are slower.")
            }
            Self::LazyLoading { held } => write!(
                out,
                "With EAGER, the driver loads every kernel, used or not. Contexts and kernels hold \
                 {held} MiB."
            ),
            Self::StackLimit { bytes, site } => write!(
                out,
                "Lower the stack limit of {bytes} bytes, which is set by {}. The driver reserves it \
                 for every thread that the card can run.",
                site.words()
            ),
            Self::HeapLimit { mib, site } => write!(
                out,
                "Lower the heap limit of {mib} MiB, which is set by {}. The driver reserves all of \
                 it once a kernel that can call malloc is loaded.",
                site.words()
            ),
            Self::LargeKernel { mib, site } => write!(
                out,
                "Look at the kernels that are used by {}: the driver took {mib} MiB there at once. \
                 A large local array or recursion makes it reserve a stack for every thread.",
                site.words()
            ),
            Self::ManyContexts { processes, contexts } => write!(
                out,
                "Use the GPU from fewer processes. Each of these {processes} has a context, \
                 {contexts} MiB in all, where threads would share one."
            ),
            Self::Autograd { held } => write!(
                out,
                "Run the model under torch.inference_mode(). Autograd was on for {held} MiB of the \
                 tensors from forward, and may be keeping them for a backward pass that never comes."
            ),
        }
    }
}
