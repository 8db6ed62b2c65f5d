//! Refuses a model whose weights alone cannot fit.

use super::request::Wanted;
use crate::cap::Device;
use crate::io::exit::{Failure, Status};
use crate::io::size::Mib;

/// Fails if `weights` exceed the cap or the device's memory. Learning that from a trial would first
/// download them, or fill the host's memory.
pub fn check(Wanted { device, room, cap, .. }: Wanted, weights: Mib) -> Result<(), Failure> {
    if let Some(cap) = cap.filter(|&cap| weights > cap) {
        return Err(Failure::OverCap(format!(
            "does not fit under {cap} MiB: the weights alone take {weights} MiB"
        )));
    }
    let memory = if device == Device::Cpu {
        "the host memory available"
    } else {
        "the card's memory, with any of the host's that may stand in,"
    };
    match room.filter(|&room| weights > room) {
        Some(room) => Err(Status::DoesNotFit
            .because(format!("the weights alone take {weights} MiB, and {memory} is {room} MiB"))),
        None => Ok(()),
    }
}
