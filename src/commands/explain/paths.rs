//! Turns stacks into the paths of a flame graph.

use crate::io::console::printable;
use crate::recording::owners::{Breakdown, MemoryKind, RecordedRun, StackShare};
use crate::recording::{Frame, Language, is_own_code};
use itertools::Itertools;
use std::collections::BTreeMap;

/// Functions of packages that only call the next, and would double the height of a flame graph.
const WRAPPERS: [&str; 5] =
    ["_call_impl", "_wrapped_call_impl", "decorate_context", "wrapper", "__call__"];

/// The bytes that came by one chain of calls.
pub struct CallPath {
    /// The calls, the outermost first. There is at least one.
    pub calls: Vec<Call>,
    pub bytes: u64,
}

/// One box of a flame graph.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub label: String,
    pub whose: Whose,
}

/// Whose code a box stands for, which decides its colour.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Whose {
    /// The top of a path, which says what kind of memory it is.
    Kind(MemoryKind),
    User,
    Package,
    Native,
}

/// The paths of `breakdown`, sorted, so that those with the same start are together.
pub fn of(run: &RecordedRun, breakdown: &Breakdown) -> Vec<CallPath> {
    let mut paths = BTreeMap::<_, u64>::new();
    for part in &breakdown.parts {
        *paths.entry(calls_of(run, part)).or_default() += part.bytes;
    }
    paths.into_iter().map(|(calls, bytes)| CallPath { calls, bytes }).collect()
}

fn calls_of(run: &RecordedRun, &StackShare { kind, stack, .. }: &StackShare) -> Vec<Call> {
    let (name, what) = kind.words();
    let top =
        Call { label: if what.is_empty() { name } else { what }.into(), whose: Whose::Kind(kind) };
    let folder = &run.recording.header.folder;
    let mut calls = run
        .stacks
        .frames(stack)
        .iter()
        .rev()
        .filter_map(|it| call(it, folder))
        .dedup()
        .collect_vec();
    // A library's own functions mean nothing to its user, and some stacks have no frame worth a
    // box. Both get one box that names the site.
    if what.is_empty() && (kind == MemoryKind::Library || calls.is_empty()) {
        calls = vec![Call { label: run.site(stack).words(), whose: Whose::Native }];
    }
    [top].into_iter().chain(calls).collect()
}

/// Makes the box for `frame`, or `None` if it is not worth one.
fn call(frame: &Frame, folder: &str) -> Option<Call> {
    let (function, file, line) = (frame.function, frame.file_name(), frame.line);
    if let Some(step) = frame.backward_step() {
        return Some(Call { label: printable(step), whose: Whose::Native });
    }
    let whose = match frame.language {
        Language::Python if is_own_code(frame.file, folder) => Whose::User,
        Language::Python if !WRAPPERS.contains(&function) && !file.starts_with("<frozen") => {
            Whose::Package
        }
        Language::Native if !frame.only_passes_on() => Whose::Native,
        _ => return None,
    };
    let label = match whose {
        Whose::Native if function.is_empty() => file.into(),
        Whose::Native => format!("{function} ({file})"),
        _ => format!("{function} ({file}:{line})"),
    };
    Some(Call { label: printable(&label), whose })
}
