//! The flag `--like` of `find`, `explain` and `check`. It has a plan made for that one card, so its
//! verdict allows for contexts and the margin just as `plan` does.

use crate::cap::Device;
use crate::cards::{CatalogueChoice, Target};
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;
use crate::plan::{CapacityPlan, CardFit, PlanChoices};
use crate::recording::owners::{Breakdown, MemoryKind};
use crate::results::{StoredRun, Summary};
use crate::scenario::Case;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct LikeChoice {
    /// Say whether it fits this card or size: l4, 8GiB. If not, say what could make it fit
    #[arg(long, value_name = "GPU")]
    like: Option<String>,
    #[command(flatten)]
    catalogue: CatalogueChoice,
}

/// The card that `--like` names.
pub struct LikeCard {
    pub card: Target,
    /// The choices of a plan for only this card.
    choices: PlanChoices,
}

/// What is known of a case's need.
#[derive(Clone, Copy, PartialEq)]
pub enum KnownNeed {
    /// Its rows have a search's answer.
    Searched,
    /// A replay of one run predicts this minimum.
    Predicted { mib: Mib, margin: Mib },
    /// A run with no GPU gives this minimum, or only this lower bound.
    Estimated { mib: Mib, margin: Mib, is_a_lower_bound: bool },
    /// One run had this peak.
    Peak { mib: Mib, margin: Mib },
    /// It ran out of memory, with this much in use or asked for.
    AtLeast { mib: Mib, margin: Mib },
}

impl KnownNeed {
    /// What is known of a run that held `breakdown`, and was then `refused` so many MiB. What was idle
    /// is left out, since another card may have less of it.
    pub fn at_least(breakdown: &Breakdown, refused: Option<Mib>, margin: Mib) -> Self {
        let in_use =
            breakdown.mib(|row| !matches!(row.kind, MemoryKind::Cached | MemoryKind::Other));
        Self::AtLeast { mib: in_use + refused.unwrap_or(0), margin }
    }

    /// What the `row` of a case that passed says. `margin` is for a row with no cap to ask for.
    pub fn of_row(row: &Summary, margin: Mib) -> Option<Self> {
        Some(match row.minimum_mib {
            Some(mib) if row.method.is_an_estimate() => Self::Estimated {
                mib,
                margin: row.recommended_mib.map_or(margin, |cap| cap.saturating_sub(mib)),
                is_a_lower_bound: row.recommended_mib.is_none(),
            },
            Some(_) => Self::Searched,
            None => Self::Peak { mib: row.peak_mib?, margin },
        })
    }

    pub fn is_a_lower_bound(self) -> bool {
        matches!(self, Self::AtLeast { .. } | Self::Estimated { is_a_lower_bound: true, .. })
    }
}

impl LikeChoice {
    /// The file of `--catalogue`, which no output may replace.
    pub fn catalogue_file(&self) -> Option<PathBuf> {
        self.catalogue.catalogue.clone()
    }

    /// Looks the card up, if one was named.
    pub fn open(self) -> Result<Option<LikeCard>, Failure> {
        let Self { like, catalogue } = self;
        let Some(name) = like else {
            return match catalogue.catalogue {
                Some(_) => Err(Failure::BadInput("--catalogue is for --like GPU: add that".into())),
                None => Ok(None),
            };
        };
        let card = catalogue.open()?.one(&name)?;
        let choices = PlanChoices { gpus: vec![name], catalogue, ..PlanChoices::default() };
        Ok(Some(LikeCard { card, choices }))
    }
}

impl LikeCard {
    /// Fails if one of `cases` runs on the CPU.
    pub fn require_a_gpu(&self, cases: &[Case]) -> Result<(), Failure> {
        match cases.iter().any(|case| case.options.method.measures_host_memory()) {
            true => Err(Failure::BadInput(
                "--like names a GPU, and host memory says nothing of what one would need".into(),
            )),
            false => Ok(()),
        }
    }

    /// The file of `--catalogue`, which no output may replace.
    pub fn catalogue_file(&self) -> Option<PathBuf> {
        self.choices.catalogue.catalogue.clone()
    }

    /// The flags that name this card to another command.
    pub fn flags(&self) -> Vec<String> {
        let file = self.choices.catalogue.catalogue.iter();
        let file = file.flat_map(|path| ["--catalogue".into(), path.display().to_string()]);
        ["--like".into(), self.card.short_name.clone()].into_iter().chain(file).collect()
    }

    /// The card as a plan of one case's `rows` sees it, and how the case fits it.
    pub fn fit(&self, rows: &[Summary], known: KnownNeed) -> Option<(Target, CardFit)> {
        let with_the_need = |row: &Summary| match known {
            KnownNeed::Searched => row.clone(),
            KnownNeed::AtLeast { mib, margin }
            | KnownNeed::Estimated { mib, margin, .. }
            | KnownNeed::Predicted { mib, margin }
            | KnownNeed::Peak { mib, margin } => Summary {
                status: Status::Ok,
                minimum_mib: Some(mib),
                safe_mib: None,
                recommended_mib: Some(mib + margin),
                ..row.clone()
            },
        };
        let run = StoredRun::of(rows.iter().map(with_the_need).collect());
        let CapacityPlan { targets, fits, .. } = CapacityPlan::new(&[run], &self.choices).ok()?;
        targets.into_iter().zip(fits.into_iter().flatten()).next()
    }

    /// The most that a case may need on the card of its `row`, if it is to fit this one with `margin`
    /// to spare. The row's count of processes and its contexts are used if it has them.
    pub fn budget(&self, row: &Summary, margin: Mib) -> Mib {
        // With no libraries the plan cannot rule the card out, and so always gives a need.
        let row = Summary { device: Device::Cuda, libraries: String::new(), ..row.clone() };
        let fit = self.fit(&[row], KnownNeed::Peak { mib: self.card.usable, margin });
        let (usable, contexts) = fit.map_or((self.card.usable, 0), |(card, fit)| {
            (card.usable, fit.need.map_or(0, |need| need.context_change))
        });
        usable.saturating_add_signed(-contexts).saturating_sub(margin).max(1)
    }
}
