//! Says what could make a workload need less, and how much must go for it to fit a card. `find`,
//! `estimate`, `explain` and `check` share it. It runs nothing.
//!
//! | file | job |
//! | --- | --- |
//! | `findings.rs` | finds the settings and limits that hold memory in a recorded run |
//! | `savings.rs` | ranks the changes that could free memory, by the most that each could |
//! | `roles.rs`, `cards.rs` | the table of what each part of a model takes, and the cards that fit |
//! | `like.rs` | the flag `--like`: holds a need against that card, by the rule of `plan` |
//! | `for_a_card.rs` | puts both together, in words |

mod cards;
pub mod findings;
mod for_a_card;
mod like;
mod roles;
mod savings;

pub use cards::{cards_that_fit, other_cards_that_fit};
pub use findings::{Advice, Setting};
pub use for_a_card::CardAdvice;
pub use like::{KnownNeed, LikeCard, LikeChoice};
pub use roles::table_of_roles;
pub use savings::Saving;
