//! Decides whether an allocation fits under the cap.

use crate::cuda::{self, Handle, OUT_OF_MEMORY};
use crate::holding::{Cause, Holding, PAGE, Reading, Unbooked};
use crate::ledger::Fault;
use crate::pools;
use crate::symbol::{SUCCESS, Status};

/// One way to take memory.
pub trait Request {
    /// The least that the process can grow by if this is granted.
    fn least_growth(&self) -> u64;
    fn allocate(&self, holding: &mut Holding) -> Status;
    /// Gives back what `allocate` took. May wait for the GPU.
    fn undo(&self, holding: &mut Holding);
    /// Lets frees finish that the driver would wait for on a full card.
    fn await_frees(&self) {}
}

/// Grants `request` if the tree then stays under the cap. Like the driver, it drops idle
/// memory and tries once more before it refuses.
pub fn admit(holding: &mut Holding, request: &impl Request, capturing: bool) -> Status {
    if let Some(status) = attempt(holding, request, capturing) {
        return status;
    }
    if holding.can_reclaim() {
        if !capturing {
            request.await_frees();
        }
        holding.reclaim();
        if let Some(status) = attempt(holding, request, capturing) {
            return status;
        }
    }
    let ledger = holding.ledger();
    ledger.count_refusal(&ledger.cap_refusals);
    OUT_OF_MEMORY
}

/// `None` if the request does not fit.
fn attempt(holding: &mut Holding, request: &impl Request, capturing: bool) -> Option<Status> {
    let before = holding.observe(Cause::Other);
    let least_growth = request.least_growth();
    if least_growth > 0 && holding.ledger().exceeds_cap(before.total.saturating_add(least_growth)) {
        return None;
    }
    let status = request.allocate(holding);
    if status != SUCCESS {
        return Some(crate::hooks::noting_refusal(status));
    }
    let after = holding.read_again(before);
    keep_or_undo(holding, request, after, capturing).then_some(SUCCESS)
}

/// Judges an allocation that the driver has granted. `true` if it stays.
fn keep_or_undo(holding: &mut Holding, request: &impl Request, after: Reading, capturing: bool) -> bool {
    if !after.listed {
        holding.ledger().report(Fault::NoFigure);
    }
    // Giving back synchronises, which would break a capture: there it stays, as an overrun.
    if !holding.ledger().exceeds_cap(after.total) || capturing {
        holding.settle(&after, Cause::Allocation);
        return true;
    }
    holding.mark_provisional();
    drop(after);
    request.undo(holding);
    holding.observe(Cause::Other);
    false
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

    fn undo(&self, _: &mut Holding) {
        (self.undo)();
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

    fn undo(&self, holding: &mut Holding) {
        holding.remove_unbooked((self.address)());
        self.block.undo(holding);
    }
}

/// An allocation from a stream-ordered pool.
pub struct Pooled<Allocate, Undo> {
    pub block: Block<Allocate, Undo>,
    pub pool: Handle,
    pub stream: Handle,
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Pooled<Allocate, Undo> {
    /// Most pool allocations reuse idle memory. Those cost no lock and no NVML query.
    pub fn admit(&self, holding: &mut Holding, capturing: bool) -> Status {
        if !holding.pools.add(self.pool) && self.least_growth() == 0 {
            let reserved = pools::reserved(self.pool);
            let status = self.allocate(holding);
            if status != SUCCESS || pools::reserved(self.pool) == reserved {
                return crate::hooks::noting_refusal(status);
            }
            let after = holding.read();
            if keep_or_undo(holding, self, after, capturing) {
                return SUCCESS;
            }
        }
        admit(holding, self, capturing)
    }
}

impl<Allocate: Fn() -> Status, Undo: Fn()> Request for Pooled<Allocate, Undo> {
    fn least_growth(&self) -> u64 {
        self.block.least_bytes.saturating_sub(pools::idle(self.pool))
    }

    fn allocate(&self, holding: &mut Holding) -> Status {
        self.block.allocate(holding)
    }

    fn undo(&self, holding: &mut Holding) {
        self.block.undo(holding);
        cuda::cuStreamSynchronize(self.stream);
        holding.pools.trim();
    }

    fn await_frees(&self) {
        cuda::cuCtxSynchronize();
    }
}
