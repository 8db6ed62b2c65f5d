//! Splits a helper function that holds most of a program's memory by the lines that called it.

use crate::ledger::StackId;
use crate::recording::{Frame, Language, Site, Stacks, is_own_code};
use itertools::Itertools;
use std::collections::HashMap;

/// The caller to name for each stack that goes through such a helper. `shares` are the stacks of the
/// program's own memory, each with its site and its bytes. `folder` is where the command started.
pub fn of_the_helper(
    shares: &[(StackId, &Site, u64)],
    stacks: &Stacks,
    folder: &str,
) -> HashMap<StackId, String> {
    let bytes_of = |shares: &[&(_, _, u64)]| shares.iter().map(|share| share.2).sum::<u64>();
    let all = bytes_of(&shares.iter().collect_vec());
    let in_users_code =
        shares.iter().filter(|(_, it, _)| it.line.is_some() && is_own_code(&it.file, folder));
    let by_function = in_users_code.into_group_map_by(|(_, site, _)| (&site.file, &site.function));
    let helper = by_function.into_values().find(|shares| 2 * bytes_of(shares) > all);

    let mut callers = HashMap::new();
    let by_line = helper.into_iter().flatten().into_group_map_by(|(_, site, _)| site.line);
    for shares in by_line.into_values() {
        let chains = Vec::from_iter(shares.iter().map(|it| users_callers(stacks, it.0, folder)));
        let depths = 0..chains.iter().map(Vec::len).max().unwrap_or(0);
        // The nearest caller may be one more helper, and the same for all.
        let differs = |&depth: &usize| !chains.iter().map(|it| it.get(depth)).all_equal();
        if let Some(depth) = depths.into_iter().find(differs) {
            let named = shares.iter().zip(&chains);
            callers.extend(named.filter_map(|(it, chain)| Some((it.0, chain.get(depth)?.clone()))));
        }
    }
    callers
}

/// The lines of the user's own code in `stack`, in words, outwards from the second.
pub fn users_callers(stacks: &Stacks, stack: StackId, folder: &str) -> Vec<String> {
    let is_the_users = |it: &Frame| it.language == Language::Python && is_own_code(it.file, folder);
    let callers = stacks.frames(stack).into_iter().filter(is_the_users).skip(1);
    callers.map(|frame| Site::of_frames(&[frame], folder).words()).collect()
}
