//! A recording's stacks, with every name spelt out, so that they need none of the program's files.

use super::symbols;
use crate::ledger::{RawFrame, StackId, StackTable};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// More frames than the library keeps of one stack.
const DEEPEST: usize = 512;

/// A tree of frames. A stack's id is its innermost frame's position, from 1.
#[derive(Default, Serialize, Deserialize)]
pub struct Stacks {
    names: Vec<String>,
    /// Each one's caller, its language, the positions of its file's and its function's names, and
    /// its line.
    frames: Vec<(StackId, Language, usize, usize, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Python,
    Native,
    /// No call, but a mark: PyTorch's autograd was on.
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

impl Stacks {
    /// Copies `table`, and looks its native functions up in their files.
    pub fn from_table(table: &StackTable) -> Self {
        let mut addresses = HashMap::<_, BTreeSet<u64>>::new();
        for (_, frame) in table.frames() {
            if let RawFrame::Native { library, address } = frame {
                addresses.entry(table.text(library)).or_default().insert(address);
            }
        }
        let look_up = |(path, wanted): (Vec<u8>, _)| {
            let names = symbols::names_at(OsStr::from_bytes(&path).as_ref(), &wanted);
            (path, names)
        };
        let functions: HashMap<_, _> = addresses.into_iter().map(look_up).collect();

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
                let function = functions[&path].get(&address).map_or("", String::as_str);
                (caller, Language::Native, position(&path), position(function.as_bytes()), 0)
            }
            RawFrame::Autograd => (caller, Language::Autograd, position(b""), position(b""), 0),
        };
        let frames = table.frames().map(spell_out).collect();
        let names = positions.into_iter().sorted_by_key(|it| it.1).map(|it| it.0).collect();
        Self { names, frames }
    }

    /// The frames of `stack`, the innermost first.
    pub fn frames(&self, stack: StackId) -> Vec<Frame<'_>> {
        let find = |stack: StackId| self.frames.get((stack as usize).checked_sub(1)?);
        let name = |position: usize| self.names.get(position).map_or("", String::as_str);
        let outwards = std::iter::successors(find(stack), |frame| find(frame.0)).take(DEEPEST);
        let frame = |&(_, language, file, function, line)| Frame {
            language,
            file: name(file),
            function: name(function),
            line,
        };
        outwards.map(frame).collect()
    }
}
