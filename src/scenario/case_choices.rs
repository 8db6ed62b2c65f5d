//! The arguments that name the cases, which every command that measures takes.

use super::entry::parse_name;
use super::run_plan::{Request, WorkloadChoices};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct CaseChoices {
    /// Files of workloads
    #[arg(value_name = "SCENARIO.toml", group = "workload")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    workload: WorkloadChoices,
    /// Name of the workload [default: from the command or model]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
}

impl From<CaseChoices> for Request {
    fn from(CaseChoices { scenarios, workload, name }: CaseChoices) -> Self {
        Self { scenarios, workload, name, ..Self::default() }
    }
}
