//! Chooses between the card and the host for a request that the cap allows.

use super::addresses;
use super::held::{POOL_STEP, output};
use crate::admission::{Request, Retry};
use crate::cuda::{self, Handle, OUT_OF_MEMORY};
use crate::device_state::{DeviceState, Idle};
use crate::hooks::Argument;
use crate::ledger::PAGE;
use crate::pools;
use crate::symbol::{SUCCESS, Status};
use std::ffi::c_int;

/// What to take from the host in place of a request.
#[derive(Clone, Copy)]
pub enum OnHost {
    Block,
    Piece { handle_types: c_int },
    FromPool { pool: Handle, stream: Handle },
}

/// A request that host memory can serve, in a trial that allows that.
pub struct Movable<OnCard> {
    pub on_card: OnCard,
    pub on_host: OnHost,
    pub bytes: u64,
    /// Where the program wants the address or the handle.
    pub out: Argument<Handle>,
}

impl<OnCard: Request> Request for Movable<OnCard> {
    const DISPLACES: Idle = OnCard::DISPLACES;
    const CAN_MOVE: bool = true;

    fn least_growth(&self, state: &DeviceState) -> u64 {
        self.on_card.least_growth(state).min(self.bytes.saturating_sub(self.idle_on_host(state)))
    }

    fn allocate(&self, state: &mut DeviceState) -> Status {
        // The driver names what is wrong with a request that has nowhere to put its answer.
        if !state.host_terms().is_on() || self.out.get().is_none() {
            return self.on_card.allocate(state);
        }
        let status = self.take_from_card_or_host(state);
        if let OnHost::FromPool { pool, .. } = self.on_host {
            state.on_host.note_rounding(pool);
        }
        status
    }

    fn undo(&self, state: &mut DeviceState) -> Retry {
        let handle = self.out.get().unwrap_or(0);
        match self.on_host {
            OnHost::Block if state.on_host.free_block(handle).is_some() => {
                self.out.set(0);
                return Retry::Pointless;
            }
            OnHost::Block => {}
            OnHost::Piece { .. } => state.on_host.release_piece(handle),
            OnHost::FromPool { .. } => addresses::remove(handle),
        }
        self.on_card.undo(state)
    }
}

impl<OnCard: Request> Movable<OnCard> {
    /// Takes the card's memory while that leaves room for what cannot move, and then the host's.
    fn take_from_card_or_host(&self, state: &mut DeviceState) -> Status {
        let growth = self.on_card.least_growth(state);
        let kept_free = state.host_terms().kept_free.get();
        let has_room = state.card_has_room_for(growth.saturating_add(kept_free));
        // A pool's idle memory is used first wherever it is, as it would be in one pool.
        if growth == 0 || (has_room && self.idle_on_host(state) < self.bytes) {
            match self.on_card.allocate(state) {
                OUT_OF_MEMORY => {}
                status => return status,
            }
        }
        let Err(driver_error) = self.take_from_host(state) else {
            return SUCCESS;
        };
        // With no more to be had from the host, the room that was kept free is the last.
        if state.card_has_room_for(growth) && self.on_card.allocate(state) == SUCCESS {
            return SUCCESS;
        }
        match driver_error {
            Some(status) => state.host_terms().driver_error.set(status as u64),
            None => state.host_terms().was_used_up.set(1),
        }
        OUT_OF_MEMORY
    }

    /// What the host has pinned already, and could hand out for this request.
    fn idle_on_host(&self, state: &DeviceState) -> u64 {
        match self.on_host {
            OnHost::FromPool { pool, .. } => state.on_host.pool_behind(pool).map_or(0, pools::idle),
            OnHost::Block | OnHost::Piece { .. } => 0,
        }
    }

    /// Serves the request from the host. The error is the driver's status, or `None` if the trial's
    /// bound leaves no room.
    fn take_from_host(&self, state: &mut DeviceState) -> Result<(), Option<Status>> {
        let step = if matches!(self.on_host, OnHost::FromPool { .. }) { POOL_STEP } else { PAGE };
        let growth = self.bytes.saturating_sub(self.idle_on_host(state));
        let growth = growth.checked_next_multiple_of(step).ok_or(None)?;
        if !state.host_has_room_for(growth) {
            return Err(None);
        }
        let context = state.current_context();
        let handle = cuda::relaxed(|| match self.on_host {
            OnHost::Block => state.on_host.take_block(growth, context),
            OnHost::Piece { handle_types } => state.on_host.take_piece(self.bytes, handle_types),
            OnHost::FromPool { pool, stream } => {
                let pool = state.on_host.open_pool_behind(pool)?;
                state.pools.note_request(pool, stream, self.bytes);
                output(|out| cuda::cuMemAllocFromPoolAsync(out, self.bytes, pool, stream))
                    .inspect(|&address| addresses::add(address, self.bytes, state.device))
            }
        })?;
        self.out.set(handle);
        Ok(())
    }
}

/// Gives back the idle memory of `pool` and of the pool behind it, if neither has `bytes` idle. One
/// pool would use all of that before it grew, and two can do the same only by starting afresh.
/// It may wait for the frees on `stream`, so call it before any reading is taken.
pub fn release_idle_before_growing(state: &DeviceState, pool: Handle, stream: Handle, bytes: u64) {
    let both = || [Some(pool), state.on_host.pool_behind(pool)].into_iter().flatten();
    let most_idle = both().map(pools::idle).max().unwrap_or(0);
    if (POOL_STEP..bytes).contains(&most_idle) {
        cuda::cuStreamSynchronize(stream);
        both().for_each(|pool| _ = cuda::cuMemPoolTrimTo(pool, 0));
    }
}
