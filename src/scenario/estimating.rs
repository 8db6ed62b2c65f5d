//! Turns a case into one that is estimated with no GPU.

use super::case::Case;
use crate::cap::{Device, Method};
use crate::cards::{CatalogueChoice, Chip, Target};
use crate::io::exit::Failure;
use crate::io::size::Mib;
use crate::models::Runtime;
use clap::Args;

/// The card that an estimate is for, unless `--like` names another.
const USUAL_CARD: &str = "h100";

/// The flags with which `fit`, `check` and `explain` work with no GPU.
#[derive(Args, Clone, Copy)]
pub struct EstimateChoice {
    /// Estimate with no GPU, as minvram estimate does, and measure nothing
    #[arg(long)]
    pub estimate: bool,
    /// With --estimate: run a command even where its writes cannot be kept from your files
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

    /// Makes `case` an estimate. Fails if it asks for something that only a real run can show.
    pub(super) fn apply_to(&self, case: &mut Case) -> Result<(), Failure> {
        let options = &case.options;
        let conflicts = [
            (
                options.device == Device::Cpu,
                "an estimate is of a GPU's memory: leave out the device cpu",
            ),
            (
                case.server.is_some(),
                "a server cannot be estimated. Estimate a script that does its work once",
            ),
            (
                options.runtime == Some(Runtime::Candle),
                "a model is estimated on transformers, and not on candle",
            ),
            (options.verify, "--verify needs a GPU, and an estimate has none"),
            (
                options.max_slowdown.is_some() || !options.require.is_empty(),
                "an estimate shows nothing of speed: leave out --require and --max-slowdown",
            ),
        ];
        if let Some((_, cause)) = conflicts.into_iter().find(|&(applies, _)| applies) {
            return Err(case.place.error(cause));
        }
        case.options.method = Method::Estimate;
        case.options.runtime = case.model().map(|_| Runtime::Transformers);
        case.estimating = Some(self.clone());
        Ok(())
    }
}
