//! Tests of the replay. `rules.rs` has an example of each rule of PyTorch's allocator, and
//! `properties.rs` what must hold for random programs. Real recordings are in `tests/cli/replay.rs`.

mod properties;
mod rules;

use super::pytorch::{Caching, PoolId, Settings, rounded};
use super::run::{Limited, Room};
use super::script::{Allocator, Script, Step, Tensor};
use crate::io::size::Mib;
use crate::ledger::{Event, MIB, What};

/// One thing that a test's program does. A tensor is named by its position among those made.
#[derive(Clone, Copy, Debug)]
enum Action {
    /// A tensor of so many KiB.
    Make(u64),
    Free(u32),
    /// Goes on on this stream.
    Stream(u16),
    /// Goes on within the capture of this number, or outside any for zero.
    Capture(u16),
    EmptyCache,
    /// What the process holds outside the allocator becomes so many MiB.
    Outside(Mib),
}

/// A tensor of so many MiB.
fn mib(size: Mib) -> Action {
    Action::Make(size << 10)
}

/// Every step of `actions`, with none left out, for an allocator with the `settings` in this text.
fn script(settings: &str, actions: &[Action]) -> Script<Caching> {
    let (mut steps, mut slot, mut stream, mut capture) = (Vec::new(), 0, 0, 0);
    for &action in actions {
        match action {
            Action::Make(kib) => {
                let (size, owner) = (rounded(kib << 10, 0), u32::from(4 * capture + stream));
                let pool = PoolId::new(owner, capture > 0, size <= MIB).0;
                steps.push(Step::Make(Tensor { slot, pool, size, segment_address: 0 }));
                slot += 1;
            }
            Action::Free(tensor) if tensor < slot && !steps.contains(&Step::Free(tensor)) => {
                steps.push(Step::Free(tensor));
            }
            Action::Free(_) => {}
            Action::Stream(number) => stream = number,
            Action::Capture(number) => capture = number,
            Action::EmptyCache => steps.push(Step::EmptyCache),
            Action::Outside(size) => steps.push(Step::Outside(size * MIB)),
        }
    }
    let allocators = vec![Caching::new(Settings::parse(settings))];
    Script { allocators, steps: steps.into_iter().map(|step| (0, step)).collect() }
}

/// Takes `step` with no cap.
fn take(allocator: &mut Caching, step: Step) {
    match step {
        Step::Make(mut tensor) => {
            // Far enough apart for any segment.
            tensor.segment_address = (u64::from(tensor.slot) + 1) << 45;
            assert!(allocator.make(tensor, &mut Room::new(Limited::WholeProcess, Mib::MAX)));
        }
        Step::Free(slot) => allocator.free(slot),
        Step::EmptyCache => allocator.empty_cache(),
        Step::RetirePool(pool) => allocator.retire_pool(pool),
        Step::Outside(_) | Step::Exit => {}
    }
}

/// The events that process `pid` would record if its allocator were the model.
fn record(Script { allocators, steps }: &Script<Caching>, pid: u32) -> Vec<Event> {
    let (mut allocator, mut outside, mut all) = (allocators[0].clone(), 0, Vec::new());
    for &(_, step) in steps {
        let before = allocator.clone();
        take(&mut allocator, step);
        let reserved_mib = (allocator.reserved() / MIB) as u32;
        if let Step::Outside(bytes) = step {
            outside = bytes;
        }
        let is_gone = |&address: &u64| allocator.block_at(address).is_none();
        let pages = before
            .mapped_blocks()
            .flat_map(|it| (0..it.size).step_by(MIB as usize).map(|offset| it.address + offset));
        all.extend(
            pages
                .filter(|_| step == Step::EmptyCache)
                .filter(is_gone)
                .map(|address| What::Released { address }),
        );
        all.push(What::Holds { bytes: MIB + outside + allocator.reserved() });
        all.extend(match step {
            Step::Make(Tensor { slot, pool, size, .. }) => Some(What::Made {
                address: allocator.block_of(slot).unwrap().address,
                bytes: size,
                divisions: 0,
                stream: PoolId(pool).owner() as u16 % 4,
                capture: PoolId(pool).owner() as u16 / 4,
                reserved_mib,
                stack: 0,
            }),
            Step::Free(slot) => {
                Some(What::Freed { address: before.block_of(slot).unwrap().address, reserved_mib })
            }
            _ => None,
        });
    }
    all.into_iter().map(|what| Event { pid, gpu: 0, what }).collect()
}
