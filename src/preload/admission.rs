//! Decides whether an allocation fits under the cap.
//!
//! A request that plainly cannot fit is refused at once. Any other goes to the driver, and is given
//! back if the reading afterwards is above the cap. Each kind of allocation is a [`Request`].

use crate::cuda::{self, Handle, OUT_OF_MEMORY};
use crate::device_state::{Cause, DeviceState, Idle, Reading, Unbooked};
use crate::hooks::counting_refusal;
use crate::ledger::{Fault, PAGE};
use crate::pools;
use crate::symbol::{SUCCESS, Status};

/// An allocation that can be made and then undone.
pub trait Request {
    /// The idle memory that the driver drops to make room for it on a full card.
    const DISPLACES: Idle = Idle::PoolsAndGraphs;
    /// Whether host memory can stand in for it.
    const CAN_MOVE: bool = false;

    /// The least that the process can grow by if this is granted.
    fn least_growth(&self, state: &DeviceState) -> u64;
    /// Asks the real driver for the memory.
    fn allocate(&self, state: &mut DeviceState) -> Status;
    /// Gives back what `allocate` took. May wait for the GPU.
    fn undo(&self, state: &mut DeviceState) -> Retry;
}

/// Whether a request that was undone may fit when it is made again.
#[derive(PartialEq)]
pub enum Retry {
    Worthwhile,
    Pointless,
}

/// Grants `request` if the workload then stays under the cap, and returns the program's status.
/// `capturing` says whether any stream of this process is being captured into a graph.
pub fn admit(state: &mut DeviceState, request: &impl Request, capturing: bool) -> Status {
    let first = attempt(state, request, capturing);
    conclude(state, request, capturing, first)
}

/// Turns the `result` of a first attempt into the program's status. It tries once more if that is
/// worthwhile, and counts a refusal if the request still does not fit.
fn conclude(
    state: &mut DeviceState,
    request: &impl Request,
    capturing: bool,
    mut result: Result<Status, Retry>,
) -> Status {
    if result == Err(Retry::Worthwhile) {
        result = attempt(state, request, capturing);
    }
    result.unwrap_or_else(|_| {
        let ledger = state.ledger();
        ledger.count_refusal(&ledger.cap_refusals);
        // By the time that the driver refuses, it has dropped everything idle.
        state.reclaim(Idle::PoolsAndGraphs);
        OUT_OF_MEMORY
    })
}

/// Tries `request` once. `Ok` has the driver's own status, and `Err` is a refusal by the cap.
fn attempt<R: Request>(
    state: &mut DeviceState,
    request: &R,
    capturing: bool,
) -> Result<Status, Retry> {
    let (ledger, limit) = (state.ledger(), state.limit());
    let cannot_fit = |state: &DeviceState, reading: &Reading| {
        let growth = request.least_growth(state);
        growth > 0 && ledger.exceeds(limit, reading.total.saturating_add(growth))
    };
    let mut before = state.observe(Cause::Other);
    if cannot_fit(state, &before) {
        drop(before);
        state.reclaim(R::DISPLACES);
        before = state.observe(Cause::Other);
        if cannot_fit(state, &before) {
            return Err(Retry::Pointless);
        }
    }
    if !R::CAN_MOVE && !state.max_has_room_for(request.least_growth(state)) {
        return Ok(counting_refusal(OUT_OF_MEMORY));
    }
    let status = request.allocate(state);
    if status != SUCCESS {
        return Ok(counting_refusal(status));
    }
    let after = state.read_again(before);
    keep_or_undo(state, request, after, capturing)
}

/// Keeps an allocation that the driver has granted, or undoes it if `after` is above the cap.
fn keep_or_undo<R: Request>(
    state: &mut DeviceState,
    request: &R,
    after: Reading,
    capturing: bool,
) -> Result<Status, Retry> {
    let after = state.reclaim_if_over_cap(after, R::DISPLACES);
    if !after.listed {
        state.ledger().report(Fault::NoFigure);
    }
    // Giving a block back synchronises, which would break a capture. So it stays, as an overrun.
    let is_over_max = state.is_over_max(&after);
    if (!state.exceeds_cap(after.total) && !is_over_max) || capturing {
        state.limit().count_grant(after.total);
        state.settle(&after, Cause::Allocation);
        return Ok(SUCCESS);
    }
    state.mark_provisional();
    drop(after);
    let retry = request.undo(state);
    state.observe(Cause::Other);
    // Under a larger offer, `--max` stands for the real card, and refuses as its driver would.
    if is_over_max { Ok(counting_refusal(OUT_OF_MEMORY)) } else { Err(retry) }
}

/// A plain, pitched, virtual or array allocation.
pub struct Block<Allocate, Undo> {
    /// A lower bound on its size.
    pub least_bytes: u64,
    pub allocate: Allocate,
    pub undo: Undo,
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Request for Block<Allocate, Undo> {
    /// The block's size, or zero if it is under a page: it may fit into one that the process has.
    fn least_growth(&self, _: &DeviceState) -> u64 {
        if self.least_bytes < PAGE { 0 } else { self.least_bytes }
    }

    fn allocate(&self, _: &mut DeviceState) -> Status {
        (self.allocate)()
    }

    fn undo(&self, _: &mut DeviceState) -> Retry {
        (self.undo)();
        Retry::Pointless
    }
}

/// A plain block that may share its page with others.
pub struct Small<Allocate, Undo, Address> {
    pub block: Block<Allocate, Undo>,
    pub address: Address,
}

impl<Allocate: Fn() -> Status, Undo: Fn(), Address: Fn() -> Handle> Small<Allocate, Undo, Address> {
    /// Like [`admit`]. But after the first thousand small blocks, one that lands in a page that is
    /// in use already gets no reading.
    pub fn admit(&self, state: &mut DeviceState, capturing: bool) -> Status {
        let status = if state.small_blocks.may_skip_readings() {
            state.mark_provisional();
            let status = self.block.allocate(state);
            if status != SUCCESS || state.small_blocks.add((self.address)()) {
                state.unmark_provisional();
                return counting_refusal(status);
            }
            state.small_blocks.remove((self.address)());
            let after = state.read();
            let first = keep_or_undo(state, &self.block, after, capturing);
            conclude(state, &self.block, capturing, first)
        } else {
            admit(state, &self.block, capturing)
        };
        if status == SUCCESS {
            state.small_blocks.add((self.address)());
        }
        status
    }
}

/// Managed memory, charged as if all of it were on the card: NVML books none of it.
pub struct Managed<Allocate, Undo, Address> {
    pub block: Block<Allocate, Undo>,
    pub address: Address,
}

impl<Allocate: Fn() -> Status, Undo: Fn(), Address: Fn() -> Handle> Request
    for Managed<Allocate, Undo, Address>
{
    fn least_growth(&self, state: &DeviceState) -> u64 {
        self.block.least_growth(state)
    }

    fn allocate(&self, state: &mut DeviceState) -> Status {
        let status = self.block.allocate(state);
        if status == SUCCESS {
            let bytes = self.block.least_bytes;
            let paged = if bytes > PAGE / 2 { bytes.next_multiple_of(PAGE) } else { bytes };
            state.add_unbooked(Unbooked::Managed, (self.address)(), paged);
        }
        status
    }

    fn undo(&self, state: &mut DeviceState) -> Retry {
        state.remove_unbooked((self.address)());
        self.block.undo(state)
    }
}

/// An allocation from a stream-ordered pool.
pub struct Pooled<Allocate, Undo> {
    pub block: Block<Allocate, Undo>,
    pub pool: Handle,
    pub stream: Handle,
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Pooled<Allocate, Undo> {
    /// Like [`admit`], but allocates first, and takes a reading only if the pool grew.
    /// That is quick, and it keeps the answer true: any delay here lets pending frees finish, and
    /// the pool grow less.
    pub fn admit(&self, state: &mut DeviceState, capturing: bool) -> Status {
        let is_new_pool = state.pools.note_request(self.pool, self.stream, self.block.least_bytes);
        if is_new_pool || self.plainly_cannot_fit(state) {
            return admit(state, self, capturing);
        }
        let before = pools::reserved(self.pool);
        let status = self.allocate(state);
        if status != SUCCESS || pools::reserved(self.pool) == before || state.pools_only_grew_back()
        {
            return counting_refusal(status);
        }
        let after = state.read();
        let first = keep_or_undo(state, self, after, capturing);
        conclude(state, self, capturing, first)
    }

    /// Whether the last reading already shows that the pool cannot grow enough under the cap.
    fn plainly_cannot_fit(&self, state: &DeviceState) -> bool {
        let cap = state.limit().cap.get();
        // Far from the cap, the driver need not be asked how much of the pool is idle.
        if cap == 0 || state.last_held().saturating_add(self.block.least_bytes) <= cap {
            return false;
        }
        let growth = self.least_growth(state);
        let held = || state.last_held().saturating_sub(state.trimmed_since_last_reading());
        growth > 0 && state.exceeds_cap(held().saturating_add(growth))
    }
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Request for Pooled<Allocate, Undo> {
    const DISPLACES: Idle = Idle::Pools;

    fn least_growth(&self, _: &DeviceState) -> u64 {
        self.block.least_bytes.saturating_sub(pools::idle(self.pool))
    }

    fn allocate(&self, state: &mut DeviceState) -> Status {
        self.block.allocate(state)
    }

    /// Frees the block and trims the pools. A retry is worthwhile only if another stream may be
    /// freeing a block that would do.
    /// On a full card the driver waits for no free. It only reuses a block whose free is pending on
    /// another stream, which waiting for that stream imitates.
    fn undo(&self, state: &mut DeviceState) -> Retry {
        let can_reuse =
            state.pools.another_stream_may_free(self.pool, self.stream, self.block.least_bytes);
        self.block.undo(state);
        cuda::cuStreamSynchronize(self.stream);
        if can_reuse {
            cuda::cuCtxSynchronize();
        }
        state.reclaim(Idle::Pools);
        if can_reuse { Retry::Worthwhile } else { Retry::Pointless }
    }
}
