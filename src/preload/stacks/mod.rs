//! Takes the calling thread's stack, and enters it in the log's table.
//!
//! A stack is its Python frames (`python.rs`), and then its innermost native ones (`native.rs`).
//! Following native frames is slow, so what is known already is not followed again.

mod native;
mod python;
mod shutdown;

use crate::ledger::{RawFrame, StackId, StackTable, TextId};
use crate::process::pthread_atfork;
use crate::recorder;
use python::{Call, Python};
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Of a deeper Python stack, so many of the innermost and of the outermost frames are kept.
const INNER_PYTHON_FRAMES: usize = 150;
const OUTER_PYTHON_FRAMES: usize = 50;
/// How many native frames are followed below Python's, and with no Python. That includes this
/// library's own frames.
const NATIVE_FRAMES_UNDER_PYTHON: usize = 32;
const NATIVE_FRAMES_ALONE: usize = 128;
/// With no Python frames to go by, so many requests have their native frames followed in any case.
const EXACT_REQUESTS: u32 = 2000;

/// So many native callers tell one way to the driver from another.
const CALLERS: usize = 12;

/// Which frames are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Frames {
    All,
    /// Python frames, or native ones if there are none.
    PythonIfAny,
    PythonOnly,
}

/// What this process has entered in the table.
#[derive(Default)]
struct Known {
    /// The log's generation, in which all the ids here hold.
    generation: u64,
    texts: BTreeMap<Vec<u8>, TextId>,
    python: HashMap<(StackId, Call), StackId>,
    native: HashMap<(StackId, usize), StackId>,
    with_autograd: HashMap<StackId, StackId>,
    /// The file and the address within it, for each address of a call.
    places: HashMap<usize, Option<(Vec<u8>, u64)>>,
    /// Whole stacks, by their Python part, their depth in bytes and, with no Python, the size
    /// requested.
    whole: HashMap<(StackId, usize, u64), StackId>,
    exact_requests: u32,
    /// The last Python stack, from the outermost frame. The next one mostly begins with the same
    /// frames.
    last: Vec<(Call, StackId)>,
    /// A buffer for the frames of the next Python stack.
    calls: Vec<Call>,
}

type Guard = MutexGuard<'static, Option<Known>>;

/// The lock on stacks, with what it guards. A thread holds it for as long as it reads its stack.
static KNOWN: Mutex<Option<Known>> = Mutex::new(None);

thread_local! {
    /// Whether this thread has that lock or waits for it, as a signal's handler may find it.
    static WANTS_THE_LOCK: Cell<bool> = const { Cell::new(false) };
}

fn lock() -> Guard {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` under the lock. `None` in a signal's handler whose thread has the lock or waits for
/// it.
fn with_known<T>(work: impl FnOnce(&mut Known) -> T) -> Option<T> {
    (!WANTS_THE_LOCK.replace(true)).then(|| {
        let result = work(lock().get_or_insert_default().in_generation(recorder::generation()));
        WANTS_THE_LOCK.set(false);
        result
    })
}

/// Gets ready to take stacks. It needs the loader, so call it under no lock.
pub fn start() {
    thread_local! {
        static HELD: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
    }
    // A fork waits for any reader. Its child would otherwise inherit this lock, and the loader's
    // list of libraries, held for ever. Threads that race here register these more than once.
    extern "C" fn before_fork() {
        if !WANTS_THE_LOCK.replace(true) {
            HELD.set(Some(ManuallyDrop::new(lock())));
        }
    }
    extern "C" fn after_fork() {
        if let Some(guard) = HELD.take() {
            drop(ManuallyDrop::into_inner(guard));
            WANTS_THE_LOCK.set(false);
        }
    }
    pthread_atfork(Some(before_fork), Some(after_fork), after_fork);
    python::resolve();
}

/// The stack of the call that asks for `bytes`. Empty if there was no room for a log.
pub fn take(bytes: u64, frames: Frames) -> StackId {
    let Some(table) = recorder::stack_table() else {
        return 0;
    };
    let take = |known: &mut Known| {
        let mut calls = std::mem::take(&mut known.calls);
        let outer =
            python::with_calls(&mut calls, |python, calls| known.python(table, python, calls));
        known.calls = calls;
        match outer.unwrap_or(0) {
            0 if frames != Frames::PythonOnly => known.native(table, 0, bytes),
            outer if frames == Frames::All => known.native(table, outer, 0),
            outer => outer,
        }
    };
    with_known(take).unwrap_or(0)
}

/// A number that is the same for two calls only if they came the very same way.
pub fn fingerprint() -> u64 {
    let python = take(0, Frames::PythonOnly);
    // This runs under the lock, so that no fork finds the loader's list held. This library's own
    // frames are left out, since they differ between a refusal and a grant.
    let native = with_known(|_| {
        let calls = native::calls(NATIVE_FRAMES_UNDER_PYTHON).into_iter();
        Vec::from_iter(calls.skip_while(|&address| native::locate(address).is_none()).take(CALLERS))
    });
    BuildHasherDefault::<DefaultHasher>::new().hash_one((python, native))
}

/// `stack`, with the mark that PyTorch's autograd was on.
pub fn with_autograd(stack: StackId) -> StackId {
    let mark = |table: &StackTable| {
        let add = || table.add_frame(stack, RawFrame::Autograd);
        with_known(|known| *known.with_autograd.entry(stack).or_insert_with(add))
    };
    recorder::stack_table().and_then(mark).unwrap_or(stack)
}

impl Known {
    /// Forgets the table's entries, if it has been emptied since they were made.
    fn in_generation(&mut self, generation: u64) -> &mut Self {
        if self.generation != generation {
            *self =
                Self { generation, places: std::mem::take(&mut self.places), ..Self::default() };
        }
        self
    }

    fn python(&mut self, table: &StackTable, python: &Python, calls: &mut Vec<Call>) -> StackId {
        if calls.len() > INNER_PYTHON_FRAMES + OUTER_PYTHON_FRAMES {
            calls.drain(INNER_PYTHON_FRAMES..calls.len() - OUTER_PYTHON_FRAMES);
        }
        let inwards = calls.iter().rev();
        let alike =
            inwards.clone().zip(&self.last).take_while(|(call, last)| **call == last.0).count();
        self.last.truncate(alike);
        let mut stack = self.last.last().map_or(0, |&(_, stack)| stack);
        for &call in inwards.skip(alike) {
            stack = *self.python.entry((stack, call)).or_insert_with(|| {
                python.describe(call).map_or(stack, |(file, function, line)| {
                    let [file, function] =
                        [file, function].map(|name| text(&mut self.texts, table, name.into()));
                    table.add_frame(stack, RawFrame::Python { file, function, line })
                })
            });
            self.last.push((call, stack));
        }
        stack
    }

    /// Adds the native frames to `outer`. An earlier call that had the same `outer` and `request`,
    /// and was just as deep in its thread's stack, is taken to have come the same way.
    fn native(&mut self, table: &StackTable, outer: StackId, request: u64) -> StackId {
        let key = (outer, &raw const request as usize, request);
        if outer == 0 && self.exact_requests < EXACT_REQUESTS {
            self.exact_requests += 1;
        } else if let Some(&whole) = self.whole.get(&key) {
            return whole;
        }
        let most = if outer == 0 { NATIVE_FRAMES_ALONE } else { NATIVE_FRAMES_UNDER_PYTHON };
        let mut stack = outer;
        for address in native::calls(most).into_iter().rev() {
            stack = *self.native.entry((stack, address)).or_insert_with(|| {
                let place = self.places.entry(address).or_insert_with(|| native::locate(address));
                place.clone().map_or(stack, |(path, address)| {
                    let library = text(&mut self.texts, table, path);
                    table.add_frame(stack, RawFrame::Native { library, address })
                })
            });
        }
        self.whole.insert(key, stack);
        stack
    }
}

/// The id of `name`, which is entered in `table` if it is not among the `known` ones.
fn text(known: &mut BTreeMap<Vec<u8>, TextId>, table: &StackTable, name: Vec<u8>) -> TextId {
    *known.entry(name).or_insert_with_key(|name| table.add_text(name))
}
