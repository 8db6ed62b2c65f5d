//! The arguments that give one cap, which `run` and `fit` share.

use super::{CatalogueChoice, Target};
use crate::io::console;
use crate::io::size::{self, Mib};
use anyhow::{Context, Result};
use clap::Args;

#[derive(Args)]
pub struct CapChoice {
    /// The memory that it may hold, such as 8GiB. That includes CUDA's contexts
    #[arg(long, value_name = "SIZE", value_parser = size::parse_cap)]
    #[arg(required_unless_present = "like")]
    cap: Option<Mib>,
    /// In place of --cap: a card, such as l4
    #[arg(long, value_name = "GPU", conflicts_with = "cap")]
    like: Option<String>,
    #[command(flatten)]
    catalogue: CatalogueChoice,
}

impl CapChoice {
    /// The cap, and the card that `--like` named.
    pub fn open(&self) -> Result<(Mib, Option<Target>)> {
        let like = self.like.as_ref().map(|name| self.catalogue.open()?.one(name)).transpose()?;
        let cap = self.cap.or(like.as_ref().map(|card| card.usable));
        Ok((cap.context("give --cap or --like")?, like))
    }

    /// Says so if `cap` is what cards are sold as, and not what they have.
    pub fn note_real_cards(&self, cap: Mib) -> Result<()> {
        let note = self.catalogue.open()?.real_cards_note(cap).filter(|_| self.like.is_none());
        note.iter().for_each(|note| console::note(format_args!("minvram: note: {note}")));
        Ok(())
    }
}
