//! This process's state, behind one mutex.

use crate::cuda::{self, Device, Handle};
use crate::device_state::{Cause, DeviceState, Unbooked};
use crate::traced_blocks::TracedBlocks;
use crate::trial::{self, Trial};
use crate::{hooks, nvml, stacks, symbol};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, PoisonError};

/// Where a pool's memory lives.
#[derive(Clone, Copy)]
pub enum Home {
    Gpu(Device),
    Host,
    Managed,
}

/// Everything that this library knows about its process. Reach it through [`with`].
pub struct Process {
    pub trial: &'static Trial,
    /// Its state on each GPU that it has used.
    pub devices: Vec<DeviceState>,
    /// The homes of pools that the program made or asked for by location. Any other pool is on the
    /// device of the stream that uses it.
    pub pool_homes: BTreeMap<Handle, Home>,
    /// The addresses and sizes of `__managed__` variables that await a context.
    pub uncharged_variables: Vec<(Handle, u64)>,
    /// How many streams are being captured into a graph.
    pub captures: usize,
    pub graph_copies: hooks::GraphCopies,
    pub traced_blocks: TracedBlocks,
}

type State = Mutex<Option<Process>>;

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: extern "C" fn(),
    ) -> c_int;
    safe fn pthread_setcancelstate(state: c_int, earlier: &mut c_int) -> c_int;
}

/// The state that the program starts with.
static FIRST_STATE: State = Mutex::new(None);
/// This process's state. A fork gets another.
static STATE: AtomicPtr<State> = AtomicPtr::new((&raw const FIRST_STATE).cast_mut());
/// Whether this process uses a GPU on which no launch has been recorded yet.
static HAS_UNMARKED_GPU: AtomicBool = AtomicBool::new(false);

/// Gives the child of a fork an empty state: it holds none of its parent's GPU memory, and the
/// mutex may have been copied while held.
extern "C" fn start_afresh() {
    STATE.store(Box::into_raw(Box::default()), Release);
}

/// Runs `work` on this process's state. `None` where the call should only be forwarded:
/// outside a trial, inside another hook, or before `cuInit`.
pub fn with<T>(work: impl FnOnce(&mut Process) -> Option<T>) -> Option<T> {
    thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

    let trial = trial::current()?;
    if INSIDE.replace(true) {
        return None;
    }
    let result = without_cancellation(|| {
        start(trial)?;
        // SAFETY: it points to a static, or to a box that is never freed.
        let state = unsafe { &*STATE.load(Acquire) };
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        work(state.get_or_insert_with(|| Process {
            trial,
            devices: Vec::new(),
            pool_homes: BTreeMap::new(),
            uncharged_variables: Vec::new(),
            captures: 0,
            graph_copies: BTreeMap::new(),
            traced_blocks: TracedBlocks::default(),
        }))
    });
    INSIDE.set(false);
    result
}

/// Runs `work`, and puts off any `pthread_cancel` until after it. A thread that ended within it
/// would never let go of its locks.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    const DISABLE: c_int = 1;
    let mut earlier = 0;
    pthread_setcancelstate(DISABLE, &mut earlier);
    let result = work();
    pthread_setcancelstate(earlier, &mut 0);
    result
}

/// Does all that needs the loader, once, before the mutex is taken. `None` before `cuInit`: such a
/// process may yet fork its workers, which should start NVML for themselves.
/// A library's constructor may call a hook while it holds the loader's lock, so waiting for that
/// lock under the mutex or a `Once` would deadlock. Threads that race here just repeat the work.
fn start(trial: &Trial) -> Option<()> {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.load(Acquire) {
        cuda::is_initialised().then_some(())?;
        pthread_atfork(None, None, start_afresh);
        resolve_symbols();
        if !trial.ledger().event_log.text().is_empty() {
            stacks::start();
        }
        // Initialisations are counted, so the program's own shutdown leaves this one standing.
        nvml::nvmlInit_v2();
        atexit(observe_exit);
        symbol::dlerror();
        IS_DONE.store(true, Release);
    }
    Some(())
}

/// Loads the driver and NVML, and looks up every function of theirs that this library knows.
pub fn resolve_symbols() {
    let imports = cuda::IMPORTS.iter().chain(nvml::IMPORTS).copied();
    for symbol in hooks::all().map(|hook| hook.real).chain(imports) {
        symbol.address();
    }
}

/// Like [`with`], for work that returns nothing.
pub fn update(work: impl FnOnce(&mut Process)) {
    with(|process| {
        work(process);
        Some(())
    });
}

/// Takes and settles a reading on every GPU that this process uses.
pub fn observe(cause: Cause) {
    update(|process| {
        for state in &mut process.devices {
            state.observe(cause);
        }
    });
}

/// Records that the current GPU has had a launch. It does nothing once every GPU of this process
/// has.
pub fn note_launch() {
    if HAS_UNMARKED_GPU.load(Relaxed) {
        with(|process| {
            process.state_on(cuda::current_device()?)?.has_launched().set(1);
            HAS_UNMARKED_GPU.store(
                process.devices.iter().any(|state| state.has_launched().get() == 0),
                Relaxed,
            );
            Some(())
        });
    }
}

/// The exit handler: takes a last reading on each GPU, and notes what it has loaded.
extern "C" fn observe_exit() {
    update(|process| {
        process.devices.iter_mut().for_each(DeviceState::observe_exit);
        process.trial.note_surroundings();
    });
}

impl Process {
    /// Charges the `__managed__` variables that were waiting for a context to `device`.
    pub fn charge_variables(&mut self, device: Device) -> Option<()> {
        for (address, bytes) in std::mem::take(&mut self.uncharged_variables) {
            let state = self.state_on(device)?;
            state.observe(Cause::Other);
            state.add_unbooked(Unbooked::Managed, address, bytes);
            state.observe(Cause::Allocation);
        }
        Some(())
    }

    /// This process's state on `device`, which is opened on first use.
    pub fn state_on(&mut self, device: Device) -> Option<&mut DeviceState> {
        if !self.devices.iter().any(|state| state.device == device) {
            self.devices.push(DeviceState::open(self.trial, device)?);
            HAS_UNMARKED_GPU.store(true, Relaxed);
            self.trial.note_surroundings();
        }
        self.devices.iter_mut().find(|state| state.device == device)
    }
}
