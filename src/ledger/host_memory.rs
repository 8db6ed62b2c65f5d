//! The terms on which host memory may stand in for one GPU's, and what came of that.

use super::Figure;

/// One GPU's account of the host memory behind it, in bytes. The runner sets the first three.
#[repr(C)]
pub struct HostMemoryAccount {
    /// The most host memory that the tree may pin for this. Zero means that none may stand in.
    pub most: Figure,
    /// The most that the tree may hold on the real card. Zero means all that is free.
    pub most_on_the_card: Figure,
    /// The room on the card that is left for what cannot move, such as contexts and kernels.
    pub kept_free: Figure,
    /// The most that was in host memory at once, and the most that was on the card.
    pub peak: Figure,
    pub peak_on_the_card: Figure,
    /// Nonzero once a request was refused because it would have passed `most`.
    pub was_used_up: Figure,
    /// The driver's status, if it would not give host memory for a request that was then refused.
    pub driver_error: Figure,
}

impl HostMemoryAccount {
    pub fn is_on(&self) -> bool {
        self.most.get() > 0
    }
}
