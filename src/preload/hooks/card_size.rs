//! Reports the cap as the card's size, through CUDA.

use super::Argument;
use crate::cuda::{self, Device};
use crate::holding::Cause;
use crate::symbol::{SUCCESS, Status};
use crate::{process, trial};

hooks! { CUDA;
    cuDeviceTotalMem_v2: (total: Argument<u64>, device: Device)
        => |real| shrink_total(real(), total);
    cuMemGetInfo_v2: (free: Argument<u64>, total: Argument<u64>)
        => |real| shrink_free(shrink_total(real(), total), free);
}

/// The cap, if there is one and the call to rewrite succeeded.
pub fn cap_after(status: Status) -> Option<u64> {
    let cap = trial::current()?.ledger().cap.get();
    (status == SUCCESS && cap != 0).then_some(cap)
}

fn shrink_total(status: Status, total: Argument<u64>) -> Status {
    if let Some((cap, real)) = cap_after(status).zip(total.get()) {
        total.set(real.min(cap));
    }
    status
}

pub fn count_size_read() {
    if let Some(trial) = trial::current() {
        trial.ledger().count_size_read();
    }
}

fn shrink_free(status: Status, free: Argument<u64>) -> Status {
    count_size_read();
    let held = || {
        process::with(|process| Some(process.holding(cuda::current_device()?)?.observe(Cause::Other).total))
    };
    if let Some((cap, real)) = cap_after(status).zip(free.get()) {
        free.set(real.min(cap.saturating_sub(held().unwrap_or(0))));
    }
    status
}
