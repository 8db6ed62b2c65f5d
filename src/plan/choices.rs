//! The options of `plan`, which `report` takes too.

use crate::cards::CatalogueChoice;
use clap::{Args, ValueEnum};
use std::path::PathBuf;

const MOST_REPLICAS: u64 = 1_000_000;

#[derive(Args, Default, PartialEq)]
pub struct PlanChoices {
    /// Cards to plan for, such as l4,h100. A MIG slice is h100:1g.10gb, and all of a card's are
    /// h100-mig. A size, or all, will do too [default: those measured, priced or added, and eight common ones]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub gpus: Vec<String>,
    /// Copies to run of each case, or of one [default: 1]
    #[arg(long, value_name = "[CASE=]N", value_parser = parse_replicas)]
    pub replicas: Vec<(Option<String>, u64)>,
    /// What one card costs, such as l4=0.80. Any unit will do
    #[arg(long, value_name = "GPU=PRICE", value_delimiter = ',', value_parser = parse_price)]
    pub price: Vec<(String, f64)>,
    /// Assume that each copy is held to its cap. HAMi or a framework's fraction can do that
    #[arg(long)]
    pub enforced: bool,
    /// Only this case or workload. May be repeated
    #[arg(long, value_name = "NAME")]
    pub case: Vec<String>,
    #[command(flatten)]
    pub catalogue: CatalogueChoice,
    /// Write a row for each case and card
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Print lines for a scheduler
    #[arg(long, value_enum, value_name = "KIND")]
    pub emit: Option<Scheduler>,
    /// For --emit slurm: the shards that your site gives each GPU
    #[arg(
        long,
        value_name = "N",
        requires = "emit",
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub shards_per_gpu: Option<u32>,
}

/// The schedulers that `--emit` can write lines for.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scheduler {
    Hami,
    Mig,
    Ray,
    Slurm,
}

/// Parses `N` or `CASE=N`.
fn parse_replicas(text: &str) -> Result<(Option<String>, u64), String> {
    let (case, count) = text
        .rsplit_once('=')
        .map_or((None, text), |(case, count)| (Some(case.trim().into()), count));
    let count = count.trim().parse().ok().filter(|count| (1..=MOST_REPLICAS).contains(count));
    Ok((case, count.ok_or(format!("write N or CASE=N, with N from 1 to {MOST_REPLICAS}"))?))
}

/// Parses `GPU=PRICE`.
fn parse_price(text: &str) -> Result<(String, f64), String> {
    let wrong = "write GPU=PRICE, with a decimal point and no currency: l4=0.80";
    let (card, price) = text.rsplit_once('=').ok_or(wrong)?;
    let price = price.trim().parse().ok().filter(|price| (0.0..=1e9).contains(price));
    Ok((card.to_owned(), price.ok_or(wrong)?))
}
