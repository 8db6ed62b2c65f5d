//! A results folder: its records, writing them, and reading them back.
//!
//! | file | job |
//! | --- | --- |
//! | `file_names.rs` | the names of the folder's files |
//! | `records.rs`, `figure_cell.rs`, `needs_cell.rs` | the rows of `summary.csv` and `trials.csv` |
//! | `fit_row.rs`, `together_row.rs` | the rows of `fit.csv` and `together.csv` |
//! | `stored.rs` | what those two files and the summary have in common |
//! | `folder/` | claims a [`Folder`], and writes to it during a run |
//! | `journal.rs` | the file that `--resume` goes on from |
//! | `identity.rs` | what must be the same for that |
//! | `gaps.rs` | finds the cases that a run, or its shards, have not measured |
//! | `reader.rs`, `stored_run.rs` | read answers back, for the commands that need no GPU |
//! | `history.rs` | reads trials and timelines back, and finds recordings |
//! | `statistics.rs` | intervals and bounds from repeated runs |
//! | `serve_lines.rs` | words the rows' `vllm serve` lines |
//! | `json.rs` | prints rows for `--json` |
//! | `tables/` | shows rows as tables |

mod estimates;
mod figure_cell;
mod file_names;
mod fit_row;
mod folder;
mod gaps;
mod history;
mod identity;
mod journal;
mod json;
mod needs_cell;
mod reader;
mod records;
mod serve_lines;
mod statistics;
mod stored;
mod stored_run;
pub mod tables;
mod together_row;

pub use estimates::{NO_GPU, estimate_note, workload_words};
pub use figure_cell::FigureCell;
pub use file_names::{EXPLAIN_FILES, REPORT_FILES};
pub use fit_row::{BallastVerdict, FitRow, LimitedBy};
pub use folder::{Answers, Folder, Timeline, TrialFiles, TrialName, require_own};
pub use history::{History, PastTrial};
pub use identity::{Hashes, Identity};
pub use json::{CaseRemarks, print_json};
pub use needs_cell::NeedsCell;
pub use reader::{gap_warnings, labelled_by_folder, read_runs};
pub use records::{FORMAT, PredictionStatus, Summary, TrialRow, rounded, spreadsheet_text};
pub use serve_lines::serve_lines;
pub use statistics::{Spread, failure_bound, noise_between, noise_with_confidence};
pub use stored::AnswerRow;
pub use stored_run::StoredRun;
pub use tables::summary::{HOST_MEMORY_NOTE, runtime_note, table};
pub use together_row::{TogetherRow, TogetherVerdict};
