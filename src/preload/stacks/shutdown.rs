//! Keeps Python from freeing a thread's frames while that thread reads them.
//!
//! At shutdown the interpreter frees the frames of daemon threads, even of one that is in a hook.
//! So an `atexit` handler, which runs before that, ends all reading and waits for the readers.
//! Registering it needs the GIL, so that is left to the interpreter, as a *pending call*. Those run
//! in the main thread, and at the latest just before the `atexit` handlers.

use super::python::{address_of, function};
use crate::ledger::What;
use crate::recorder;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static WAS_ASKED_FOR: AtomicBool = AtomicBool::new(false);

/// A `PyObject *`.
type Object = usize;

/// `PyMethodDef`
#[repr(C)]
struct Method {
    name: &'static u8,
    run: extern "C" fn(own: Object, unused: Object) -> Object,
    flags: c_int,
    doc: usize,
}

/// The interpreter's functions that register the handler. Only the first needs no GIL.
pub struct Registration {
    add_pending_call: extern "C" fn(extern "C" fn(&Self) -> c_int, &'static Self) -> c_int,
    import: unsafe extern "C" fn(*const c_char) -> Object,
    new_function: unsafe extern "C" fn(&'static Method, own: Object, module: Object) -> Object,
    call_method: unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Object,
    clear_error: extern "C" fn(),
    add_reference: unsafe extern "C" fn(Object),
    none: Object,
}

impl Registration {
    pub fn find() -> Option<Self> {
        // SAFETY: each name is that of CPython's stable API, with this prototype.
        unsafe {
            Some(Self {
                add_pending_call: function(c"Py_AddPendingCall")?,
                import: function(c"PyImport_ImportModule")?,
                new_function: function(c"PyCFunction_NewEx")?,
                call_method: function(c"PyObject_CallMethod")?,
                clear_error: function(c"PyErr_Clear")?,
                add_reference: function(c"Py_IncRef")?,
                none: address_of(c"_Py_NoneStruct")?,
            })
        }
    }
}

/// Whether frames may be read, for as long as the caller goes on holding the lock on stacks.
pub fn may_read(python: &'static Registration) -> bool {
    if !WAS_ASKED_FOR.swap(true, SeqCst) && (python.add_pending_call)(register, python) != 0 {
        IS_CLOSED.store(true, SeqCst);
    }
    !IS_CLOSED.load(SeqCst)
}

/// The pending call: `atexit.register(close)`. Its few objects are never freed.
extern "C" fn register(python: &Registration) -> c_int {
    const NO_ARGUMENTS: c_int = 4;
    static CLOSE: Method =
        Method { name: &b"minvram\0"[0], run: close, flags: NO_ARGUMENTS, doc: 0 };
    // SAFETY: a pending call has the GIL. The names are C strings, and "O" takes one object.
    let result = unsafe {
        let handler = (python.new_function)(&CLOSE, python.none, 0);
        // `close` returns `None`, and so gives this reference away.
        (python.add_reference)(python.none);
        match (python.import)(c"atexit".as_ptr()) {
            module if module == 0 || handler == 0 => 0,
            module => (python.call_method)(module, c"register".as_ptr(), c"O".as_ptr(), handler),
        }
    };
    if result == 0 {
        (python.clear_error)();
        end_reading();
    }
    0
}

/// The `atexit` handler. It is bound to `None`.
extern "C" fn close(none: Object, _: Object) -> Object {
    end_reading();
    recorder::add_on_no_gpu(What::Closing);
    none
}

fn end_reading() {
    IS_CLOSED.store(true, SeqCst);
    // This waits for any reader, which needs no GIL to finish.
    super::with_known(|_| ());
}
