//! Works out what is enough for a server to get ready, from the trials of its whole search.

use crate::io::size::Mib;
use crate::judge::{Counted, Outcome, Probe, Standard};
use crate::scenario::Options;
use crate::search::Answer;
use crate::trial::Evidence;

/// The least memory in which the server was seen to get ready. `None` if it has taken no GPU memory
/// by then.
pub fn enough_to_start(options: &Options, counted: &Counted, answer: &Answer) -> Option<Mib> {
    let gpu = counted.controls[0].usages[0].gpu_index;
    let held = |run: &Evidence| Some(run.startup.as_ref()?.usage_on(gpu)?.peak);
    let uncapped: Option<Vec<_>> = counted.usual_controls().iter().map(held).collect();
    let uncapped = uncapped?.into_iter().max()?;
    if !options.method.abilities().caps_whole_process {
        return Some(uncapped);
    }

    let standard = Standard::for_startup(options, &counted.controls);
    let got_ready = |probe: &&Probe| {
        let startup = probe.trial.evidence.startup.as_ref();
        startup.is_some_and(|startup| standard.judge(startup).0 == Outcome::Pass)
    };
    // A server that takes a share of what it sees would take less again under what it held.
    let enough = |probe: &Probe| match held(&probe.trial.evidence)? {
        mib if answer.is_exact || mib == uncapped => Some(mib),
        _ => Some(probe.cap()),
    };
    let ready = || counted.passes().chain(counted.failures()).filter(got_ready);
    // One that wants room which it does not take fails to start under a cap above what it holds.
    let too_small = counted.failures().filter(|it| !got_ready(it)).map(Probe::cap).max();
    let is_enough = |&mib: &Mib| Some(mib) > too_small;
    let all = ready().filter_map(enough).chain(ready().map(Probe::cap)).chain([uncapped]);
    all.filter(is_enough).min()
}
