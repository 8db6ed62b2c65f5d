//! Tests of the replay. `rules.rs` has an example of each rule of PyTorch's allocator, and
//! `properties.rs` what must hold for random programs. Real recordings are in
//! `tests/cli/replay.rs`.

mod properties;
mod rules;

use super::pytorch::{AllocatorSettings, CachingAllocator, PoolId, rounded};
use super::room::{Limited, Room};
use super::script::{Allocator, Operation, ProcessStep, ReplayScript, Tensor};
use crate::io::size::Mib;
use crate::ledger::{Event, MIB, What};

/// One thing that a test's program does. A tensor is named by its position among those made.
#[derive(Clone, Copy, Debug)]
enum ProgramAction {
    /// A tensor of so many KiB.
    Make(u64),
    Free(u32),
    /// Makes the later tensors on this stream.
    Stream(u16),
    /// Goes on within the capture of this number, or outside any for zero.
    Capture(u16),
    EmptyCache,
    /// What the process holds outside the allocator becomes so many MiB.
    Outside(Mib),
}

/// A tensor of so many MiB.
fn mib(size: Mib) -> ProgramAction {
    ProgramAction::Make(size << 10)
}

/// Every step of `actions`, with none left out, for an allocator with the `settings` in this text.
fn script(settings: &str, actions: &[ProgramAction]) -> ReplayScript<CachingAllocator> {
    let (mut steps, mut slot, mut stream, mut capture) = (Vec::new(), 0, 0, 0);
    for &action in actions {
        match action {
            ProgramAction::Make(kib) => {
                let (size, owner) = (rounded(kib << 10, 0), u32::from(4 * capture + stream));
                let pool = PoolId::new(owner, capture > 0, size <= MIB).0;
                steps.push(Operation::Make(Tensor {
                    slot,
                    pool,
                    size,
                    segment_address: 0,
                    is_optional: false,
                }));
                slot += 1;
            }
            ProgramAction::Free(tensor)
                if tensor < slot && !steps.contains(&Operation::Free(tensor)) =>
            {
                steps.push(Operation::Free(tensor));
            }
            ProgramAction::Free(_) => {}
            ProgramAction::Stream(number) => stream = number,
            ProgramAction::Capture(number) => capture = number,
            ProgramAction::EmptyCache => steps.push(Operation::EmptyCache),
            ProgramAction::Outside(size) => steps.push(Operation::Outside(size * MIB)),
        }
    }
    let allocators = vec![CachingAllocator::new(AllocatorSettings::parse(settings))];
    let steps = steps.into_iter().map(|operation| ProcessStep { process: 0, operation });
    ReplayScript { allocators, steps: steps.collect() }
}

/// Takes `step` with no cap.
fn take(allocator: &mut CachingAllocator, step: Operation) {
    match step {
        Operation::Make(mut tensor) => {
            // Far enough apart for any segment.
            tensor.segment_address = (u64::from(tensor.slot) + 1) << 45;
            assert!(allocator.make(tensor, &mut Room::new(Limited::WholeProcess, Mib::MAX)));
        }
        Operation::Free(slot) => allocator.free(slot),
        Operation::EmptyCache => allocator.empty_cache(),
        Operation::SplitAll => allocator.split_all(),
        Operation::RetirePool(pool) => allocator.retire_pool(pool),
        Operation::Outside(_) | Operation::Exit => {}
    }
}

/// The events that process `pid` would record if its allocator were the model.
fn record(
    ReplayScript { allocators, steps }: &ReplayScript<CachingAllocator>,
    pid: u32,
) -> Vec<Event> {
    let (mut allocator, mut outside, mut all) = (allocators[0].clone(), 0, Vec::new());
    for &ProcessStep { operation: step, .. } in steps {
        let before = allocator.clone();
        take(&mut allocator, step);
        let reserved_mib = (allocator.reserved() / MIB) as u32;
        if let Operation::Outside(bytes) = step {
            outside = bytes;
        }
        let is_gone = |&address: &u64| allocator.block_at(address).is_none();
        let pages = before
            .mapped_blocks()
            .flat_map(|it| (0..it.size).step_by(MIB as usize).map(|offset| it.address + offset));
        all.extend(
            pages
                .filter(|_| step == Operation::EmptyCache)
                .filter(is_gone)
                .map(|address| What::Released { address }),
        );
        all.push(What::Holds { bytes: MIB + outside + allocator.reserved() });
        all.extend(match step {
            Operation::Make(Tensor { slot, pool, size, .. }) => Some(What::Made {
                address: allocator.block_of(slot).unwrap().address,
                bytes: size,
                divisions: 0,
                stream: PoolId(pool).owner() as u16 % 4,
                capture: PoolId(pool).owner() as u16 / 4,
                reserved_mib,
                stack: 0,
            }),
            Operation::Free(slot) => {
                Some(What::Freed { address: before.block_of(slot).unwrap().address, reserved_mib })
            }
            _ => None,
        });
    }
    all.into_iter().map(|what| Event { pid, gpu: 0, what }).collect()
}
