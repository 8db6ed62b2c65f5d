//! A recording's stacks, with every name spelt out, so that they need none of the program's files.

use super::NotebookCells;
use super::symbols::Symbols;
use crate::ledger::{RawFrame, StackId, StackTable};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::iter::successors;
use std::os::unix::ffi::OsStrExt;

/// The most frames that are read of one stack. The library keeps fewer, so this only stops a
/// damaged table from looping.
const DEEPEST: usize = 512;

/// A tree of frames. A stack's id is its innermost frame's position, from 1.
#[derive(Default, Serialize, Deserialize)]
pub struct Stacks {
    names: Vec<String>,
    frames: Vec<StoredFrame>,
}

/// A frame's caller, its language, the positions in `names` of its file and its function, and its
/// line. The file stores these as an array.
type StoredFrame = (StackId, Language, usize, usize, u32);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Python,
    Native,
    /// This frame is no call. It marks that PyTorch's autograd was on.
    Autograd,
}

/// One call. A native one has a library for its file, no line, and perhaps no function.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub language: Language,
    pub file: &'a str,
    pub function: &'a str,
    pub line: u32,
}

/// Spells out a table's frames. It reads each library's symbols only once.
#[derive(Default)]
pub struct Namer {
    /// The libraries that have been read, by their paths.
    libraries: HashMap<Vec<u8>, Library>,
    cells: NotebookCells,
}

/// A library's symbols, and the names that have been looked up there.
type Library = (Option<Symbols>, HashMap<u64, String>);

impl Namer {
    /// A namer for a command that runs notebooks with these `cells`.
    pub fn with(cells: NotebookCells) -> Self {
        Self { cells, ..Self::default() }
    }

    /// Copies all of `table`.
    pub fn all_stacks(&mut self, table: &StackTable) -> Stacks {
        self.copy(table, table.frames())
    }

    /// Copies only `stack` from `table`. Its id in the copy is 1.
    pub fn one_stack(&mut self, table: &StackTable, stack: StackId) -> Stacks {
        let outwards = successors(table.innermost(stack), |&(caller, _)| table.innermost(caller));
        self.copy(table, (2..).zip(outwards.take(DEEPEST).map(|(_, frame)| frame)))
    }

    /// Copies `frames` of `table`, each with its caller.
    fn copy(
        &mut self,
        table: &StackTable,
        frames: impl Iterator<Item = (StackId, RawFrame)>,
    ) -> Stacks {
        let mut positions = HashMap::new();
        let mut position = |name: &[u8]| {
            let next = positions.len();
            *positions.entry(String::from_utf8_lossy(name).into_owned()).or_insert(next)
        };
        let spell_out = |(caller, frame)| match frame {
            RawFrame::Python { file, function, line } => {
                let [file, function] = [file, function].map(|name| position(&table.text(name)));
                (caller, Language::Python, file, function, line)
            }
            RawFrame::Native { library, address } => {
                let path = table.text(library);
                let file = position(&path);
                (
                    caller,
                    Language::Native,
                    file,
                    position(self.function(path, address).as_bytes()),
                    0,
                )
            }
            RawFrame::Autograd => (caller, Language::Autograd, position(b""), position(b""), 0),
        };
        let frames = frames.map(spell_out).collect();
        let names = positions.into_iter().sorted_by_key(|it| it.1).map(|it| it.0).collect();
        Stacks { names, frames }.with_named_cells(&self.cells)
    }

    /// The function at `address` in the file at `path`. Empty where no symbol says.
    fn function(&mut self, path: Vec<u8>, address: u64) -> &str {
        let read =
            |path: &Vec<u8>| (Symbols::read(OsStr::from_bytes(path).as_ref()), HashMap::new());
        let (symbols, names) = self.libraries.entry(path).or_insert_with_key(read);
        let look_up = || symbols.as_ref().and_then(|it| it.name_at(address)).unwrap_or_default();
        names.entry(address).or_insert_with(look_up)
    }
}

impl Stacks {
    /// These stacks, with the name of its cell in place of each file that a notebook's kernel made up.
    pub fn with_named_cells(mut self, cells: &NotebookCells) -> Self {
        let named = self.names.iter().map(|name| cells.compiled_as(name)).collect_vec();
        for (_, _, file, _, line) in &mut self.frames {
            *line = line.saturating_add(named[*file].as_ref().map_or(0, |cell| cell.empty_lines));
        }
        let names = named.into_iter().zip(self.names);
        self.names = names.map(|(cell, name)| cell.map_or(name, |cell| cell.name)).collect();
        self
    }

    /// Adds a frame that `caller` called, with the `names` of its file and its function.
    pub fn add(&mut self, caller: StackId, language: Language, names: [String; 2], line: u32) {
        self.frames.push((caller, language, self.names.len(), self.names.len() + 1, line));
        self.names.extend(names);
    }

    /// The stack that is left of `stack` without so many of its innermost frames.
    pub fn without_innermost(&self, stack: StackId, frames: usize) -> StackId {
        let callers = successors(Some(stack), |&stack| Some(self.innermost(stack)?.0));
        callers.take(DEEPEST).nth(frames).unwrap_or(0)
    }

    /// Adds a stack that has the frames of `inner`, as if `outer` had called them.
    pub fn join(&mut self, inner: StackId, outer: StackId) -> StackId {
        let outwards = successors(self.innermost(inner), |frame| self.innermost(frame.0));
        let frames = outwards.take(DEEPEST).collect_vec();
        frames.into_iter().rev().fold(outer, |caller, (_, language, file, function, line)| {
            self.frames.push((caller, language, file, function, line));
            self.frames.len() as StackId
        })
    }

    fn innermost(&self, stack: StackId) -> Option<StoredFrame> {
        self.frames.get((stack as usize).checked_sub(1)?).copied()
    }

    /// The frames of `stack`, the innermost first.
    pub fn frames(&self, stack: StackId) -> Vec<Frame<'_>> {
        let name = |position: usize| self.names.get(position).map_or("", String::as_str);
        let outwards =
            successors(self.innermost(stack), |frame| self.innermost(frame.0)).take(DEEPEST);
        let frame = |(_, language, file, function, line)| Frame {
            language,
            file: name(file),
            function: name(function),
            line,
        };
        outwards.map(frame).collect()
    }
}
