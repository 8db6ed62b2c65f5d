//! The call stacks of a control's events, as one tree of frames that all its processes add to.

use super::Figure;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The most frames that are kept. A stack that needs more ends at its last known caller.
pub const MOST_FRAMES: usize = 1 << 20;
/// The room for the names of files and functions.
const TEXT_BYTES: usize = 8 << 20;

/// A stack, named by its innermost frame's position in the table, from 1. Zero is the empty stack.
pub type StackId = u32;
/// Where a name starts in the table's text, from 1. Zero is the empty name.
pub type TextId = u32;

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawFrame {
    Python {
        file: TextId,
        function: TextId,
        line: u32,
    },
    /// A call at `address` in the file `library`, as that file's symbols count addresses.
    Native {
        library: TextId,
        address: u64,
    },
    /// A mark, in place of a call, that PyTorch's autograd was on.
    Autograd,
}

/// The frames of all stacks, and their names. All zeroes is an empty table. Entries are only added,
/// so it needs no lock. A stack that is entered while the table is cleared only gets wrong names.
#[repr(C)]
pub struct StackTable {
    frame_count: Figure,
    text_length: Figure,
    frames: [[Figure; 3]; MOST_FRAMES],
    /// Names, each ended by a zero.
    text: [AtomicU8; TEXT_BYTES],
}

impl StackTable {
    /// Adds a `frame` that `caller` called. If the table is full, the result is `caller`.
    pub fn add_frame(&self, caller: StackId, frame: RawFrame) -> StackId {
        let (kind, names, number) = match frame {
            RawFrame::Python { file, function, line } => {
                (1, u64::from(file) | u64::from(function) << 32, line.into())
            }
            RawFrame::Native { library, address } => (2, library.into(), address),
            RawFrame::Autograd => (3, 0, 0),
        };
        let position = self.frame_count.take_places(1) as usize;
        let Some(slot) = self.frames.get(position) else {
            return caller;
        };
        let words = [u64::from(caller) | kind << 32, names, number];
        slot.iter().zip(words).for_each(|(place, word)| place.set(word));
        position as StackId + 1
    }

    /// Adds a name. If there is no room for it, the result is the empty name.
    pub fn add_text(&self, text: &[u8]) -> TextId {
        let start = self.text_length.take_places(text.len() as u64 + 1) as usize;
        let Some(room) = self.text.get(start..=start + text.len()) else {
            return 0;
        };
        room.iter()
            .zip(text.iter().chain([&0]))
            .for_each(|(place, &byte)| place.store(byte, Relaxed));
        start as TextId + 1
    }

    /// Each frame with its caller, in the order of their ids. Read them once every process is gone.
    pub fn frames(&self) -> impl Iterator<Item = (StackId, RawFrame)> + Clone {
        (1..).take(self.frame_count.get() as usize).map_while(|stack| self.innermost(stack))
    }

    /// The innermost frame of `stack`, with its caller.
    pub fn innermost(&self, stack: StackId) -> Option<(StackId, RawFrame)> {
        let slot = self.frames.get((stack as usize).checked_sub(1)?)?;
        let [head, names, number] = slot.each_ref().map(Figure::get);
        let (first, function) = (names as TextId, (names >> 32) as TextId);
        let frame = match head >> 32 {
            2 => RawFrame::Native { library: first, address: number },
            3 => RawFrame::Autograd,
            _ => RawFrame::Python { file: first, function, line: number as u32 },
        };
        Some((head as StackId, frame))
    }

    pub(super) fn clear(&self) {
        self.frame_count.set(0);
        self.text_length.set(0);
    }

    pub fn text(&self, id: TextId) -> Vec<u8> {
        let rest = self.text.get((id as usize).wrapping_sub(1)..).unwrap_or_default();
        rest.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0).collect()
    }
}
