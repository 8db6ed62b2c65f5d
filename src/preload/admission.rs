//! Decides whether an allocation fits under the cap.

use crate::cuda::{self, Handle, OUT_OF_MEMORY};
use crate::holding::{Cause, Holding, Idle, Reading, Unbooked};
use crate::hooks::noting_refusal;
use crate::ledger::{Fault, PAGE};
use crate::pools;
use crate::symbol::{SUCCESS, Status};

/// One way to take memory.
pub trait Request {
    /// What the driver drops to make room for it on a full card.
    const DISPLACES: Idle = Idle::PoolsAndGraphs;

    /// The least that the process can grow by if this is granted.
    fn least_growth(&self) -> u64;
    fn allocate(&self, holding: &mut Holding) -> Status;
    /// Gives back what `allocate` took. May wait for the GPU.
    fn undo(&self, holding: &mut Holding) -> Retry;
}

/// Whether a request that was undone may fit when it is made again.
#[derive(PartialEq)]
pub enum Retry {
    Worthwhile,
    Pointless,
}

/// Grants `request` if the tree then stays under the cap.
pub fn admit(holding: &mut Holding, request: &impl Request, capturing: bool) -> Status {
    let first = attempt(holding, request, capturing);
    conclude(holding, request, capturing, first)
}

fn conclude(
    holding: &mut Holding,
    request: &impl Request,
    capturing: bool,
    mut result: Result<Status, Retry>,
) -> Status {
    if result == Err(Retry::Worthwhile) {
        result = attempt(holding, request, capturing);
    }
    result.unwrap_or_else(|_| {
        let ledger = holding.ledger();
        ledger.count_refusal(&ledger.cap_refusals);
        // By the time that the driver refuses, it has dropped everything idle.
        holding.reclaim(Idle::PoolsAndGraphs);
        OUT_OF_MEMORY
    })
}

fn attempt<R: Request>(holding: &mut Holding, request: &R, capturing: bool) -> Result<Status, Retry> {
    let (ledger, limit) = (holding.ledger(), holding.limit());
    let cannot_fit = |reading: &Reading| {
        let growth = request.least_growth();
        growth > 0 && ledger.exceeds(limit, reading.total.saturating_add(growth))
    };
    let mut before = holding.observe(Cause::Other);
    if cannot_fit(&before) {
        drop(before);
        holding.reclaim(R::DISPLACES);
        before = holding.observe(Cause::Other);
        if cannot_fit(&before) {
            return Err(Retry::Pointless);
        }
    }
    let status = request.allocate(holding);
    if status != SUCCESS {
        return Ok(noting_refusal(status));
    }
    let after = holding.read_again(before);
    keep_or_undo(holding, request, after, capturing)
}

/// Judges an allocation that the driver has granted.
fn keep_or_undo<R: Request>(
    holding: &mut Holding,
    request: &R,
    after: Reading,
    capturing: bool,
) -> Result<Status, Retry> {
    let after = holding.squeeze(after, R::DISPLACES);
    if !after.listed {
        holding.ledger().report(Fault::NoFigure);
    }
    // Giving back synchronises, which would break a capture: there it stays, as an overrun.
    if !holding.exceeds_cap(after.total) || capturing {
        holding.limit().count_grant(after.total);
        holding.settle(&after, Cause::Allocation);
        return Ok(SUCCESS);
    }
    holding.mark_provisional();
    drop(after);
    let retry = request.undo(holding);
    holding.observe(Cause::Other);
    Err(retry)
}

/// A plain, pitched, virtual or array allocation.
pub struct Block<Allocate, Undo> {
    pub least_bytes: u64,
    pub allocate: Allocate,
    pub undo: Undo,
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Request for Block<Allocate, Undo> {
    /// Less than a page may fit into one that the process already has.
    fn least_growth(&self) -> u64 {
        if self.least_bytes < PAGE { 0 } else { self.least_bytes }
    }

    fn allocate(&self, _: &mut Holding) -> Status {
        (self.allocate)()
    }

    fn undo(&self, _: &mut Holding) -> Retry {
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
    pub fn admit(&self, holding: &mut Holding, capturing: bool) -> Status {
        let status = if holding.small_blocks.may_skip_readings() {
            holding.mark_provisional();
            let status = self.block.allocate(holding);
            if status != SUCCESS || holding.small_blocks.add((self.address)()) {
                holding.unmark_provisional();
                return noting_refusal(status);
            }
            holding.small_blocks.remove((self.address)());
            let after = holding.read();
            let first = keep_or_undo(holding, &self.block, after, capturing);
            conclude(holding, &self.block, capturing, first)
        } else {
            admit(holding, &self.block, capturing)
        };
        if status == SUCCESS {
            holding.small_blocks.add((self.address)());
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
    fn least_growth(&self) -> u64 {
        self.block.least_growth()
    }

    fn allocate(&self, holding: &mut Holding) -> Status {
        let status = self.block.allocate(holding);
        if status == SUCCESS {
            let bytes = self.block.least_bytes;
            let paged = if bytes > PAGE / 2 { bytes.next_multiple_of(PAGE) } else { bytes };
            holding.add_unbooked(Unbooked::Managed, (self.address)(), paged);
        }
        status
    }

    fn undo(&self, holding: &mut Holding) -> Retry {
        holding.remove_unbooked((self.address)());
        self.block.undo(holding)
    }
}

/// An allocation from a stream-ordered pool.
pub struct Pooled<Allocate, Undo> {
    pub block: Block<Allocate, Undo>,
    pub pool: Handle,
    pub stream: Handle,
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Pooled<Allocate, Undo> {
    /// Allocates first, and takes a reading only if the pool grew. Besides being quick, that
    /// keeps the answer true: any delay here lets pending frees finish, and the pool grow less.
    pub fn admit(&self, holding: &mut Holding, capturing: bool) -> Status {
        let is_new_pool = holding.pools.note_request(self.pool, self.stream, self.block.least_bytes);
        if is_new_pool || self.plainly_cannot_fit(holding) {
            return admit(holding, self, capturing);
        }
        let before = pools::reserved(self.pool);
        let status = self.allocate(holding);
        if status != SUCCESS || pools::reserved(self.pool) == before || holding.pools_only_grew_back() {
            return noting_refusal(status);
        }
        let after = holding.read();
        let first = keep_or_undo(holding, self, after, capturing);
        conclude(holding, self, capturing, first)
    }

    fn plainly_cannot_fit(&self, holding: &Holding) -> bool {
        let cap = holding.limit().cap.get();
        // Far from the cap, the driver need not be asked how much of the pool is idle.
        if cap == 0 || holding.last_held().saturating_add(self.block.least_bytes) <= cap {
            return false;
        }
        let growth = self.least_growth();
        let held = || holding.last_held().saturating_sub(holding.trimmed_since_last_reading());
        growth > 0 && holding.exceeds_cap(held().saturating_add(growth))
    }
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Request for Pooled<Allocate, Undo> {
    const DISPLACES: Idle = Idle::Pools;

    fn least_growth(&self) -> u64 {
        self.block.least_bytes.saturating_sub(pools::idle(self.pool))
    }

    fn allocate(&self, holding: &mut Holding) -> Status {
        self.block.allocate(holding)
    }

    /// On a full card the driver waits for no free. It only reuses a block whose free is
    /// pending on another stream, which waiting for that stream stands in for.
    fn undo(&self, holding: &mut Holding) -> Retry {
        let can_reuse = holding.pools.another_stream_may_free(self.pool, self.stream, self.block.least_bytes);
        self.block.undo(holding);
        cuda::cuStreamSynchronize(self.stream);
        if can_reuse {
            cuda::cuCtxSynchronize();
        }
        holding.reclaim(Idle::Pools);
        if can_reuse { Retry::Worthwhile } else { Retry::Pointless }
    }
}
