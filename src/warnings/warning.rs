//! Every warning, with its words: what it means, what was seen, and what to try.

use super::pinning;
use crate::io::size::Mib;
use crate::io::words::{counted, or_empty, some_of};
use crate::judge::{Flaw, Reference};
use crate::recording::Loss;
use crate::search::{Needs, Span, Variation};
use crate::trial::{Evidence, Part};
use itertools::Itertools;
use serde::{Serialize, Serializer};
use std::fmt::{self, Display};
use strum::{EnumDiscriminants, EnumMessage};

/// The most failing windows that a warning spells out.
const WINDOWS_IN_WORDS: usize = 5;

/// A doubt about an answer, with the facts behind it.
///
/// A variant's name in snake case is its stored code, so a released name never changes. Its doc
/// comment is printed as its meaning, and its `message` in a table's cell, also for stored results.
/// [`Warning::details`] has the rest.
#[derive(Clone, Debug, PartialEq, EnumDiscriminants)]
#[strum_discriminants(
    name(WarningCode),
    derive(strum::Display, strum::EnumString, strum::EnumIter, EnumMessage),
    strum(serialize_all = "snake_case")
)]
pub enum Warning {
    /// only the start of the job was measured, and a later phase may need more
    #[strum_discriminants(strum(message = "only its start measured"))]
    OnlyAPart(Part),
    /// the search was stopped, so this is only an upper bound, and the minimum may be far lower
    #[strum_discriminants(strum(message = "only an upper bound"))]
    UpperBound,
    /// the workload sizes its requests to the memory that it sees
    #[strum_discriminants(strum(message = "sizes itself by the card"))]
    Adapted { frameworks: u64 },
    /// under the lowest cap that passed, the workload may have done only a part of its job
    #[strum_discriminants(strum(message = "may have done only a part"))]
    OtherTraffic(Flaw),
    /// the workload's work follows the cap up to near this card's size, so on a larger card it may
    /// do more
    #[strum_discriminants(strum(message = "may do more on a larger card"))]
    FollowsTheCap { curve: String },
    /// the workload does less where less is free, and another process held a part of the card
    /// during its controls
    #[strum_discriminants(strum(message = "measured on a busy card"))]
    SqueezedControl,
    /// a first run needs more than later ones
    #[strum_discriminants(strum(message = "a first run needs more"))]
    FirstRun { first: Mib, later: Mib },
    /// under the cap to ask for, the workload is slower than with no cap
    #[strum_discriminants(strum(message = "slower under the cap"))]
    Slower { factor: f64 },
    /// under the lowest cap that passed, the workload did less on the GPU, and may have skipped work
    #[strum_discriminants(strum(message = "did less on the GPU"))]
    LessWork { launched: u64, control: u64 },
    /// memory kept rising while the same work was repeated, so a longer run needs more
    #[strum_discriminants(strum(message = "memory keeps rising"))]
    Rising,
    /// minvram went by the whole card's usage, which another process can move
    #[strum_discriminants(strum(message = "by the whole card's usage"))]
    WholeCard,
    /// the controls met a limit such as --max, or read it as the card's size, so with no cap the
    /// peak may be higher
    #[strum_discriminants(strum(message = "the peak may be higher"))]
    PeakCapped,
    /// the peaks are far apart from run to run, so some runs may need more
    #[strum_discriminants(strum(message = "the peak varies"))]
    PeakVaries { low: Mib, high: Mib },
    /// the workload also fails above its minimum, and the cap to ask for is above those failures
    #[strum_discriminants(strum(message = "also fails above its minimum"))]
    FailingWindow { windows: Vec<Span>, safe: Mib, are_exact: bool, overrun: Option<(Mib, String)> },
    /// the need varies from run to run, so the answer rests on samples
    #[strum_discriminants(strum(message = "the need varies"))]
    Unsteady(Disagreeing),
    /// the cap to ask for was not run
    #[strum_discriminants(strum(message = "cap to ask for not run"))]
    RecommendedUntried { highest_cap: Mib },
    /// the workload failed, and then passed under the same cap
    #[strum_discriminants(strum(message = "failed once by chance"))]
    Flaky { trials: usize, at_value: Option<String> },
    /// a trial failed beside other copies of the workload, and passed alone
    #[strum_discriminants(strum(message = "copies disturb each other"))]
    Collided { at_value: Option<String> },
    /// some caps count as too small because they timed out
    #[strum_discriminants(strum(message = "some trials timed out"))]
    Timeouts,
    /// the command left a process running, which was stopped
    #[strum_discriminants(strum(message = "left a process running"))]
    LeftRunning,
    /// minvram's library could not enter the workload, so the peak is only sampled
    #[strum_discriminants(strum(message = "peak only sampled"))]
    Unobserved,
    /// with the rest of the card really held, the answer was different
    #[strum_discriminants(strum(message = "differs under ballast"))]
    BallastDisagrees(BallastFinding),
    /// the workload was run only once, so it has a peak and no minimum
    #[strum_discriminants(strum(message = "run only once"))]
    NotSearched,
    /// under the limit of a check the workload exited 0, but that was no pass
    #[strum_discriminants(strum(message = "no pass under the limit"))]
    DegradedAtLimit { cap: Mib, flaw: Flaw },
    /// the workload launched no kernel, even with no cap
    #[strum_discriminants(strum(message = "launched no kernel"))]
    NoKernels,
    /// the workload did not get all the memory that it asked for, so it may have done only a part of
    /// its job
    #[strum_discriminants(strum(message = "went without memory"))]
    DidWithout { loss: Loss, cap: Mib },
    /// input is waiting on stdin, and trials do not get it
    #[strum_discriminants(strum(message = "piped input not read"))]
    UnreadInput,
    /// even with no cap, the largest value may not have had plenty of memory, so it may have done
    /// only a part of its job
    #[strum_discriminants(strum(message = "too little room to compare"))]
    NoControl,
    /// the workload passed a check only at the second try
    #[strum_discriminants(strum(message = "passed at the second try"))]
    SecondTry { cap: Option<Mib>, peak: Mib, was_short: bool, ending: String },
    /// it took a search to show that the workload is within its limit
    #[strum_discriminants(strum(message = "needed a search"))]
    NeededASearch,
    /// the baseline did not apply, so only its budget was checked
    #[strum_discriminants(strum(message = "not in the baseline"))]
    NotInBaseline { why: String },
    /// a smaller value was seen to fail, so not every value under the largest fits
    #[strum_discriminants(strum(message = "a smaller value failed"))]
    SmallerFailed { parameter: String, values: Vec<u64> },
    /// --verify did not run: ballast cannot leave that much of this card free
    #[strum_discriminants(strum(message = "not verified"))]
    NotVerified,
    /// this is estimated with no GPU, and was not measured
    #[strum_discriminants(strum(message = "estimated"))]
    Estimated { command: String },
    /// a size depends on values that the estimate did not compute, so the workload needs at least this
    #[strum_discriminants(strum(message = "sizes depend on its values"))]
    DependsOnValues { place: String },
    /// the estimate stopped a long loop once its memory repeated, so the workload needs at least this
    #[strum_discriminants(strum(message = "a long loop was stopped"))]
    LoopStopped { place: String },
    /// the estimate stopped a long loop whose memory was still rising, so the workload needs at least
    /// this
    #[strum_discriminants(strum(message = "a loop was still growing"))]
    LoopRising { place: String },
    /// the workload uses torch.compile, and the estimate is of the eager program
    #[strum_discriminants(strum(message = "torch.compile left out"))]
    NotCompiled,
    /// the workload asks how much memory is free, so on another card it may need more or less
    #[strum_discriminants(strum(message = "reads the card's size"))]
    SizedForTheCard { place: String, card: String },
    /// the model is quantised, so its estimate is less sure
    #[strum_discriminants(strum(message = "quantised, so less sure"))]
    Quantised,
    // No command raises this one. It gives a meaning to the code in stored results.
    /// the program or another beside it asked how much memory is free, and may have done less to
    /// fit. Compare its share with what minvram find gives for it alone
    #[strum_discriminants(strum(message = "may have done less to fit"))]
    MayHaveAdapted,
}

/// What the runs of an unsteady workload disagreed about.
#[derive(Clone, Debug, PartialEq)]
pub enum Disagreeing {
    /// The runs of a search gave these samples, and so many `passes` at the cap to ask for.
    Runs { variation: Variation, passes: u32 },
    /// The runs of this `value` of `fit`, such as "batch=8", gave so many `passes`, and showed these needs.
    Value { value: String, passes: usize, needs: Option<Needs> },
}

/// What ballast found under `--verify`.
#[derive(Clone, Debug, PartialEq)]
pub enum BallastFinding {
    Minimum(Mib),
    /// The workload failed with this much free: the most that could be left, or the cap to ask for.
    FailsAt(Mib),
    /// A workload whose need varies passed under this cap to ask for.
    PassesAt(Mib),
    /// This value of `fit`, such as "batch=8", had the opposite outcome under ballast.
    Value {
        value: String,
        has_passed: bool,
    },
}

impl WarningCode {
    /// What the warning means, in a phrase about the case.
    pub fn meaning(self) -> String {
        self.get_documentation().unwrap_or_default().split_whitespace().join(" ")
    }
}

impl Warning {
    pub fn code(&self) -> WarningCode {
        self.into()
    }

    /// Its text as an answer shows it.
    pub fn paragraph(&self) -> String {
        format!("Warning: {self}")
    }

    /// The warnings that a single passing run can raise, with no other run to compare it with.
    pub fn of_one_run(run: &Evidence) -> impl Iterator<Item = Self> {
        let all = [
            run.usages.iter().any(|usage| usage.is_by_card).then_some(Self::WholeCard),
            run.left_running.then_some(Self::LeftRunning),
            run.is_partial.then_some(Self::Unobserved),
        ];
        all.into_iter().flatten()
    }

    /// The warning for a `pass` that would have failed without `--allow-partial`.
    pub fn of_partial_job(pass: &Evidence, reference: &Reference) -> Option<Self> {
        reference.partial_job_of(pass).map(Self::OtherTraffic)
    }

    /// The warning for a `pass` that launched far fewer kernels than its controls. It is only a
    /// warning, since the workload may just have tuned itself less.
    pub fn of_launches(pass: &Evidence, reference: &Reference) -> Option<Self> {
        let (launched, control) = (pass.counts.launches, reference.counts.launches);
        (pass.counts.launched_far_fewer_than(control) && reference.asked_for_more_than(pass))
            .then_some(Self::LessWork { launched, control })
    }

    /// The warning for a check whose `first` run, under `cap` or with none, did not pass.
    pub fn of_second_try(first: &Evidence, cap: Option<Mib>) -> Self {
        let (peak, was_short) = (first.fullest().peak, first.counts.was_short());
        Self::SecondTry { cap, peak, was_short, ending: first.how_it_ended() }
    }

    /// The sentences that follow the meaning: what was seen, its likely cause, and what to try.
    fn details(&self) -> String {
        match self {
            Self::OnlyAPart(part) => format!(
                "When it was stopped, {part}.{}",
                or_empty(part.levelled_at().is_none().then_some(" A longer --for shows more."))
            ),
            Self::UpperBound => "The cap to ask for was not run. --resume finishes the search.".into(),
            Self::Adapted { frameworks } => format!(
                "At the minimum it has just enough for this job, and may have no room for a larger \
                 one.{}",
                pinning::advice(*frameworks)
            ),
            Self::OtherTraffic(flaw) => format!(
                "It {flaw}. Without --allow-partial, that is no pass: it may have skipped work, or \
                 left it to the CPU."
            ),
            Self::FollowsTheCap { curve } => curve.clone(),
            Self::SqueezedControl => "If the controls also did only a part of the job, the answer \
                 is too low. Measure on a quiet card."
                .into(),
            Self::FirstRun { first, later } => format!(
                "The first needs {first} MiB, later ones {later}. It may compile or tune \
                 something, and keep that on disk, so the cap to ask for covers a first run. That \
                 figure is its peak; --cold or --prepare makes every trial a first run, and finds \
                 its minimum."
            ),
            Self::Slower { factor } => format!(
                "It takes {factor:.1} times as long, its start included. To hold its own figure of \
                 speed to a bound, use --measure and --require."
            ),
            Self::LessWork { launched, control } => format!(
                "It asked for less memory, and launched {launched} kernels to the control's \
                 {control}. It may only have tuned itself less. If it can skip work that copies \
                 nothing, guard against that with --expect."
            ),
            Self::Rising => "Look for a leak, or give it its longest real job.".into(),
            Self::WholeCard => "NVML has no figure for each process here (WSL, MPS, or a container \
                 on an older driver), so trials run one at a time. If anything else took or freed \
                 memory meanwhile, the answer may be too high or too low."
                .into(),
            Self::PeakVaries { low, high } => {
                format!("The controls peaked anywhere from {low} to {high} MiB.")
            }
            Self::FailingWindow { windows, safe, are_exact, overrun } => format!(
                "It fails {}{}. The margin is counted from {safe} MiB.{}",
                if *are_exact { "" } else { "at least " },
                highest_windows(windows),
                or_empty(overrun.as_ref().map(|(cap, overrun)| format!(
                    " Its log under {cap} MiB shows no error, but it {overrun}. A card of that size \
                     would have refused that."
                )))
            ),
            Self::Unsteady(disagreeing) => disagreeing.words(),
            Self::RecommendedUntried { highest_cap } => format!(
                "It is above the {highest_cap} MiB that could be tried. With that much, the \
                 workload may do otherwise."
            ),
            Self::Flaky { trials, at_value } => format!(
                "{}{} did not count; trials.csv names each trial's log.",
                counted(*trials as u64, "failed trial"),
                or_empty(at_value.as_ref().map(|value| format!(" of {value}")))
            ),
            Self::Collided { at_value } => format!(
                "{} If copies share a file or a port, give each its {{dir}} or {{port}}, or use \
                 --jobs 1.",
                match at_value {
                    Some(value) => format!("This happened with {value}."),
                    None => "Only the passes that ran alone were counted.".into(),
                }
            ),
            Self::Timeouts => "If they were only slow, raise --timeout.".into(),
            Self::LeftRunning => {
                "If that had GPU work to do, the figure is too low: make the command wait for it."
                    .into()
            }
            Self::Unobserved => "A fall back to the CPU may pass unnoticed.".into(),
            Self::BallastDisagrees(finding) => finding.words(),
            Self::DegradedAtLimit { cap, flaw } => format!("Under {cap} MiB it {flaw}."),
            Self::NoKernels => "If that is meant, a baseline records it.".into(),
            Self::DidWithout { loss, cap } => {
                format!("It went without {loss}. To find out, use minvram check --budget {cap}MiB")
            }
            Self::UnreadInput => {
                "If the workload should read it, save it to a file, and use -- sh -c 'COMMAND < FILE'."
                    .into()
            }
            Self::NoControl => {
                "Use a larger card, or --expect with a line that shows the whole job.".into()
            }
            Self::SecondTry { cap: Some(cap), was_short, ending, .. } => format!(
                "A first trial under {cap} MiB did not pass: it {}, and {ending}.",
                if *was_short { "was short of memory" } else { "was refused nothing" }
            ),
            Self::SecondTry { cap: None, peak, ending, .. } => format!(
                "A first run peaked at {peak} MiB, and {ending}. If it filled a cache on disk, \
                 --cold or --prepare makes every run a first run."
            ),
            Self::NeededASearch => {
                "If that happens each time, record or renew its baseline with --update.".into()
            }
            Self::NotInBaseline { why } => format!("The cause: {why}."),
            Self::SmallerFailed { parameter, values } => {
                let values = values.iter().map(u64::to_string).collect_vec();
                let values = values.iter().map(String::as_str).collect_vec();
                format!("It failed with {parameter}={}.", some_of(&values))
            }
            Self::Estimated { command } => format!("To settle it on a GPU: {command}"),
            Self::DependsOnValues { place } => format!("That size is decided at {place}."),
            Self::LoopStopped { place } => {
                format!("It was stopped at {place}. What comes later, such as an evaluation, may need more.")
            }
            Self::LoopRising { place } => format!("It was stopped at {place}. Look for a leak."),
            Self::NotCompiled => "Compiled, it often needs less, but tuning and CUDA graphs can take more.".into(),
            Self::SizedForTheCard { place, card } => {
                format!("At {place} it was told the size of {card}. --like chooses another card.")
            }
            Self::Quantised => "Its weights count at the size of its checkpoint, with room to widen \
                 the largest layer. The kernels for its format were not run."
                .into(),
            Self::PeakCapped | Self::NotSearched | Self::NotVerified | Self::MayHaveAdapted => {
                String::new()
            }
        }
    }
}

impl Disagreeing {
    fn words(&self) -> String {
        let rare =
            "A rare large input may not have come up: a run on your largest real input settles it";
        match self {
            Self::Runs { variation: Variation { needs, source, .. }, passes } => format!(
                "The cap to ask for should cover 99 runs in 100, going by the {source}s of {} runs{}. \
                 {rare}, and --repeats buys more samples.",
                needs.all().len(),
                or_empty((*passes > 0).then(|| format!("; it passed {passes} of {passes}"))),
            ),
            Self::Value { value, needs: Some(needs), .. } => format!(
                "With {value}, {} runs needed {} to {} MiB, so it should fit in 99 runs of 100. {rare}.",
                needs.all().len(),
                needs.lowest(),
                needs.highest()
            ),
            Self::Value { value, passes, needs: None } => {
                format!("With {value}, it passed {passes} times. {rare}.")
            }
        }
    }
}

impl BallastFinding {
    fn words(&self) -> String {
        let total = "Ballast does not shrink the card's total, which matters to a program that \
                     takes a share of it.";
        match self {
            Self::Minimum(mib) => {
                format!("Under ballast the minimum is {mib} MiB. Plan with the higher one. {total}")
            }
            Self::FailsAt(mib) => {
                format!("Under ballast the workload fails even with {mib} MiB free. {total}")
            }
            Self::PassesAt(mib) => format!("Under ballast it passed with {mib} MiB free."),
            Self::Value { value, has_passed: true } => format!("Under ballast, {value} passed."),
            Self::Value { value, .. } => {
                format!("Under ballast, {value} failed: leave a wider --margin.")
            }
        }
    }
}

impl Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(format!("{}. {}", self.code().meaning(), self.details()).trim_end())
    }
}

/// In JSON, a warning is its text.
impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The highest of `windows` in words, such as "at 1644, from 3180 to 3244 MiB".
fn highest_windows(windows: &[Span]) -> String {
    let words = |&Span { from, to }: &Span| {
        if from == to { format!("at {from}") } else { format!("from {from} to {to}") }
    };
    let more = windows.len().saturating_sub(WINDOWS_IN_WORDS);
    let others = if more > 0 { format!(", and in {more} lower windows") } else { String::new() };
    format!("{} MiB{others}", windows[more..].iter().map(words).join(", "))
}
