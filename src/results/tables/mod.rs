//! Stored rows as tables: those of `summary.csv`, of `fit.csv` (`frontier.rs`) and of `together.csv`.

pub mod frontier;
pub mod summary;
pub mod together;
