//! The `ballast` method: minvram holds all of the card but the cap.

use super::{Abilities, CapMethod, CapSetup, Device, Method};
use crate::io::exit::{Failure, Status};
use crate::io::size::{Mib, held_mib};
use crate::ledger::{MIB, PAGE};
use crate::system::gpu::{Card, DeviceMemory};
use anyhow::{Context, Result, bail};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::{Duration, Instant};

/// The ballast's block sizes, largest first, so that a small change of cap moves only small blocks.
const BLOCK_SIZES: [u64; 4] = [8192 * MIB, 512 * MIB, 32 * MIB, PAGE];
/// What an idle card may hold, for a display server and the driver itself.
pub const IDLE_ALLOWANCE: u64 = 64 * MIB;
/// How long memory may take to come back after its process has gone.
const SETTLING: Duration = Duration::from_secs(3);

pub const ABILITIES: Abilities = Abilities {
    name: "ballast",
    device: Device::Cuda,
    sees_allocations: false,
    sees_refusals: true,
    caps_whole_process: true,
    lets_the_driver_refuse: true,
    needs_the_library: false,
    can_share_the_card: false,
    can_cap_several_gpus: false,
    can_cap_copies_together: true,
    can_be_verified: false,
    can_use_host_memory: false,
    placeholders: &[],
};

/// The ballast on one card: minvram's own allocations, which are resized for each trial.
pub struct Ballast<'a> {
    card: &'a Card,
    /// What minvram holds. `None` during a control, which gets the whole card.
    memory: Option<DeviceMemory>,
    /// The bytes that are free beside minvram's own context, on the idle card.
    room: u64,
    /// Keeps any other minvram from putting ballast on this card. See [`claim`].
    _claim: Option<UnixListener>,
}

impl<'a> Ballast<'a> {
    /// Claims `card`, and makes a context on it. Fails unless the card is idle.
    pub fn new(card: &'a Card) -> Result<Self> {
        let _claim = claim(card)?;
        ensure_idle(card)?;
        let memory = DeviceMemory::on(card).context("ballast could not make its context")?;
        Ok(Self { card, room: memory.free_bytes()?, memory: Some(memory), _claim })
    }

    /// Fails unless the card is idle but for the ballast. With ballast in place, it waits up to
    /// [`SETTLING`] for that. Somebody else's memory could be freed in the trial, and lift the cap.
    fn await_quiet(&self) -> Result<()> {
        let Some(memory) = &self.memory else {
            return ensure_idle(self.card);
        };
        let started = Instant::now();
        loop {
            let drift = self.room.abs_diff(memory.free_bytes()? + memory.held_bytes());
            if drift < PAGE {
                return Ok(());
            }
            if started.elapsed() > SETTLING {
                bail!(busy(
                    self.card,
                    format!("its free memory has changed by {} MiB", held_mib(drift))
                ));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl CapMethod for Ballast<'_> {
    fn method(&self) -> Method {
        Method::Ballast
    }

    fn highest_cap(&self, _: Option<&Card>) -> Mib {
        self.room / PAGE * PAGE / MIB
    }

    fn impose(&mut self, cap: Option<Mib>) -> Result<CapSetup> {
        let setup = CapSetup { exclusive_gpu: Some(self.card.index), ..CapSetup::default() };
        self.await_quiet()?;
        let Some(cap) = cap else {
            self.memory = None;
            return Ok(setup);
        };
        let memory = match &mut self.memory {
            Some(memory) => memory,
            empty => empty.insert(DeviceMemory::on(self.card)?),
        };
        // Less than a page stays free above the cap, and nothing can be allocated from that.
        let to_leave = cap * MIB / PAGE * PAGE;
        while memory.free_bytes()? < to_leave {
            if !memory.pop()? {
                let reach = self.highest_cap(None);
                bail!(Failure::BadInput(format!(
                    "ballast can leave at most {reach} MiB free on this card, not {cap}"
                )));
            }
        }
        for bytes in BLOCK_SIZES {
            while memory.free_bytes()? >= to_leave + bytes {
                let pushed = memory.push(bytes);
                // The driver keeps the last few pages to itself. No context fits in them.
                if pushed.is_err() && memory.free_bytes()? < IDLE_ALLOWANCE {
                    break;
                }
                pushed.context("ballast could not take its memory")?;
            }
        }
        Ok(setup)
    }

    fn confirm(&mut self) -> Result<()> {
        self.await_quiet()
    }
}

/// Locks `card` against another minvram's ballast, since between trials its card looks idle.
/// The lock is an abstract socket, which needs no file, holds across users, and dies with its
/// process. `None` where sockets are forbidden.
fn claim(card: &Card) -> Result<Option<UnixListener>> {
    match UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!(
        "minvram-ballast-{}",
        card.uuid
    ))?) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            bail!(busy(card, "another minvram has ballast on it".into()))
        }
        result => Ok(result.ok()),
    }
}

/// Fails if anything but minvram uses `card`. Ballast would starve whoever else uses it, and their
/// memory would move the cap.
pub fn ensure_idle(card: &Card) -> Result<()> {
    let (own, others): (Vec<_>, Vec<_>) =
        card.bookings()?.into_iter().partition(|booking| booking.pid == std::process::id());
    if let Some(other) = others.first() {
        bail!(busy(card, format!("process {} holds {} MiB", other.pid, held_mib(other.bytes))));
    }
    let used = card.used_bytes()?.saturating_sub(own.iter().map(|booking| booking.bytes).sum());
    if used > IDLE_ALLOWANCE {
        bail!(busy(
            card,
            format!("{} MiB are in use, by a display or another container", held_mib(used))
        ));
    }
    Ok(())
}

/// The error for a card that ballast cannot have to itself. `seen` says what showed that.
pub fn busy(card: &Card, seen: String) -> Failure {
    Status::CardBusy.because(format!(
        "ballast needs GPU {} to itself, but {seen}. The intercept method, without --verify, \
         works on a shared card",
        card.index
    ))
}

/// The error for a workload that uses managed memory, which must not run under ballast.
pub fn managed_memory_refusal() -> Failure {
    Status::ManagedMemory.because(
        "the workload uses managed memory, which under ballast is paged out instead of refused, \
         and can hang the GPU. Use the intercept method, without --verify",
    )
}
