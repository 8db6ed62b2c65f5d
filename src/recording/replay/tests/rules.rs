//! An example of each rule of PyTorch's allocator, and of each thing that a recording can show.

use super::ProgramAction::{self, *};
use super::*;
use crate::recording::replay::sweep::sweep;
use crate::recording::replay::{Unusable, predict};
use crate::search::{Prediction, Span};

const EXPANDABLE: &str = "expandable_segments:True";

/// The MiB that the allocator holds after `actions`, with no cap.
fn held(settings: &str, actions: &[ProgramAction]) -> Mib {
    let ReplayScript { mut allocators, steps } = script(settings, actions);
    steps.into_iter().for_each(|step| take(&mut allocators[0], step.operation));
    allocators[0].reserved() / MIB
}

fn prediction(settings: &str, actions: &[ProgramAction]) -> Prediction {
    sweep(&script(settings, actions), Limited::WholeProcess, usize::MAX).unwrap()
}

fn minimum(settings: &str, actions: &[ProgramAction]) -> Mib {
    prediction(settings, actions).minimum
}

/// The minimum for `events`, less the 1 MiB that each recorded process holds from its start.
fn recorded_minimum(events: &[Event]) -> Result<Mib, Unusable> {
    predict(events, &[], 0, Limited::WholeProcess).map(|prediction| prediction.minimum - 1)
}

#[test]
fn a_request_is_rounded_to_512_bytes_or_to_a_division_of_its_power_of_two() {
    assert_eq!([0, 1, 512, 513].map(|bytes| rounded(bytes, 0)), [512, 512, 512, 1024]);
    let in_quarters = [1024, 1025, 1200, 1793].map(|kib| rounded(kib << 10, 4) >> 10);
    assert_eq!(in_quarters, [1024, 1280, 1280, 2048]);
}

#[test]
fn small_middling_and_large_tensors_get_segments_of_2_20_and_their_own_size() {
    assert_eq!(
        [Make(1), mib(1), Make(1025), mib(9), mib(11)].map(|it| held("", &[it])),
        [2, 2, 20, 20, 12]
    );
    assert_eq!(held("large_segment_size_mb:64", &[mib(3)]), 64);
    // Neither pool lends to the other.
    assert_eq!(held("", &[mib(100), Free(0), Make(1)]), 102);
}

#[test]
fn the_smallest_cached_block_that_fits_is_used() {
    let two_cached = [mib(100), mib(40), Free(0), Free(1)];
    assert_eq!(held("", &[&two_cached[..], &[mib(30), mib(100)]].concat()), 140);
}

#[test]
fn a_block_is_split_only_if_over_1_mib_is_left_and_is_joined_again() {
    assert_eq!(held("", &[mib(30), Free(0), mib(28), mib(2)]), 30);
    assert_eq!(held("", &[mib(30), Free(0), mib(29), Free(1), mib(30)]), 30);
    assert_eq!(
        held("", &[mib(60), Free(0), mib(20), mib(20), mib(20), Free(1), Free(3), mib(40)]),
        100
    );
    assert_eq!(
        held("", &[mib(60), Free(0), mib(20), mib(20), mib(20), Free(1), Free(2), mib(40)]),
        60
    );
}

#[test]
fn a_stream_has_a_cache_of_its_own_and_gives_it_back_for_another() {
    let actions = [mib(100), Free(0), Stream(1), mib(100)];
    assert_eq!((held("", &actions), minimum("", &actions)), (200, 100));
}

#[test]
fn only_a_segment_with_no_tensor_in_it_can_be_given_back() {
    assert_eq!(held("", &[mib(100), mib(40), Free(0), EmptyCache]), 40);
    let pinned = [mib(100), Free(0), mib(12), mib(200)];
    assert_eq!(
        (held("", &[&pinned[..], &[EmptyCache]].concat()), minimum("", &pinned)),
        (300, 300)
    );
}

#[test]
fn a_graph_keeps_its_pool_and_cannot_drop_the_cache_while_it_is_captured() {
    assert_eq!(minimum("", &[Capture(1), mib(100), Free(0), Capture(0), mib(50)]), 150);
    assert_eq!(minimum("", &[mib(100), Free(0), Capture(1), mib(50)]), 150);
    assert_eq!(minimum("", &[mib(100), Free(0), EmptyCache, Capture(1), mib(50)]), 100);
}

#[test]
fn an_oversize_block_is_not_split_and_is_given_back_first() {
    let (settings, pinned) = ("max_split_size_mb:64", [mib(100), Free(0), mib(12), mib(200)]);
    assert_eq!(minimum(settings, &pinned), 212);
    assert_eq!([82, 80].map(|size| held(settings, &[mib(100), Free(0), mib(size)])), [100, 180]);
    // Only the 100 go back, so the 30 are still there when a library loads.
    assert_eq!(
        minimum(settings, &[mib(100), mib(30), Free(0), Free(1), mib(70), Outside(60)]),
        160
    );
}

#[test]
fn an_expandable_segment_grows_by_pages_and_gives_back_those_around_a_tensor() {
    assert_eq!(held(EXPANDABLE, &[mib(30), Free(0), mib(50), Make(1)]), 62);
    assert_eq!(held(EXPANDABLE, &[mib(110), mib(2), mib(90), Free(0), Free(2), EmptyCache]), 20);
    assert_eq!(minimum(EXPANDABLE, &[mib(100), Free(0), mib(12), mib(200)]), 220);
}

#[test]
fn a_cache_that_starves_a_late_library_is_a_window() {
    let late = prediction("", &[mib(100), Free(0), mib(200), Free(1), Outside(60)]);
    assert_eq!((late.minimum, late.windows), (260, vec![Span { from: 300, to: 359 }]));
}

#[test]
fn a_frameworks_own_limit_leaves_out_what_is_outside_it() {
    let script = script("", &[Outside(500), mib(100), Free(0), mib(200), Outside(560)]);
    let limit = sweep(&script, Limited::Allocator, usize::MAX).unwrap();
    assert_eq!((limit.minimum, limit.windows), (200, vec![]));
}

#[test]
fn only_a_lasting_tensor_that_the_rest_would_fit_without_is_a_doubt() {
    assert_eq!(prediction("", &[mib(300), mib(200)]).doubt, Some(Span { from: 200, to: 299 }));
    assert_eq!(prediction("", &[mib(200), mib(300)]).doubt, None);
    assert_eq!(prediction("", &[mib(300), mib(200), Free(0), mib(20), mib(20)]).doubt, None);
}

#[test]
fn a_workspace_is_a_doubt_and_a_temporary_with_no_output_is_not() {
    let workspaces = [mib(20), mib(400), Free(1), mib(20), mib(420), Free(3)];
    assert_eq!(prediction("", &workspaces).doubt, Some(Span { from: 40, to: 419 }));
    assert_eq!(prediction("", &[mib(400), Free(0), mib(420), Free(1)]).doubt, None);
}

#[test]
fn a_sweep_that_runs_out_of_steps_says_how_far_it_got() {
    let script = script("", &[mib(100), Free(0), mib(200), Free(1), Outside(60)]);
    let within = |steps| sweep(&script, Limited::WholeProcess, steps).map(|it| it.known_to);
    assert_eq!([1, 6, 17].map(within), [None, Some(299), Some(Mib::MAX)]);
}

#[test]
fn processes_add_up_while_they_live() {
    let events = |pid, size| record(&script("", &[mib(size)]), pid);
    let exit = vec![Event { pid: 1, gpu: 0, what: What::Holds { bytes: 0 } }];
    assert_eq!(recorded_minimum(&[events(1, 100), events(2, 40)].concat()), Ok(141));
    assert_eq!(recorded_minimum(&[events(1, 100), exit, events(2, 40)].concat()), Ok(100));
}

#[test]
fn each_gpu_has_its_own_events() {
    let on = |gpu, size| {
        record(&script("", &[mib(size)]), 1).into_iter().map(move |it| Event { gpu, ..it })
    };
    let events = Vec::from_iter(on(0, 100).chain(on(1, 40)));
    let minimum = |gpu| predict(&events, &[], gpu, Limited::WholeProcess).map(|it| it.minimum);
    assert_eq!([0, 1, 2].map(minimum), [Ok(101), Ok(41), Err(Unusable::NoTensors)]);
}

#[test]
fn graphs_that_share_a_pool_are_told_by_their_addresses() {
    for second in [[mib(50), mib(200)], [mib(200), mib(50)]] {
        let actions = [&[Capture(1), mib(100), Free(0)], &second[..]].concat();
        let mut events = record(&script("", &actions), 1);
        let made = events.iter_mut().filter_map(|event| match &mut event.what {
            What::Made { capture, .. } => Some(capture),
            _ => None,
        });
        made.skip(1).for_each(|capture| *capture = 2);
        assert_eq!(recorded_minimum(&events), Ok(300));
    }
}

#[test]
fn an_allocator_that_the_model_does_not_match_gets_no_prediction() {
    let events = record(&script("max_split_size_mb:64", &[mib(100), Free(0), mib(12)]), 1);
    assert_eq!(recorded_minimum(&events), Err(Unusable::NotReproduced));
    let told = predict(&events, &["max_split_size_mb:64".into()], 0, Limited::WholeProcess);
    assert_eq!(told.unwrap().minimum, 101);
}
