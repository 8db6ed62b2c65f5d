//! The choice to estimate cases with no GPU, and the card that they are estimated for.

use crate::cards::{CatalogueChoice, Chip, Target};
use crate::io::exit::Failure;
use crate::io::size::Mib;
use clap::Args;

/// The card that an estimate is for, unless `--like` names another.
const USUAL_CARD: &str = "h100";

/// The flags with which `fit`, `check` and `explain` work with no GPU.
#[derive(Args, Clone, Copy)]
pub struct EstimateChoice {
    /// Estimate with no GPU, and measure nothing
    #[arg(long)]
    pub estimate: bool,
    /// Estimate a command even where its writes cannot be kept from your files
    #[arg(long, requires = "estimate")]
    pub allow_writes: bool,
}

/// How a case is estimated.
#[derive(Clone)]
pub struct Estimating {
    /// The card that the program is told it has.
    pub card: Target,
    /// Whether the program may run on a kernel that cannot confine its writes.
    pub allows_writes: bool,
}

impl EstimateChoice {
    /// How to estimate for the card of `--like`. `None` if the cases are to be measured.
    pub fn on(self, like: Option<&Target>) -> Result<Option<Estimating>, Failure> {
        if !self.estimate {
            return Ok(None);
        }
        let usual = CatalogueChoice::default().open()?.one(USUAL_CARD)?;
        let mut card = like.unwrap_or(&usual).clone();
        // A card whose processor is not known gets the usual one, whose context is among the largest.
        card.chip = card.chip.or(usual.chip);
        Ok(Some(Estimating { card, allows_writes: self.allow_writes }))
    }
}

impl Estimating {
    /// What a context takes on its card.
    pub fn context(&self) -> Mib {
        self.card.chip.map_or(0, Chip::context)
    }
}
