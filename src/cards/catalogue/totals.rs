//! Spots the row with which a spreadsheet sums up a list of cards, so that it is not taken for one.

use crate::cards::target::spelling;
use crate::io::size::Mib;

/// The names of such rows, as [`spelling`] gives them.
const NAMES: [&str; 7] = ["total", "totals", "subtotal", "grandtotal", "sum", "average", "mean"];

/// Whether a row's `name` says that it sums up others.
pub fn is_named_as_a_total(name: &str) -> bool {
    NAMES.contains(&&*spelling(name))
}

/// The sizes of the rows that have been read so far.
#[derive(Default)]
pub struct RunningTotal {
    rows: usize,
    sum: Mib,
}

impl RunningTotal {
    /// Whether `size` is the sum of the several rows so far, as that of a total is in any language.
    /// A real card's can be too, so this is only a reason for a note.
    pub fn equals(&self, size: Mib) -> bool {
        self.rows > 1 && self.sum == size
    }

    pub fn add(&mut self, size: Mib) {
        self.rows += 1;
        self.sum += size;
    }
}
