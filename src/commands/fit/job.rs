//! One whole `minvram fit`: checks the cap, fits each case, and prints the answers.

use super::words::FitText;
use super::{answer, estimated, trials, words};
use crate::cards::Target;
use crate::io::console::{self, printable};
use crate::io::exit::{self, Failure, Status};
use crate::io::words::{or_empty, wrapped};
use crate::judge::{Outcome, beyond};
use crate::report;
use crate::results::tables::frontier;
use crate::results::{self, CaseRemarks, FitRow, Folder, LimitedBy, REPORT_FILES};
use crate::scenario::{Case, FitGoal, RunPlan};
use crate::session::executor::Executor;
use crate::session::{
    self, CaseOutcome, CaseWork, Preparation, PreparedCase, Session, SessionOutcome,
};
use crate::system::host;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::path::Path;

/// Fits every case, and prints the answers. `like` is the card that `--like` named.
pub fn fit(plan: &RunPlan, like: Option<&Target>) -> Result<()> {
    for case in &plan.cases {
        reject_options(case).map_err(|cause| case.place.error(cause))?;
    }
    let vet = |preparations: &[Preparation]| {
        session::reject_common_failure(plan, preparations)?;
        let measured = || preparations.iter().flatten().filter(|it| it.case.estimating.is_none());
        measured().try_for_each(reject_a_cap_above_the_machine)?;
        match like.zip(measured().next()) {
            Some((like, first)) => session::announce_card(like, first),
            None => Ok(()),
        }
    };
    let mut session = Session::open(plan, plan.run.out.clone(), REPORT_FILES, vet)?;
    session.run_cases(&FitLargest { like }).conclude(|outcome| {
        if plan.wants_json() {
            named_remarks(outcome).for_each(console::note);
            let rows = outcome.cases.iter().flat_map(|case| {
                let notes = case.answer.iter().flat_map(|text| text.remarks.clone()).collect();
                case.rows_with(CaseRemarks { notes, fits: None })
            });
            results::print_json(rows, outcome.stores_rows.then(|| session.path()))?;
        } else if plan.is_one_case() {
            print_one(&outcome.cases[0], session.path())?;
        } else {
            print_several(outcome, session.path())?;
        }
        if let Some(lines) = words::serve_lines(&outcome.rows()).filter(|_| !plan.wants_json()) {
            console::say(format_args!("\n{lines}"))?;
        }
        // The page is drawn from the stored rows.
        let is_stored = outcome.stores_rows && outcome.ended.is_ok();
        if is_stored { report::write_html(session.path()) } else { Ok(()) }
    })
}

/// Rejects the options that leave nothing to fit into.
fn reject_options(case: &Case) -> Result<(), String> {
    let (options, room) = (&case.options, case.fit_room().unwrap_or(0));
    if !options.method.abilities().caps_whole_process {
        let method = options.method.name();
        return Err(format!("fit caps the whole process, which the {method} method does not"));
    }
    if room == 0 {
        let margin = options.margin;
        return Err(format!(
            "the margin of {margin} MiB leaves nothing of the cap: lower --margin"
        ));
    }
    Ok(())
}

/// Rejects a cap that this machine cannot offer: every failure would be the machine's own.
fn reject_a_cap_above_the_machine(
    PreparedCase { case, machine, .. }: &PreparedCase,
) -> Result<(), Failure> {
    let (options, spare) = (&case.options, session::spare_host_memory(&case.options));
    let (real, what) = match machine.cards.iter().max_by_key(|card| card.total) {
        Some(card) => (card.total, format!("this {}", card.name)),
        None => (host::available_memory().map_err(exit::failure)?, "free host memory".into()),
    };
    let why_no_more = match beyond::require_it_is_allowed(options) {
        _ if machine.cards.is_empty() => String::new(),
        Ok(()) => format!(", and only {spare} MiB of host memory can stand in for the rest"),
        Err(dead_end) => format!(". {dead_end}"),
    };
    let (cap, room) = (case.fit.as_ref().map_or(0, |goal| goal.cap), case.fit_room().unwrap_or(0));
    Err(match options.max {
        Some(max) if max + spare < room => case.place.error(format!(
            "--max {max}MiB is under the {room} MiB that each trial gets{why_no_more}"
        )),
        _ if real + spare < cap => Failure::BadInput(format!(
            "a cap of {cap} MiB is above the {real} MiB of {what}{why_no_more}. For all that there \
             is, use --cap {}MiB",
            real + spare
        )),
        _ => return Ok(()),
    })
}

/// The search for one case's largest value.
struct FitLargest<'a> {
    like: Option<&'a Target>,
}

impl CaseWork for FitLargest<'_> {
    type Row = FitRow;
    type Answer = FitText;

    fn stores_rows_without_trials(&self, plan: &RunPlan) -> bool {
        plan.total > 1
    }

    fn run(
        &self,
        prepared: &PreparedCase,
        folder: &mut Folder,
    ) -> Result<CaseOutcome<FitRow, FitText>> {
        let PreparedCase { case, model, .. } = prepared;
        let goal = case.fit.as_ref().context("a case has no range")?;
        // A model has limits of its own, such as its longest sequence.
        let most = model.as_ref().and_then(|model| model.largest.get(&goal.parameter).copied());
        let range = goal.range.up_to(most.unwrap_or(u64::MAX));
        let goal = &FitGoal { range, ..goal.clone() };
        let mut row = answer::row_of_case(case, self.like);
        let text = match case.estimating {
            Some(_) => estimated::search(prepared, goal, &mut row, folder)?,
            None => self.measure(prepared, goal, &mut row, folder)?,
        };
        let text = match text {
            Ok(text) => text,
            Err(failure) => return Ok(unanswered(row, failure)),
        };
        let failure = (row.status == Status::DoesNotFit).then(|| {
            let (FitRow { parameter, low, reason, .. }, fails) = (&row, row.how_the_lowest_fails());
            Failure::OverCap(format!("even {parameter}={low} {fails}: it {reason}"))
        });
        Ok(CaseOutcome { rows: vec![row], answer: Some(text), failure })
    }

    fn untried(&self, case: &Case, failure: &Failure) -> CaseOutcome<FitRow, FitText> {
        unanswered(answer::row_of_case(case, self.like), failure.clone())
    }
}

impl FitLargest<'_> {
    /// Searches the range of `goal` on the GPU, and fills the answer into `row`. The outer error ends the
    /// whole run.
    fn measure(
        &self,
        prepared: &PreparedCase,
        goal: &FitGoal,
        row: &mut FitRow,
        folder: &mut Folder,
    ) -> Result<Result<FitText, Failure>> {
        let mut executor = Executor::new(prepared, folder)?;
        let result = trials::search(&mut executor, goal, prepared.case.fit_room().unwrap_or(0));
        let result = executor.finish(result)?;
        *row = answer::row_of_run(&executor, row.clone());
        Ok(result.map(|answer| {
            let warnings = answer.warnings(&executor, &goal.parameter);
            *row = answer.row(&warnings, row.clone());
            row.serve_line = or_empty(row.largest.map(|it| prepared.serve_line(Some(it))));
            answer::allow_for_the_models_limit(row, goal.range);
            let mut remarks = words::remarks(&answer, row, &warnings, executor.folder());
            remarks.extend(self.like.and_then(|card| card.dropped_warning(&row.libraries)));
            let cause = answer.cause().filter(|cause| cause.trial.outcome != Outcome::Pass);
            let last_line = cause.map(|cause| {
                let log = executor.log_path(&cause.trial.log);
                format!("Why {}={} fails: {}", row.parameter, or_empty(row.next), log.display())
            });
            FitText { figures: words::figures(&answer, row), remarks, last_line }
        }))
    }
}

/// The outcome of a case whose search could not start or end.
fn unanswered(row: FitRow, failure: Failure) -> CaseOutcome<FitRow, FitText> {
    let reason = failure.reason().headline().to_owned();
    let row = match failure {
        // A model's weights alone are over the cap.
        Failure::OverCap(_) => {
            let (status, limited_by) = (Status::DoesNotFit, Some(LimitedBy::Memory));
            FitRow { status, limited_by, reason, ..row }
        }
        _ => FitRow { status: failure.status(), reason, ..row },
    };
    CaseOutcome::failed(row, failure)
}

fn print_one(outcome: &CaseOutcome<FitRow, FitText>, folder: &Path) -> Result<()> {
    let Some(FitText { figures, remarks, last_line }) = &outcome.answer else {
        return Ok(());
    };
    let mut parts = vec![figures.clone()];
    parts.extend(remarks.iter().map(|remark| wrapped(remark, 80)));
    parts.push(words::closing(&outcome.rows, last_line.clone(), folder));
    console::say(parts.join("\n\n"))
}

fn print_several(outcome: &SessionOutcome<FitRow, FitText>, folder: &Path) -> Result<()> {
    let rows = outcome.rows();
    let mut parts =
        frontier::all(&rows).iter().map(|it| it.section_with_bars().text()).collect_vec();
    parts.extend(named_remarks(outcome).map(|remark| wrapped(&printable(&remark), 80)));
    let page = format!("Chart: {}", folder.join(REPORT_FILES[0]).display());
    parts.push(words::closing(&rows, Some(page), folder));
    console::say(parts.join("\n\n"))
}

/// The remarks on all the cases, each after its case's name.
fn named_remarks(outcome: &SessionOutcome<FitRow, FitText>) -> impl Iterator<Item = String> {
    outcome.cases.iter().flat_map(|case| {
        let remarks = case.answer.iter().flat_map(|text| &text.remarks);
        remarks.map(|remark| format!("{}: {remark}", case.rows[0].case))
    })
}
