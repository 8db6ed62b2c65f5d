//! A machine of idle cards for unit tests, which needs no driver.

use super::{Card, Machine, Meter};
use crate::io::size::Mib;
use crate::ledger::Booking;
use nvml_wrapper::error::NvmlError;
use std::sync::Arc;

/// A meter that always reads zero.
struct Idle;

impl Meter for Idle {
    fn bookings(&self) -> Result<Vec<Booking>, NvmlError> {
        Ok(Vec::new())
    }

    fn used_bytes(&self) -> Result<u64, NvmlError> {
        Ok(0)
    }
}

impl Machine {
    /// `count` cards of `total` MiB, on which nothing is ever held.
    pub fn idle(count: u32, total: Mib) -> Self {
        let card = |index| Card {
            index,
            name: "Scripted GPU".into(),
            uuid: format!("GPU-{index}"),
            uuid_bytes: [0; 16],
            total,
            ordinal: index as usize,
            meter: Arc::new(Idle),
        };
        Self {
            driver_version: "580".into(),
            cards: (0..count).map(card).collect(),
            is_pinned: false,
        }
    }
}
