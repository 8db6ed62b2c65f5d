//! The table of what each part of a model takes.

use crate::io::size::Mib;
use crate::recording::owners::{Breakdown, Role};
use crate::render::table::{Table, cells};

/// The sum of each role, with its share of the whole.
pub fn table_of_roles(breakdown: &Breakdown) -> Table {
    let row = |(role, mib): (Role, Mib)| {
        let share = format!("{:.0}%", 100.0 * mib as f64 / breakdown.level as f64);
        cells![mib, share, role.words()]
    };
    Table::new(["MiB", "Share", "Role"], 0..2, breakdown.roles().into_iter().map(row))
}
