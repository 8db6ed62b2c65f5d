//! Makes all the cases of one run, and checks them as a whole.

use super::case::Case;
use super::entry::{CommandOrModel, WorkloadEntry};
use super::estimating::Estimating;
use super::file::Scenario;
use super::matrix::Matrix;
use super::options::{Choices, TrialChoices};
use super::params::Param;
use super::run_choices::{RunChoices, agreed};
use super::template::Template;
use crate::cap::Method;
use crate::io::console;
use crate::io::exit::Failure;
use crate::io::secrets;
use crate::io::size::Mib;
use crate::io::text_file::Place;
use crate::io::words::some_of;
use crate::models::PARAMETERS;
use clap::Args;
use itertools::Itertools;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The most cases that a run may have, in all shards together.
const MOST_CASES: usize = 10_000;

/// A workload on the command line.
#[derive(Args, Default)]
pub struct WorkloadChoices {
    /// A model, in place of a command. It is a Hugging Face id, a folder, a file or a preset
    #[arg(long, value_name = "NAME", group = "workload")]
    pub model: Option<String>,
    /// Values for {NAME} in the command, or for a model. Each combination is a case
    #[arg(long, value_name = "NAME=A,B", value_parser = Param::parse)]
    pub param: Vec<Param>,
    /// The workload: a program and its arguments
    #[arg(last = true, value_name = "COMMAND", group = "workload")]
    pub command: Vec<OsString>,
}

/// What the command line asks for. Its choices override a file's.
#[derive(Default)]
pub struct Request {
    pub scenarios: Vec<PathBuf>,
    pub workload: WorkloadChoices,
    pub name: Option<String>,
    pub choices: Choices,
    pub run: RunChoices,
    pub baseline: Option<PathBuf>,
    /// The cap of `fit`. With one, a parameter such as `1..512` is a range, and not text.
    pub fit_cap: Option<Mib>,
    /// How to estimate the cases, if they are not to be measured.
    pub estimating: Option<Estimating>,
}

/// The cases that one run measures, and the options of that run.
pub struct RunPlan {
    /// The run's name, for its results folder: the first scenario file's, or the workload's.
    pub title: String,
    /// The cases of this shard, in the order in which they were written.
    pub cases: Vec<Case>,
    /// The number of cases in all shards together.
    pub total: usize,
    pub run: RunChoices,
    /// The baseline's path. It is an error if the files disagree on it, but only `check` raises that.
    pub baseline: Result<Option<PathBuf>, Failure>,
}

impl RunPlan {
    /// Whether the run is of one case, and not of several or of a shard that has none.
    pub fn is_one_case(&self) -> bool {
        self.total == 1 && self.cases.len() == 1
    }

    pub fn can_be_resumed(&self) -> bool {
        self.run.resume != Some(false)
    }

    pub fn wants_json(&self) -> bool {
        self.run.json == Some(true)
    }

    /// Reads the scenario files, merges the flags over them, and expands every workload into cases.
    pub fn new(request: Request) -> Result<Self, Failure> {
        let Request {
            scenarios: paths,
            workload,
            name,
            choices,
            run,
            baseline,
            fit_cap,
            estimating,
        } = request;
        let entry = workload.into_entry(choices.trial.method.unwrap_or_default())?;
        let flags = WorkloadEntry { name, choices, ..entry };
        let scenarios: Vec<_> = paths.iter().map(|path| read_scenario(path)).try_collect()?;
        let mut matrices = merge_workloads(&flags, &scenarios)?;
        Matrix::tell_namesakes_apart(&mut matrices);
        let TrialChoices { runtime, python, engine_args, .. } = &flags.choices.trial;
        if matches!(flags.target, Some(CommandOrModel::Command(_)))
            && (runtime.is_some() || python.is_some() || engine_args.is_some())
        {
            return Err(Failure::BadInput(
                "--runtime, --python and --engine-args are for --model. A command runs as it is written".into(),
            ));
        }
        match fit_cap {
            Some(cap) => keep_those_with_a_range(&mut matrices, cap)?,
            None => point_to_fit(&matrices),
        }
        require_few_cases(&matrices)?;
        require_distinct(matrices.iter().map(|matrix| (&*matrix.name, matrix.place)))?;
        let mut cases: Vec<_> = matrices.iter().flat_map(Matrix::cases).try_collect()?;
        require_distinct(cases.iter().map(|case| (&*case.name, &case.place)))?;

        if let Some(estimating) = &estimating {
            if run.resume == Some(true) {
                return Err(Failure::BadInput(
                    "an estimate never resumes: leave out --resume".into(),
                ));
            }
            cases.iter_mut().try_for_each(|case| case.estimate_with(estimating))?;
        }

        let mut run = run.or_from(&scenarios.iter().map(|scenario| &scenario.run).collect_vec())?;
        // An estimate is one run, so there is nothing to go on with.
        run.resume = estimating.map_or(run.resume, |_| Some(false));
        let total = cases.len();
        cases.retain(|case| run.shard.is_none_or(|shard| shard.holds(&case.name)));
        for case in &mut cases {
            case.shard = run.shard;
            case.total_cases = total;
        }
        let title = match paths.first().and_then(|path| path.file_stem()) {
            Some(stem) => stem.to_string_lossy().into_owned(),
            None => matrices[0].name.clone(),
        };
        let baseline =
            agreed("baseline", baseline, scenarios.iter().map(|file| file.baseline.clone()));
        Ok(Self { title, cases, total, run, baseline })
    }
}

impl WorkloadChoices {
    /// Makes the command line's entry. `method` decides which placeholders each trial fills.
    fn into_entry(self, method: Method) -> Result<WorkloadEntry, Failure> {
        if let Some(name) = self.param.iter().map(|param| &param.name).duplicates().next() {
            return Err(Failure::BadInput(format!(
                "--param {name} is given twice: write {name}=A,B"
            )));
        }
        // Without parameters, a command's other braces are its own.
        let template = |word| {
            if self.param.is_empty() {
                Template::without_params(word, method)
            } else {
                Template::new(word)
            }
        };
        let words = self
            .command
            .iter()
            .map(|word| (template(word.as_os_str()), Place::default()))
            .collect_vec();
        // Python code on the command line may have `{dir}` or `{port}` for a variable of its own.
        let may_be_an_f_string = |word: &Template| {
            word.has_placeholder() && ["f'", "f\""].iter().any(|start| word.text().contains(start))
        };
        if self.param.is_empty() && words.iter().any(|(word, _)| may_be_an_f_string(word)) {
            console::note(
                "minvram: note: {dir} and {port} are filled for each trial. For the braces \
                 themselves, write {{dir}}",
            );
        }
        let target = match self.model {
            Some(model) => Some(CommandOrModel::Model(model, Place::default())),
            None => (!words.is_empty()).then_some(CommandOrModel::Command(words)),
        };
        let params = self.param.into_iter().map(|param| (param, Place::default())).collect();
        Ok(WorkloadEntry { target, params, ..WorkloadEntry::default() })
    }
}

/// Merges each workload of `scenarios` with its file's defaults and the `flags`. With no scenario,
/// the flags are the one workload. Rejects a parameter that nothing uses.
fn merge_workloads<'a>(
    flags: &'a WorkloadEntry,
    scenarios: &'a [Scenario],
) -> Result<Vec<Matrix<'a>>, Failure> {
    let mut matrices = Vec::new();
    for Scenario { folder, defaults, workloads, .. } in scenarios {
        let first_of_file = matrices.len();
        for workload in workloads {
            let matrix = Matrix::new(&[flags, workload, defaults], &workload.place, Some(folder))?;
            require_use(workload, std::slice::from_ref(&matrix))?;
            matrices.push(matrix);
        }
        require_use(defaults, &matrices[first_of_file..])?;
    }
    if scenarios.is_empty() {
        matrices.push(Matrix::new(&[flags], &flags.place, None)?);
    }
    require_use(flags, &matrices)?;
    Ok(matrices)
}

/// Reads a scenario file. If that fails and it is no `.toml`, hints that `--` may be missing.
fn read_scenario(path: &Path) -> Result<Scenario, Failure> {
    Scenario::read(path).map_err(|failure| match path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("toml") => failure,
        _ => Failure::BadInput(format!(
            "{}\nIf that is no scenario file: put -- before the command to measure, as in -- \
             python3 infer.py, or --model before a model",
            secrets::hide(&failure.to_string())
        )),
    })
}

/// Rejects a parameter of `entry` that none of `matrices` uses. It is likely a typing mistake, and
/// would give different names to cases that are the same.
fn require_use(entry: &WorkloadEntry, matrices: &[Matrix]) -> Result<(), Failure> {
    let is_used = |param: &Param| matrices.iter().any(|matrix| matrix.uses(&param.name));
    match entry.params.iter().find(|(param, _)| !is_used(param)) {
        None => Ok(()),
        Some((Param { name, .. }, place)) => Err(place.error(format!(
            "nothing uses the parameter {name}. A command or an env value takes it as {{{name}}}; \
             a model takes {}",
            PARAMETERS.join(", ")
        ))),
    }
}

/// Keeps the workloads that `fit` has something to vary in, and names the others.
fn keep_those_with_a_range(matrices: &mut Vec<Matrix>, cap: Mib) -> Result<(), Failure> {
    matrices.iter_mut().try_for_each(|matrix| matrix.vary_within(cap))?;
    let others = matrices.extract_if(.., |matrix| matrix.fit.is_none()).collect_vec();
    if matrices.is_empty() {
        return Err(Failure::BadInput(
            "fit needs a range to search, as in --param batch=1..512, with {batch} in the command"
                .into(),
        ));
    }
    if !others.is_empty() {
        let names = some_of(&others.iter().map(|matrix| &*matrix.name).collect_vec());
        console::note(format_args!("minvram: note: left out, as they use no range: {names}"));
    }
    Ok(())
}

/// Notes a parameter that looks like a range, since any command but `fit` passes it on as text.
fn point_to_fit(matrices: &[Matrix]) {
    let mut ranges = matrices.iter().flat_map(Matrix::ranges);
    if let Some((Param { name, values }, _)) = ranges.find(|(_, range)| range.is_ok()) {
        let text = &values[0];
        console::note(format_args!(
            "minvram: note: {name} gets the text {text:?}. To find the largest {name} that fits, \
             use minvram fit --cap SIZE --param {name}={text}"
        ));
    }
}

/// Rejects more than [`MOST_CASES`], before any case is made.
fn require_few_cases(matrices: &[Matrix]) -> Result<(), Failure> {
    let mut count = 0usize;
    for matrix in matrices {
        count = count.saturating_add(matrix.case_count());
        if count > MOST_CASES {
            return Err(matrix.place.error(format!(
                "this makes {count} cases or more, and the limit is {MOST_CASES}"
            )));
        }
    }
    Ok(())
}

/// Rejects a name that is used twice, and says where.
fn require_distinct<'a>(names: impl Iterator<Item = (&'a str, &'a Place)>) -> Result<(), Failure> {
    let mut seen = HashMap::new();
    for (name, place) in names {
        if let Some(first) = seen.insert(name, place) {
            return Err(place.error(format!(
                "duplicate name {name:?}, first used at {first}. Give each its own name"
            )));
        }
    }
    Ok(())
}
