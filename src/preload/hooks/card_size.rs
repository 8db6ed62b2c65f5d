//! Reports the cap as the card's size, through CUDA.

use super::Argument;
use crate::cuda::{self, Device};
use crate::device_state::Cause;
use crate::ledger::Account;
use crate::symbol::{SUCCESS, Status};
use crate::{process, trial};

hooks! { CUDA;
    cuDeviceTotalMem_v2: (total: Argument<u64>, device: Device)
        => |real| { let status = real(); shrink_total(status, total, || Some(device)); status };
    cuMemGetInfo_v2: (free: Argument<u64>, total: Argument<u64>)
        => |real| shrink_free(real(), free, total);
}

/// The account's cap, if that is less than the card, or host memory makes up for the rest.
pub fn binding_cap(account: &Account, real_total: u64) -> Option<u64> {
    Some(account.limit.cap.get())
        .filter(|&cap| cap != 0 && (cap < real_total || account.host.is_on()))
}

/// Replaces the `total` that the driver wrote with any binding cap, and then returns that.
fn shrink_total(
    status: Status,
    total: Argument<u64>,
    device: impl Fn() -> Option<Device>,
) -> Option<u64> {
    let trial = trial::current().filter(|_| status == SUCCESS)?;
    let account = trial.ledger().account_of(cuda::uuid(device()?)?)?;
    let cap = binding_cap(account, total.get().unwrap_or(u64::MAX))?;
    total.set(cap);
    trial.work().was_told_the_cap.set(1);
    Some(cap)
}

/// Rewrites `cuMemGetInfo`'s figures: the total is the cap, and what the workload leaves is free.
/// What neighbours hold is left out, or the program would size itself to them and not to its cap.
/// If it then asks for more than the card has left, the driver refuses, and the trial is void.
fn shrink_free(status: Status, free: Argument<u64>, total: Argument<u64>) -> Status {
    if let Some(trial) = trial::current() {
        trial.ledger().count_size_read(trial.copy);
    }
    if let Some(cap) = shrink_total(status, total, cuda::current_device) {
        let held = process::with(|process| {
            Some(process.state_on(cuda::current_device()?)?.observe(Cause::Other).total)
        });
        free.set(cap.saturating_sub(held.unwrap_or(0)));
    }
    status
}
