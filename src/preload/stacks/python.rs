//! Reads the calling thread's own Python frames, straight from CPython's memory.
//!
//! It never takes the GIL: PyTorch and ctypes have dropped it, and taking it under an allocator's
//! lock would deadlock. The thread is parked in a hook, so its frames hold still. The one exception
//! is the interpreter's shutdown, which `shutdown.rs` guards against.

use super::shutdown;
use crate::symbol;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

/// The most frames that are followed.
const DEEPEST: usize = 100_000;
/// The most characters that are kept of a name.
const LONGEST_NAME: isize = 1024;
/// The offset at which every object has its type.
const TYPE: usize = 8;
/// The offset at which a code object has its number of instructions.
const LENGTH: usize = 16;
/// From this value of a frame's `owner` on, the frame is the interpreter's own.
const FIRST_INTERNAL_OWNER: u8 = 3;

/// The offsets of the fields that are read, from one minor version's headers.
struct Layout {
    /// The pointers to follow from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    // In a frame:
    caller: usize,
    code: usize,
    instruction: Instruction,
    owner: Option<usize>,
    // In a code object:
    file: usize,
    name: usize,
}

/// Where a frame has the instruction that it is at.
enum Instruction {
    /// As a number, in units of so many bytes.
    Number { at: usize, unit: c_int },
    /// As a pointer into its code object, whose instructions begin at `first`.
    Pointer { first: usize },
}

/// Where a frame has its [`Instruction::Pointer`], in every version.
const INSTRUCTION_POINTER: usize = 56;

impl Layout {
    fn of(minor: u32) -> Option<Self> {
        let early = |at, unit| Self {
            to_frame: &[24],
            caller: 24,
            code: 32,
            instruction: Instruction::Number { at, unit },
            owner: None,
            file: 104,
            name: 112,
        };
        let late = |to_frame, first, owner| Self {
            to_frame,
            caller: 8,
            code: 0,
            instruction: Instruction::Pointer { first },
            owner: Some(owner),
            file: 112,
            name: 120,
        };
        Some(match minor {
            9 => early(104, 1),
            10 => early(96, 2),
            11 => Self { caller: 48, code: 32, ..late(&[56, 8], 184, 69) },
            12 => late(&[56, 0], 192, 70),
            13 => late(&[72], 200, 70),
            14 | 15 => late(&[72], 208, 74),
            _ => return None,
        })
    }
}

/// One frame. The pointers to its names tell its code from a later one at the same address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    code: usize,
    file: usize,
    name: usize,
    /// The instruction's offset in bytes.
    offset: c_int,
}

/// This process's interpreter. None of these functions needs the GIL, or changes anything.
pub struct Python {
    layout: Layout,
    code_type: usize,
    is_initialised: extern "C" fn() -> c_int,
    thread_state: extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(code: usize, offset: c_int) -> c_int,
    length: unsafe extern "C" fn(text: usize) -> isize,
    character: unsafe extern "C" fn(text: usize, index: isize) -> u32,
    exit_handler: shutdown::Registration,
}

static PYTHON: OnceLock<Option<Python>> = OnceLock::new();

/// Looks for an interpreter of a known version. It needs the loader, so call it under no lock.
pub fn resolve() {
    let found = Python::find();
    PYTHON.get_or_init(|| found);
}

/// Runs `work` with this thread's Python frames in `calls`, the innermost first. They are valid
/// only within it. `None` if there is no interpreter whose frames can be read now. Call it under
/// the lock on stacks.
pub fn with_calls<T>(
    calls: &mut Vec<Call>,
    work: impl FnOnce(&Python, &mut Vec<Call>) -> T,
) -> Option<T> {
    let python = PYTHON.get()?.as_ref().filter(|python| (python.is_initialised)() != 0)?;
    shutdown::may_read(&python.exit_handler).then_some(())?;
    let thread = Some((python.thread_state)()).filter(|&thread| thread != 0)?;
    calls.clear();
    // SAFETY: it is this thread's own state, and the caller's lock keeps shutdown from freeing it.
    unsafe { python.read_calls(thread, calls) };
    Some(work(python, calls))
}

impl Python {
    fn find() -> Option<Self> {
        // SAFETY: each name is that of CPython's stable or documented API, with this prototype.
        unsafe {
            let version = function::<extern "C" fn() -> *const c_char>(c"Py_GetVersion")?;
            let version = CStr::from_ptr(version()).to_str().ok()?;
            // Such as "3.12.3 (main, ...". An alpha or a beta may have any layout.
            let (minor, patch) = version.split(' ').next()?.strip_prefix("3.")?.split_once('.')?;
            // Objects have another header in free-threaded builds, and in some for debugging.
            let unusual = [
                c"_Py_MergeZeroLocalRefcount",
                c"_Py_NegativeRefcount",
                c"PyModule_Create2TraceRefs",
            ];
            if patch.contains(['a', 'b'])
                || unusual.into_iter().any(|name| address_of(name).is_some())
            {
                return None;
            }
            Some(Self {
                layout: Layout::of(minor.parse().ok()?)?,
                code_type: address_of(c"PyCode_Type")?,
                is_initialised: function(c"Py_IsInitialized")?,
                thread_state: function(c"PyGILState_GetThisThreadState")?,
                line_at: function(c"PyCode_Addr2Line")?,
                length: function(c"PyUnicode_GetLength")?,
                character: function(c"PyUnicode_ReadChar")?,
                exit_handler: shutdown::Registration::find()?,
            })
        }
    }

    /// # Safety
    /// `thread` is the calling thread's state, and stays allocated.
    unsafe fn read_calls(&self, thread: usize, calls: &mut Vec<Call>) {
        let mut frame = thread;
        for offset in self.layout.to_frame {
            // SAFETY: each is a pointer within what the last led to. Only the last can be null.
            frame = unsafe { read(frame + offset) };
        }
        for _ in 0..DEEPEST {
            if frame == 0 {
                break;
            }
            // SAFETY: a frame that is running, and its caller, are allocated.
            unsafe {
                calls.extend(self.call_in(frame));
                frame = read(frame + self.layout.caller);
            }
        }
    }

    /// The call that `frame` is making. `None` for a frame that runs no code of the program's.
    ///
    /// # Safety
    /// `frame` is running on this thread.
    unsafe fn call_in(&self, frame: usize) -> Option<Call> {
        let layout = &self.layout;
        // SAFETY: the offsets are this version's, and a frame keeps its code object alive.
        unsafe {
            if layout.owner.is_some_and(|at| read::<u8>(frame + at) >= FIRST_INTERNAL_OWNER) {
                return None;
            }
            // From 3.14, the lowest bits are tags.
            let code = read::<usize>(frame + layout.code) & !7;
            if code == 0 || read::<usize>(code + TYPE) != self.code_type {
                return None;
            }
            let offset = match layout.instruction {
                Instruction::Number { at, unit } => read::<c_int>(frame + at).saturating_mul(unit),
                Instruction::Pointer { first } => {
                    let offset =
                        read::<usize>(frame + INSTRUCTION_POINTER).wrapping_sub(code + first);
                    // CPython takes a negative offset for the function's first line.
                    if offset / 2 < read(code + LENGTH) { offset as c_int } else { -1 }
                }
            };
            let (file, name) = (read(code + layout.file), read(code + layout.name));
            Some(Call { code, file, name, offset })
        }
    }

    /// The file, the function and the line of a `call` from [`with_calls`]. `None` if it has no
    /// line, as the interpreter's own helpers do not.
    pub fn describe(&self, call: Call) -> Option<(String, String, u32)> {
        let text = |text| {
            // SAFETY: a code object's names are strings, and each index is under the length.
            let codes = unsafe {
                (0..(self.length)(text).min(LONGEST_NAME)).map(|at| (self.character)(text, at))
            };
            codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        };
        // SAFETY: its frame is still running, so the code object lives.
        let line = unsafe { (self.line_at)(call.code, call.offset) };
        let line = u32::try_from(line).ok().filter(|&line| line > 0)?;
        Some((text(call.file), text(call.name), line))
    }
}

/// Finds one of the interpreter's symbols. They are global, or no extension module could load.
pub fn address_of(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string, and the null handle is `RTLD_DEFAULT`.
    let address = unsafe { symbol::real_dlsym()(std::ptr::null_mut(), name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

/// # Safety
/// `Pointer` is a function pointer with the prototype of `name`.
pub unsafe fn function<Pointer>(name: &CStr) -> Option<Pointer> {
    // SAFETY: the caller vouches for the type.
    address_of(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// # Safety
/// There is a `T` at `address`.
unsafe fn read<T>(address: usize) -> T {
    // SAFETY: the caller vouches for it.
    unsafe { (address as *const T).read_volatile() }
}
