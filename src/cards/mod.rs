//! The cards that minvram knows: their sizes, their contexts, and what they can run.
//!
//! | file | job |
//! | --- | --- |
//! | `target.rs` | a card, a MIG slice or a bare size, and how its names are matched |
//! | `catalogue/` | lists the cards of `gpus.csv`, and a user's own |
//! | `chip.rs` | says how large a context is on a card, and which versions of CUDA run there |
//! | `context.rs` | carries a measured run's contexts over to another card |
//! | `offer.rs` | the size that a run is offered, apart from the card's real size |
//! | `choice.rs` | the flags `--cap` and `--like` |

mod catalogue;
mod chip;
mod choice;
mod context;
mod offer;
mod target;

pub use catalogue::{Catalogue, CatalogueChoice, label_of};
pub use chip::{Chip, cuda_version};
pub use choice::CapChoice;
pub use context::Contexts;
pub use offer::{LargerCard, Offer};
pub use target::{Sizing, Target, spelling};
