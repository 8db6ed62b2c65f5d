//! Lets host memory stand in for a card that has no room for a block which the cap allows.
//!
//! The GPU reads such a block over the bus, so the program computes the same values, more slowly. The
//! block is charged as if it were on the card, so nothing else in minvram has to know where it is.
//! Managed memory would be simpler, but it can hang a full card.
//!
//! | file | job |
//! | --- | --- |
//! | `placement.rs` | chooses between the card and the host for each request |
//! | `held.rs` | takes host memory from the driver, keeps count of it, and gives it back |
//! | `addresses.rs` | knows which addresses are such memory, so that they can pass for the card's |

pub mod addresses;
mod held;
mod placement;

pub use held::HeldOnHost;
pub use placement::{Movable, OnHost, release_idle_before_growing};
