//! Merges a workload's sources, and expands its parameters into cases.

use super::case::{Case, Server, Workload};
use super::case_name::CaseName;
use super::entry::{CommandOrModel, WorkloadEntry};
use super::options::Options;
use super::params::Param;
use super::range::{FitGoal, ValueRange};
use super::template::{Template, per_trial_names};
use super::{containers, naming, shells};
use crate::cap::LIMIT_PLACEHOLDERS;
use crate::io::console::printable;
use crate::io::exit::Failure;
use crate::io::secrets;
use crate::io::size::Mib;
use crate::io::text_file::Place;
use crate::models::{PARAMETERS, Values};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// One workload with its sources merged. It has a case for each combination of parameter values.
pub struct Matrix<'a> {
    pub name: String,
    /// See [`Case::former_name`].
    former_name: String,
    pub place: &'a Place,
    folder: Option<&'a Path>,
    target: &'a CommandOrModel,
    environment: BTreeMap<&'a str, &'a (Template, Place)>,
    /// The parameters that this workload uses. Any other would just repeat its cases.
    params: BTreeMap<&'a str, &'a Param>,
    /// The names of the parameters that stand where a secret key goes.
    keys: BTreeSet<&'a str>,
    /// What the command line gives.
    flags: &'a WorkloadEntry,
    options: Options,
    pub fit: Option<FitGoal>,
}

impl<'a> Matrix<'a> {
    /// Merges `sources`, the flags first, of which the first to give a key wins. `place` is the
    /// workload's own.
    pub fn new(
        sources: &[&'a WorkloadEntry],
        place: &'a Place,
        folder: Option<&'a Path>,
    ) -> Result<Self, Failure> {
        let target = (sources.iter().find_map(|source| source.target.as_ref()))
            .ok_or_else(|| place.error("a workload needs a command or a model"))?;
        let choices = sources.iter().map(|source| &source.choices).collect_vec();
        let is_a_model = matches!(target, CommandOrModel::Model(..));
        // In a map a later value replaces an earlier one, so the sources go in from the last.
        let from_last = || sources.iter().rev();
        let mut matrix = Self {
            name: String::new(),
            former_name: String::new(),
            place,
            folder,
            target,
            environment: from_last()
                .flat_map(|source| &source.environment)
                .map(|(name, value)| (&**name, value))
                .collect(),
            params: from_last()
                .flat_map(|source| &source.params)
                .map(|(param, _)| (&*param.name, param))
                .collect(),
            flags: sources[0],
            keys: BTreeSet::new(),
            options: Options::of(&choices, is_a_model).map_err(|cause| place.error(cause))?,
            fit: None,
        };
        let used = matrix.used_names()?;
        matrix.params.retain(|name, _| used.contains(name));
        matrix.keys = matrix.params_used_as_keys();
        (matrix.name, matrix.former_name) = matrix.default_names()?;
        if let Some(chosen) = sources.iter().find_map(|source| source.name.as_ref()) {
            (matrix.name, matrix.former_name) = (chosen.clone(), chosen.clone());
        }
        Ok(matrix)
    }

    /// The name that the workload gets if none is chosen, and its former name. Rejects options that
    /// do not suit a command, or a model.
    fn default_names(&self) -> Result<(String, String), Failure> {
        Ok(match self.target {
            CommandOrModel::Command(words) => {
                let words = self.check_command(words)?;
                let folder = self.folder.unwrap_or(Path::new(""));
                (naming::of_command(&words, folder), naming::name_among(&words))
            }
            CommandOrModel::Model(..)
                if !self.options.method.abilities().caps_whole_process
                    || self.options.ready_url.is_some() =>
            {
                return Err(self
                    .place
                    .error("--model takes no --ready-url, and has no fraction to set"));
            }
            CommandOrModel::Model(model, _) => {
                (naming::of_model(&secrets::hide_keys(model)), naming::of_model(model))
            }
        })
    }

    /// Adds a few digits to the names that are alike only because a part that may be secret is left
    /// out.
    pub fn tell_namesakes_apart(all: &mut [Self]) {
        let counts = all.iter().map(|matrix| matrix.name.clone()).counts();
        for matrix in all.iter_mut().filter(|it| counts[&it.name] > 1 && it.name != it.former_name)
        {
            matrix.name = format!("{}-{}", matrix.name, naming::mark_of(&matrix.former_name));
        }
    }

    /// The names of the placeholders and model parameters that the workload uses. Fails on a
    /// placeholder in its command or environment that nothing fills.
    fn used_names(&self) -> Result<BTreeSet<&'a str>, Failure> {
        let (words, mut used) = match self.target {
            CommandOrModel::Command(words) => (&words[..], BTreeSet::new()),
            CommandOrModel::Model(..) => (&[][..], BTreeSet::from(PARAMETERS)),
        };
        for (template, place) in words.iter().chain(self.environment.values().copied()) {
            let is_known = |name: &str| {
                self.params.contains_key(name)
                    || per_trial_names(self.options.method).contains(&name)
            };
            if let Some(name) = template.names().find(|name| !is_known(name)) {
                if LIMIT_PLACEHOLDERS.contains(&name) {
                    return Err(
                        place.error(format!("{{{name}}} is filled only by the fraction method"))
                    );
                }
                let known = self.params.keys().map(|name| format!("{{{name}}}")).join(", ");
                return Err(place.error(format!(
                    "{{{name}}} is no parameter; this workload has {}. For the braces themselves, \
                     write {{{{{name}}}}}",
                    if known.is_empty() { "none" } else { &known }
                )));
            }
            used.extend(template.names());
        }
        let (server, prepare) = (self.server(), self.prepare());
        let scripts = server.iter().flat_map(Server::templates).chain(&prepare);
        let in_scripts: BTreeSet<_> = scripts.flat_map(Template::names).collect();
        used.extend(self.params.keys().filter(|name| in_scripts.contains(*name)));
        Ok(used)
    }

    /// Its server, if it has one, with no placeholder filled yet. Braces that name nothing are no
    /// error here, and stay as they are: a load's script often has some of its own.
    fn server(&self) -> Option<Server> {
        let template = |text: &String| Template::new(text.as_ref());
        Some(Server {
            ready_url: template(self.options.ready_url.as_ref()?),
            load: self.options.load.as_ref().map(template),
        })
    }

    /// The script of `--prepare`. As in a load, braces that name no parameter stay as they are.
    fn prepare(&self) -> Option<Template> {
        self.options.prepare.as_ref().map(|text| Template::new(text.as_ref()))
    }

    /// Its server with one case's `values`.
    fn server_with(&self, values: &Values) -> Result<Option<Server>, Failure> {
        let Some(Server { ready_url, load }) = self.server() else {
            return Ok(None);
        };
        let load = self.script_with(load, "the load", values)?;
        Ok(Some(Server { ready_url: ready_url.with(values), load }))
    }

    /// `script` with one case's `values`. Rejects a value that it would run as code.
    fn script_with(
        &self,
        script: Option<Template>,
        what: &str,
        values: &Values,
    ) -> Result<Option<Template>, Failure> {
        let mut names = script.iter().flat_map(Template::names);
        match names.find(|name| is_code(name, values)) {
            None => Ok(script.as_ref().map(|script| script.with(values))),
            Some(name) => Err(self.place.error(format!(
                "a shell would read {:?}, a value of {{{name}}}, as code. Pass it to {what} \
                 through env instead",
                self.label(name, &values[name])
            ))),
        }
    }

    /// Rejects a command under a method for host memory. Returns its words, with each parameter's
    /// name in place of a value.
    fn check_command(&self, templates: &[(Template, Place)]) -> Result<Vec<String>, Failure> {
        if self.options.method.measures_host_memory() {
            return Err(self.place.error(
                "the device cpu and the heap method are for --model. A command \
                 is measured on a GPU",
            ));
        }
        let labels = self.params.keys().map(|&name| (name.to_owned(), name.to_owned())).collect();
        Ok(templates
            .iter()
            .map(|(word, _)| word.fill(&labels).to_string_lossy().into_owned())
            .collect())
    }

    /// Its parameters that look like a range, each with that range or its mistake.
    pub fn ranges(&self) -> impl Iterator<Item = (&'a Param, Result<ValueRange, String>)> {
        self.params.values().filter_map(|&param| Some((param, param.range()?)))
    }

    /// Makes its range, if it has one, the parameter that `fit` varies under `cap`.
    pub fn vary_within(&mut self, cap: Mib) -> Result<(), Failure> {
        let has_a_valid_range = self.ranges().any(|(_, range)| range.is_ok());
        let mut goals = Vec::new();
        for (param, range) in self.ranges() {
            // Beside a valid range, a value such as `wait...` is text, and not a mistaken range.
            if has_a_valid_range && !param.has_a_digit_at_the_dots() {
                continue;
            }
            let range = range.map_err(|cause| self.place.error(cause))?;
            goals.push(FitGoal { parameter: param.name.clone(), range, cap });
        }
        if let [first, second, ..] = &goals[..] {
            return Err(self.place.error(format!(
                "{} and {} are both ranges, and fit searches one. Give the other a list, as in \
                 batch=1,8,32",
                first.parameter, second.parameter
            )));
        }
        self.fit = goals.pop();
        self.params.retain(|name, _| self.fit.as_ref().is_none_or(|it| it.parameter != *name));
        Ok(())
    }

    /// Whether the workload uses the parameter with this name.
    pub fn uses(&self, param: &str) -> bool {
        self.params.contains_key(param)
    }

    pub fn case_count(&self) -> usize {
        self.params.values().fold(1, |count, param| count.saturating_mul(param.values.len()))
    }

    /// Makes a case for each combination of the parameters' values.
    pub fn cases(&self) -> impl Iterator<Item = Result<Case, Failure>> {
        let choices = |param: &&'a Param| {
            param.values.iter().map(|value| (param.name.clone(), value.clone()))
        };
        self.params
            .values()
            .map(choices)
            .multi_cartesian_product()
            .map(|values| self.case(Values::from_iter(values)))
    }

    /// How `value` of the parameter `name` may be shown.
    fn label(&self, name: &str, value: &str) -> String {
        naming::of_value(name, value, self.keys.contains(name))
    }

    /// The parameters that stand where a key does, as in `--api-key {k}` or `HF_TOKEN = "{k}"`.
    fn params_used_as_keys(&self) -> BTreeSet<&'a str> {
        let words = if let CommandOrModel::Command(words) = self.target { &words[..] } else { &[] };
        let Options { ready_url, load, prepare, .. } = &self.options;
        let text = (words.iter().map(|(word, _)| word.text()))
            .chain(
                self.environment
                    .iter()
                    .map(|(name, (value, _))| format!("{name}={}", value.text())),
            )
            .chain([ready_url, load, prepare].into_iter().flatten().cloned())
            .join(" ");
        // A placeholder stands for a key if hiding the keys takes one of its uses away.
        let shown = secrets::hide_keys(&text);
        let uses_in = |text: &str, name: &str| text.matches(&format!("{{{name}}}")).count();
        let names = self.params.keys().copied();
        names.filter(|name| uses_in(&shown, name) < uses_in(&text, name)).collect()
    }

    /// Makes the case for one combination of the parameters' `values`.
    fn case(&self, mut values: Values) -> Result<Case, Failure> {
        let labels = values.iter().map(|(name, value)| (name.clone(), self.label(name, value)));
        let name = CaseName::new(&self.name, labels.collect());
        let whole = values.iter().map(|(name, value)| (name.clone(), printable(value)));
        let former_name = String::from(CaseName::new(&self.former_name, whole.collect()));
        let environment = (self.environment.iter())
            .map(|(&name, (value, _))| (name.to_owned(), value.with(&values)))
            .collect();
        let server = self.server_with(&values)?;
        let prepare = self.script_with(self.prepare(), "--prepare", &values)?;
        let (workload, place) = match self.target {
            CommandOrModel::Command(words) => (self.command(words, &values)?, self.place),
            CommandOrModel::Model(model, place) => {
                // A model is prepared for the lowest value of a range.
                let lowest = |goal: &FitGoal| (goal.parameter.clone(), goal.range.low.to_string());
                values.extend(self.fit.iter().map(lowest));
                values.retain(|name, _| PARAMETERS.contains(&name.as_str()));
                (Workload::Model { name: model.clone(), values }, place)
            }
        };
        Ok(Case {
            estimating: None,
            former_name: Some(former_name).filter(|former| *former != *name),
            name,
            flags: self.flags.choices.trial.clone(),
            flagged_params: self.flags.params.iter().map(|(param, _)| param.name.clone()).collect(),
            place: place.clone(),
            workload,
            environment,
            folder: self.folder.map(Path::to_owned),
            server,
            prepare,
            options: self.options.clone(),
            fit: self.fit.clone(),
            // `RunPlan` fills these two in, once it has all the cases.
            shard: None,
            total_cases: 1,
        })
    }

    /// The command with one case's `values` filled in. Rejects an empty command, a container
    /// client, and a value that a shell would read as code.
    fn command(
        &self,
        templates: &[(Template, Place)],
        values: &Values,
    ) -> Result<Workload, Failure> {
        let command = templates.iter().map(|(word, _)| word.with(values)).collect_vec();
        let words = command.iter().map(Template::text).collect_vec();
        if words.first().is_none_or(String::is_empty) {
            return Err(self.place.error("the command is empty"));
        }
        containers::refuse(&words).map_err(|failure| self.place.blame(failure))?;
        let scripts = shells::script_positions(&words).map(|position| &templates[position]);
        let mut placeholders =
            scripts.flat_map(|(script, place)| script.names().map(move |name| (name, place)));
        if let Some((name, place)) = placeholders.find(|&(name, _)| is_code(name, values)) {
            return Err(place.error(format!(
                "a shell would read {:?}, a value of {{{name}}}, as code. Pass it beside the \
                 script instead: sh -c '... \"$1\"' sh {{{name}}}",
                self.label(name, &values[name])
            )));
        }
        Ok(Workload::Command(command))
    }
}

/// Whether the parameter `name` has a value that a shell could read as code.
fn is_code(name: &str, values: &Values) -> bool {
    values.get(name).is_some_and(|value| !shells::is_shell_safe(value))
}
