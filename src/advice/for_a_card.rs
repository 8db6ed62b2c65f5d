//! Says in words how much must go for a case to fit a card, and what could give that much.

use super::findings;
use super::like::{KnownNeed, LikeCard};
use super::savings::{Remedy, Saving};
use crate::cards::{Sizing, Target};
use crate::io::exit::Status;
use crate::io::size::Mib;
use crate::plan::{CardFit, Need, PlanBasis, PlanVerdict};
use crate::recording::owners::{Breakdown, RecordedRun};
use crate::render::table::{NextCommand, Section, Table, cells};
use crate::results::{CaseRemarks, History, Summary};
use crate::scenario::quoted;
use crate::session::estimate::Estimate;

/// How one case fits the card of `--like`, and what could make it fit.
pub struct CardAdvice {
    /// The verdict in one line, such as "To fit T4, 3648 MiB must go".
    pub headline: String,
    pub verdict: PlanVerdict,
    /// How the verdict comes about.
    reasons: String,
    /// The changes that could help, the largest first. Empty unless some memory must go.
    savings: Vec<Saving>,
    /// The command that finds the batch which fits.
    fit_command: String,
    known: KnownNeed,
    /// Whether it is memory that keeps the case off the card.
    lacks_memory: bool,
}

impl CardAdvice {
    /// Holds one case's `rows` against `like`. `savings` is called only if some memory must go.
    /// `None` if the rows are not of a GPU.
    pub fn new(
        like: &LikeCard,
        rows: &[Summary],
        known: KnownNeed,
        savings: impl FnOnce() -> Vec<Saving>,
    ) -> Option<Self> {
        let (card, fit) = like.fit(rows, known)?;
        let (headline, reasons) = verdict_in_words(&card, &fit, known);
        let lacks_memory = fit.need.as_ref().is_some_and(|need| need.recommended > card.usable);
        Some(Self {
            headline,
            verdict: match fit.verdict {
                PlanVerdict::DoesNotFit => PlanVerdict::DoesNotFit,
                _ if known.is_a_lower_bound() => PlanVerdict::NotMeasured,
                verdict => verdict,
            },
            reasons,
            savings: if lacks_memory { savings() } else { Vec::new() },
            fit_command: fit_command(like, rows.first()?),
            known,
            lacks_memory,
        })
    }

    /// Does as [`Self::new`] does, with the savings that the case's recording in `history` shows.
    /// `None` also if the case has neither an answer nor ran out of memory.
    pub fn of_results(
        like: &LikeCard,
        rows: &[Summary],
        margin: Mib,
        history: &History,
    ) -> Option<Self> {
        let row = rows.iter().max_by_key(|row| row.minimum_mib.or(row.peak_mib))?;
        if row.status == Status::DoesNotFit {
            let recording = history.failures(&row.case).pop()?;
            let run = RecordedRun::read_failure(&recording, row.gpu_index?).ok()?;
            let breakdown = Breakdown::at_refusal(&run);
            let known = KnownNeed::at_least(&breakdown, run.fatal_request(), margin);
            return Self::new(like, rows, known, || savings_in(&run, &breakdown, row));
        }
        let known = KnownNeed::of_row(row, margin)?;
        Self::new(like, rows, known, || savings_of_a_pass(row, known, history).unwrap_or_default())
    }

    /// Does as [`Self::new`] does, for a case with this `estimate`.
    pub fn of_estimate(like: &LikeCard, estimate: &Estimate) -> Option<Self> {
        let Estimate { row, run, breakdown, .. } = estimate;
        Self::new(like, std::slice::from_ref(row), KnownNeed::of_row(row, estimate.margin)?, || {
            savings_in(run, breakdown, row)
        })
    }

    /// The advice as a table with its notes.
    pub fn section(&self) -> Section {
        let row = |saving: &Saving| {
            let (change, reach) = saving.remedy.words();
            cells![self.kind_of_figure(saving), saving.mib, change, reach]
        };
        let table = Table::new(
            ["Saves", "MiB", "Change", "What it shrinks"],
            1..2,
            self.savings.iter().map(row),
        );
        let notes =
            [self.reasons.clone()].into_iter().chain(self.caveat().map(String::from)).collect();
        Section {
            title: self.headline.clone(),
            table,
            list: Vec::new(),
            command: self.command(),
            notes,
        }
    }

    /// The advice as sentences, for an output that has no room for a table.
    pub fn lines(&self) -> Vec<String> {
        let verdict = format!("{}. {}", self.headline, self.reasons);
        let saving = |it: &Saving| {
            format!("{}: {} {} MiB.", it.remedy.words().0, self.kind_of_figure(it), it.mib)
        };
        let command = self.command().map(|it| format!("{}: {}", it.purpose, it.line));
        let lines = [verdict].into_iter().chain(self.savings.iter().map(saving));
        lines.chain(command).chain(self.caveat().map(String::from)).collect()
    }

    /// A case's `notes` for `--json`, with any `advice` added to them.
    pub fn remarks(advice: Option<&Self>, notes: impl Iterator<Item = String>) -> CaseRemarks {
        let fits = advice.and_then(|advice| match advice.verdict {
            PlanVerdict::Fits => Some(true),
            PlanVerdict::DoesNotFit => Some(false),
            PlanVerdict::TooCloseToCall | PlanVerdict::NotMeasured => None,
        });
        CaseRemarks { notes: notes.chain(advice.into_iter().flat_map(Self::lines)).collect(), fits }
    }

    /// Whether it lists changes that could help.
    pub fn has_savings(&self) -> bool {
        !self.savings.is_empty()
    }

    /// Says what kind of figure `saving` has.
    fn kind_of_figure(&self, saving: &Saving) -> &'static str {
        match self.known {
            _ if saving.is_measured => "measured",
            KnownNeed::AtLeast { .. } => "reaches",
            _ => "at most",
        }
    }

    fn command(&self) -> Option<NextCommand> {
        self.savings.iter().any(|it| it.remedy == Remedy::SmallerBatch).then(|| NextCommand {
            purpose: "To find the largest batch up to N that fits".into(),
            line: self.fit_command.clone(),
        })
    }

    fn caveat(&self) -> Option<&'static str> {
        self.lacks_memory.then_some(match self.known {
            _ if self.savings.is_empty() => {
                "No recording shows what could free that much. minvram explain shows who holds it."
            }
            KnownNeed::AtLeast { .. } => {
                "Each figure is what the change could reach of the memory that was held when it ran \
                 out. None is a measured saving, and they overlap."
            }
            _ => {
                "A figure with \"at most\" is a bound, and was not measured: it is all that the change \
                 could reach at the tightest moment, apart from waste. The bounds overlap, and \
                 another moment may become the tightest, so measure again after a change."
            }
        })
    }
}

/// The savings that the recording of `row`'s case shows, if it has one that can be read.
fn savings_of_a_pass(row: &Summary, known: KnownNeed, history: &History) -> Option<Vec<Saving>> {
    let run = RecordedRun::read(&history.recording(&row.case)?, row.gpu_index?).ok()?;
    let at_minimum = (known == KnownNeed::Searched).then(|| Breakdown::at_minimum(&run).ok());
    Some(savings_in(&run, &at_minimum.flatten().unwrap_or_else(|| Breakdown::at_peak(&run)), row))
}

fn savings_in(run: &RecordedRun, breakdown: &Breakdown, row: &Summary) -> Vec<Saving> {
    Saving::all(run, breakdown, &findings::of(run, breakdown, &row.environment), row)
}

/// The headline, and the sentences that account for it.
fn verdict_in_words(card: &Target, fit: &CardFit, known: KnownNeed) -> (String, String) {
    let name = if card.sizing == Sizing::Cap { card.name.clone() } else { card.label() };
    let remark = fit.remark(card).map(|remark| format!(": {remark}")).unwrap_or_default();
    let Some(need) = &fit.need else {
        return (format!("It does not run on {name}{remark}"), "No saving changes that.".into());
    };
    let basis = match known {
        KnownNeed::Predicted { .. } => ", by its predicted minimum",
        KnownNeed::Peak { .. } => ", by its peak",
        _ if fit.basis == PlanBasis::Estimated => ", by an estimate",
        _ => "",
    };
    let headline = match (card.usable.checked_sub(need.recommended), fit.verdict) {
        (None, _) if known.is_a_lower_bound() => {
            format!("To fit {name}, at least {} MiB must go", need.recommended - card.usable)
        }
        _ if known.is_a_lower_bound() => format!("It is not known whether it fits {name}"),
        (None, _) => {
            format!("To fit {name}, {} MiB must go{basis}", need.recommended - card.usable)
        }
        (Some(spare), PlanVerdict::Fits) => {
            format!("It fits {name} with {spare} MiB to spare{basis}")
        }
        (Some(spare), PlanVerdict::TooCloseToCall) => {
            format!("{name} is too close to call, with {spare} MiB to spare{basis}{remark}")
        }
        _ => format!("It does not fit {name}{remark}"),
    };
    (headline, reasons(card, need, fit.basis, known))
}

fn reasons(card: &Target, need: &Need, basis: PlanBasis, known: KnownNeed) -> String {
    let figure = match known {
        KnownNeed::Searched => "its measured minimum of",
        KnownNeed::Predicted { .. } => "its predicted minimum of",
        KnownNeed::Estimated { .. } => "its estimated minimum of",
        KnownNeed::Peak { .. } => "its peak of",
        KnownNeed::AtLeast { .. } => "what it used and asked for when it ran out,",
    };
    let at_least = if known.is_a_lower_bound() { "at least " } else { "" };
    let contexts = match need.context_change {
        0 => String::new(),
        less @ ..0 => format!(", less {} since a context is smaller there", -less),
        more => format!(", plus {more} since a context is larger there"),
    };
    let each =
        if need.gpus > 1 { format!(" on each of {} cards", need.gpus) } else { String::new() };
    let mut text = format!(
        "It needs {at_least}{} MiB{each}, of the {} there. That is {figure} {}, plus {} to be \
         safe{contexts}.",
        need.recommended,
        card.usable,
        need.minimum.saturating_add_signed(-need.context_change),
        need.recommended.saturating_sub(need.minimum),
    );
    if basis == PlanBasis::Estimated {
        text += " It was not run on that card, whose kernels and workspaces may differ.";
    }
    if matches!(known, KnownNeed::Peak { .. }) {
        text += " Its minimum may lie under its peak; minvram find measures that.";
    } else if known.is_a_lower_bound() {
        text += " A program that sizes itself by the card may need less.";
    }
    text
}

/// The `fit` command for the case of `row`. Results keep no command, so a word stands for it.
fn fit_command(like: &LikeCard, row: &Summary) -> String {
    let flags = quoted(&like.flags());
    let workload = match &row.model[..] {
        "" => "-- COMMAND {batch}".into(),
        model => quoted(&["--model".to_owned(), model.to_owned()]),
    };
    let estimate = if row.method.is_an_estimate() { "--estimate " } else { "" };
    format!("minvram fit {estimate}{flags} --param batch=1..N {workload}")
}
