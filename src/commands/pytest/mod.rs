//! Measures and judges each test for the pytest plugin in `python/`.
//!
//! The plugin starts this as a *helper* beside each process that runs tests. The two take turns with
//! lines of JSON, over the helper's standard input and output. The first line is the helper's: the
//! environment under which pytest must run.
//!
//! | file | job |
//! | --- | --- |
//! | `helper.rs` | answers the plugin's requests |
//! | `observer.rs` | follows pytest's processes, and knows when it cannot |
//! | `family.rs` | tells which processes are pytest's |
//! | `segments.rs` | drops the blocks that PyTorch only cuts its tensors from |
//! | `meter.rs` | works out one test's or shared fixture's figure from its events; pure |
//! | `baseline.rs` | the file of each test's figure |
//! | `gate.rs` | has the judge hold a figure to its limit, and words any failure |
//! | `result.rs` | what became of one test |
//! | `summary.rs` | the table at the end |

mod baseline;
mod family;
mod gate;
mod helper;
mod meter;
mod observer;
mod result;
mod segments;
mod summary;

pub use helper::serve;

pub const SUBCOMMAND: &str = "internal-pytest";
