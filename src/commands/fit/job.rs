//! One whole `minvram fit`: its cases in turn, into one results folder.

use super::{answer, trials, words};
use crate::cards::Target;
use crate::commands::run;
use crate::io::console::{self, printable};
use crate::io::exit::{self, Failure, Status};
use crate::io::words::{or_empty, wrapped};
use crate::report;
use crate::results::tables::frontier;
use crate::results::{Answers, FitRow, Folder, LimitedBy, REPORT_FILES};
use crate::scenario::{Case, FitGoal, RunPlan};
use crate::session::executor::{self, Executor, Preparation, PreparedCase};
use crate::system::{host, interrupt};
use anyhow::{Context, Result, bail};
use itertools::Itertools;

/// One case's result.
struct Fitted {
    row: FitRow,
    /// The first lines of its answer, or why it has none.
    figures: Result<String, Failure>,
    remarks: Vec<String>,
    /// The line that names the log of the next value.
    why_next_fails: Option<String>,
}

/// Fits every case, and prints the answers. `like` is the card that `--like` named.
pub fn fit(plan: &RunPlan, like: Option<&Target>) -> Result<()> {
    plan.cases
        .iter()
        .try_for_each(|case| reject_options(case).map_err(|it| case.place.error(it)))?;
    let vet = |preparations: &[Preparation]| {
        executor::reject_common_failure(plan, preparations)?;
        preparations.iter().flatten().try_for_each(reject_a_cap_above_the_card)?;
        match like.zip(preparations.iter().flatten().next()) {
            Some((like, first)) => run::announce_card(like, first),
            None => Ok(()),
        }
    };
    let (mut folder, preparations) =
        executor::open_run(plan, plan.run.out.clone(), REPORT_FILES, vet)?;
    if console::has_unread_input() {
        console::note(format_args!("minvram: warning: {}", console::UNREAD_INPUT));
    }
    let mut answers = Answers::of(&folder);
    let fitted = fit_each(plan, &preparations, like, &mut folder, &mut answers);
    executor::offer_to_resume(plan, &folder);
    let fitted = fitted?;
    let rows = fitted.iter().map(|it| it.row.clone()).collect_vec();
    // A command that could not start leaves the folder free for the next try.
    let has_results = folder.trial_count > 0 || plan.total > 1;
    let written =
        has_results.then(|| answers.save(&folder).and_then(|()| report::write_html(&folder.path)));
    match &fitted[..] {
        _ if plan.run.json == Some(true) => {
            let remarks =
                fitted.iter().flat_map(|it| it.remarks.iter().map(move |text| (it, text)));
            remarks.for_each(|(it, text)| console::note(format_args!("{}: {text}", it.row.case)));
            console::say_json(&rows)?
        }
        [only] if plan.total == 1 => print_one(only, &folder)?,
        _ => print_several(&fitted, &rows, &folder)?,
    }
    written.transpose()?;
    verdict(fitted, plan)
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
    match options.max.filter(|&max| max < room) {
        Some(max) => Err(format!("--max {max}MiB is under the {room} MiB that each trial gets")),
        None => Ok(()),
    }
}

/// Rejects a cap that this machine cannot offer: every failure would be the machine's own.
fn reject_a_cap_above_the_card(
    PreparedCase { case, machine, .. }: &PreparedCase,
) -> Result<(), Failure> {
    let (most, what) = match machine.cards.iter().max_by_key(|card| card.total) {
        Some(card) => (card.total, format!("this {}", card.name)),
        None => (host::available_memory().map_err(exit::failure)?, "free host memory".into()),
    };
    match case.fit.as_ref().map(|goal| goal.cap).filter(|&cap| cap > most) {
        Some(cap) => Err(Failure::BadInput(format!(
            "a cap of {cap} MiB is above the {most} MiB of {what}, so it cannot be tried here. For \
             all that there is, use --cap {most}MiB"
        ))),
        None => Ok(()),
    }
}

/// Fits each case, also after one has failed. An error, such as an interruption, ends the run.
fn fit_each(
    plan: &RunPlan,
    preparations: &[Preparation],
    like: Option<&Target>,
    folder: &mut Folder,
    answers: &mut Answers<FitRow>,
) -> Result<Vec<Fitted>> {
    let mut all: Vec<Fitted> = Vec::new();
    for (number, (case, preparation)) in (1..).zip(plan.cases.iter().zip(preparations)) {
        interrupt::check()?;
        let goal = case.fit.as_ref().context("a case has no range")?;
        if plan.total > 1 {
            console::note(format_args!("case {number} of {}: {}", plan.cases.len(), case.name));
        }
        let row = answer::row_of_case(case, goal, like);
        let trials_before = folder.trial_count;
        let mut fitted = match preparation {
            Ok(prepared) => fit_case(prepared, goal, row, folder)?,
            Err(failure) => Fitted::unanswered(row, failure.clone()),
        };
        if let Some(failure) = fitted.figures.as_ref().err().filter(|_| plan.total > 1) {
            console::note(format_args!("minvram: {}: {failure}", case.name));
        }
        fitted.remarks.extend(like.and_then(|card| card.dropped_warning(&fitted.row.libraries)));
        answers.add(std::slice::from_ref(&fitted.row));
        all.push(fitted);
        if folder.trial_count > trials_before {
            answers.save(folder)?;
        }
    }
    Ok(all)
}

fn fit_case<'a>(
    prepared: &'a PreparedCase,
    goal: &'a FitGoal,
    row: FitRow,
    folder: &'a mut Folder,
) -> Result<Fitted> {
    // A model has limits of its own, such as its longest sequence.
    let most =
        prepared.model.as_ref().and_then(|model| model.largest.get(&goal.parameter).copied());
    let range = goal.range.up_to(most.unwrap_or(u64::MAX));
    let goal = &FitGoal { range, ..goal.clone() };
    let mut executor = Executor::new(prepared, folder)?;
    let result = trials::search(&mut executor, goal, prepared.case.fit_room().unwrap_or(0));
    let result = executor.finish(result)?;
    let row = answer::row_of_run(&executor, row);
    let answer = match result {
        Ok(answer) => answer,
        Err(failure) => return Ok(Fitted::unanswered(row, failure)),
    };
    let warnings = answer.warnings(&executor);
    let mut row = answer.row(&warnings, row);
    if row.limited_by == Some(LimitedBy::Range) && range.high < row.high {
        (row.limited_by, row.next) = (Some(LimitedBy::NotMemory), Some(range.high + range.step));
        row.reason = "is more than the model takes".into();
    }
    let why = |cause: answer::Cause| {
        let log = executor.log_path(&cause.trial.log);
        format!("Why {}={} fails: {}", row.parameter, or_empty(row.next), log.display())
    };
    Ok(Fitted {
        figures: Ok(words::figures(&answer, &row)),
        remarks: words::remarks(&answer, &row, &warnings, executor.folder()),
        why_next_fails: answer.cause().map(why),
        row,
    })
}

impl Fitted {
    fn unanswered(row: FitRow, failure: Failure) -> Self {
        let reason = failure.reason().headline().to_owned();
        let row = match failure {
            // A model's weights alone are over the cap.
            Failure::OverCap(_) => {
                let (status, limited_by) = (Status::DoesNotFit, Some(LimitedBy::Memory));
                FitRow { status, limited_by, reason, ..row }
            }
            _ => FitRow { status: failure.status(), reason, ..row },
        };
        Self { row, figures: Err(failure), remarks: Vec::new(), why_next_fails: None }
    }
}

fn print_one(
    Fitted { row, figures, remarks, why_next_fails }: &Fitted,
    folder: &Folder,
) -> Result<()> {
    let Ok(figures) = figures else {
        return Ok(());
    };
    let closing = words::closing(std::slice::from_ref(row), why_next_fails.clone(), &folder.path);
    let remarks = remarks.iter().map(|remark| wrapped(remark, 80));
    console::say([figures.clone()].into_iter().chain(remarks).chain([closing]).join("\n\n"))
}

fn print_several(fitted: &[Fitted], rows: &[FitRow], folder: &Folder) -> Result<()> {
    let tables = frontier::all(rows).into_iter().map(|it| it.section_with_bars().text());
    let remarks = fitted.iter().flat_map(|Fitted { row, remarks, .. }| {
        remarks.iter().map(|remark| wrapped(&printable(&format!("{}: {remark}", row.case)), 80))
    });
    let page = format!("Chart: {}", folder.path.join(REPORT_FILES[0]).display());
    console::say(
        tables.chain(remarks).chain([words::closing(rows, Some(page), &folder.path)]).join("\n\n"),
    )
}

/// Fails with exit code 1 if a case's lowest value does not fit, and else if a case has no answer.
fn verdict(mut fitted: Vec<Fitted>, plan: &RunPlan) -> Result<()> {
    let count = |test: fn(&FitRow) -> bool| fitted.iter().filter(|it| test(&it.row)).count();
    let too_large = count(|row| row.status == Status::DoesNotFit);
    let (broken, cases) = (count(|row| row.status != Status::Ok), fitted.len());
    match fitted.pop().filter(|_| plan.total == 1) {
        _ if broken == 0 => Ok(()),
        Some(Fitted { figures: Err(failure), .. }) => bail!(failure),
        Some(Fitted { row, .. }) => {
            let (FitRow { parameter, low, reason, .. }, fails) = (&row, row.how_the_lowest_fails());
            bail!(Failure::OverCap(format!("even {parameter}={low} {fails}: it {reason}")))
        }
        None if too_large > 0 => bail!(Failure::OverCap(format!(
            "in {too_large} of {cases} cases, even the lowest value does not fit"
        ))),
        None => {
            bail!(Status::Error.because(format!("{broken} of {cases} cases; see above for why")))
        }
    }
}
