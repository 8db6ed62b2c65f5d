//! What must hold for any program and any settings, on random ones from a fixed seed.

use super::ProgramAction::{self, *};
use super::*;
use crate::recording::replay::play::play;
use crate::recording::replay::sweep::sweep;
use crate::recording::replay::{predict, pytorch};
use itertools::Itertools;
use proptest::prelude::*;

fn settings() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["", "max_split_size_mb:24", "expandable_segments:True"][..])
}

fn any_actions() -> impl Strategy<Value = Vec<ProgramAction>> {
    let kib = prop_oneof![1..1025u64, 1025..12_000u64, 12_000..60_000u64];
    let action = prop_oneof![
        8 => kib.prop_map(Make),
        8 => (0..16u32).prop_map(Free),
        1 => (0..3u16).prop_map(Stream),
        1 => prop_oneof![Just(0), 0..3u16].prop_map(Capture),
        1 => Just(EmptyCache),
        1 => (0..60u64).prop_map(Outside),
    ];
    prop::collection::vec(action, 0..40).prop_map(|rest| [vec![mib(2)], rest].concat())
}

proptest! {
    #![proptest_config(crate::io::seeded::seeded())]

    #[test]
    fn blocks_hold_their_tensors_never_overlap_and_add_up_to_what_is_reserved(
        settings in settings(), actions in any_actions(),
    ) {
        let ReplayScript { mut allocators, steps } = script(settings, &actions);
        let allocator = &mut allocators[0];
        for ProcessStep { operation: step, .. } in steps {
            take(allocator, step);
            if let Operation::Make(tensor) = step {
                let block = allocator.block_of(tensor.slot).unwrap();
                prop_assert!(block.size >= tensor.size && block.pool.0 == tensor.pool);
            }
            let blocks = allocator.mapped_blocks().map(|it| (it.address, it.size)).sorted().collect_vec();
            prop_assert!(blocks.is_sorted_by(|low, high| low.0 + low.1 <= high.0));
            prop_assert_eq!(blocks.iter().map(|it| it.1).sum::<u64>(), allocator.reserved());
        }
        (0..64).for_each(|slot| allocator.free(slot));
        (0..64).for_each(|pool| allocator.retire_pool(pool));
        allocator.empty_cache();
        prop_assert_eq!(allocator.reserved(), 0);
    }

    #[test]
    fn a_sweep_says_what_a_play_under_each_cap_does(
        settings in settings(), actions in any_actions(),
        limited in prop_oneof![Just(Limited::WholeProcess), Just(Limited::Allocator)],
    ) {
        let script = script(settings, &actions);
        let swept = sweep(&script, limited, usize::MAX).unwrap();
        for cap in 1..swept.safe() + 100 {
            let fails = cap < swept.minimum || swept.windows.iter().any(|it| it.contains(cap));
            prop_assert_eq!(play(&script, limited, cap).failed_at.is_some(), fails, "at {}", cap);
        }
    }

    #[test]
    fn a_recording_of_the_model_is_reproduced_and_passes_from_its_peak(
        settings in settings(), actions in any_actions(),
    ) {
        let events = record(&script(settings, &actions), 1);
        let levels = events.iter().map(|event| match event.what {
            What::Holds { bytes } => bytes / MIB,
            _ => 0,
        });
        let predicted = predict(&events, &[settings.into()], 0, Limited::WholeProcess).unwrap();
        prop_assert!(predicted.safe() <= levels.max().unwrap());
    }

    #[test]
    fn a_script_with_only_the_segments_of_its_small_pools_holds_as_much(actions in any_actions()) {
        let whole = script("", &actions);
        let reduced = pytorch::script(&record(&whole, 1), &[], 0).unwrap().0;
        let (mut allocator, mut peak) = (whole.allocators[0].clone(), 0);
        for &ProcessStep { operation: step, .. } in &whole.steps {
            take(&mut allocator, step);
            peak = peak.max(allocator.reserved() / MIB);
        }
        prop_assert_eq!(play(&reduced, Limited::Allocator, Mib::MAX).span.from, peak);
    }

    #[test]
    fn a_recording_with_any_word_changed_causes_no_panic(
        settings in settings(), actions in any_actions(), event: prop::sample::Index,
        word in 0..4usize, value in prop_oneof![any::<u64>(), 0..5u64, Just(u64::MAX)],
    ) {
        let mut events = record(&script(settings, &actions), 1);
        let event = event.get_mut(&mut events);
        let mut words = event.to_words();
        prop_assert_eq!(Event::from_words(words), Some(*event));
        words[word] = value;
        *event = Event::from_words(words).unwrap_or(*event);
        let predicted = predict(&events, &[settings.into()], 0, Limited::WholeProcess);
        prop_assert!(predicted.is_err() || predicted.is_ok_and(|it| it.minimum <= it.safe()));
    }
}
