//! Names the code of a Jupyter notebook by its cell.
//!
//! Jupyter's kernel compiles each cell as `/tmp/ipykernel_PID/HASH.py`, which tells a reader nothing,
//! and differs in every run. The hash is of the cell's text, so the notebook's file says which it is.

use crate::io::text_file;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The seed of ipykernel's hash, from its `compiler.py`.
const SEED: u32 = 0xC70F_6907;
/// The cells of a larger notebook are not named.
const LARGEST_MIB: u64 = 256;

/// The cells of some notebooks, by their hashes.
#[derive(Clone, Default)]
pub struct NotebookCells(HashMap<u32, NamedCell>);

#[derive(Clone)]
pub struct NamedCell {
    /// Such as `/job/train.ipynb:cell 3`.
    pub name: String,
    /// The empty lines at its start, which the kernel leaves out when it numbers the others.
    pub empty_lines: u32,
}

#[derive(Deserialize)]
struct Notebook {
    cells: Vec<NotebookCell>,
}

#[derive(Deserialize)]
struct NotebookCell {
    cell_type: String,
    source: CellText,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum CellText {
    Lines(Vec<String>),
    Whole(String),
}

impl NotebookCells {
    /// Reads the notebooks among `paths`. One that cannot be read is the workload's own trouble.
    pub fn of(paths: impl Iterator<Item = PathBuf>) -> Self {
        let mut cells = HashMap::new();
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "ipynb")) {
            for (text, numbers) in numbers_by_text(&path).unwrap_or_default() {
                let name = format!("{}:cell {}", path.display(), numbers.iter().join(" or "));
                let empty_lines = text.lines().take_while(|it| it.trim().is_empty()).count() as u32;
                // The first notebook wins, since papermill's second is only a copy of it.
                let hash = murmur2::murmur2(text.as_bytes(), SEED);
                cells.entry(hash).or_insert(NamedCell { name, empty_lines });
            }
        }
        Self(cells)
    }

    /// The cell that the kernel compiled as the file `path`. `None` for any other file.
    pub fn compiled_as(&self, path: &str) -> Option<NamedCell> {
        let (pid, hash) =
            path.rsplit_once("/ipykernel_")?.1.strip_suffix(".py")?.split_once('/')?;
        let hash = pid.parse::<u32>().and(hash.parse()).ok()?;
        let unknown = || NamedCell { name: format!("a notebook's cell #{hash}"), empty_lines: 0 };
        Some(self.0.get(&hash).cloned().unwrap_or_else(unknown))
    }
}

/// The numbers of the code cells that have each text. All cells count, from 1, as ruff counts them.
fn numbers_by_text(path: &Path) -> Option<HashMap<String, Vec<usize>>> {
    let Notebook { cells } =
        serde_json::from_str(&text_file::read(path, LARGEST_MIB).ok()?).ok()?;
    let code = (1..).zip(cells).filter(|(_, cell)| cell.cell_type == "code");
    let with_text = code.map(|(number, cell)| match cell.source {
        CellText::Lines(lines) => (lines.concat(), number),
        CellText::Whole(text) => (text, number),
    });
    Some(with_text.into_group_map())
}
