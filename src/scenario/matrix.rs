//! Merges a workload's sources, and expands its parameters into cases.

use super::entry::{Entry, Target};
use super::options::Options;
use super::params::{PER_TRIAL, Param, Template, Values};
use super::{Case, Workload, containers, names, shells};
use crate::cap::Device;
use crate::console::printable;
use crate::exit::Failure;
use crate::models::PARAMETERS;
use crate::text_file::Place;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub struct Matrix<'a> {
    pub name: String,
    pub place: &'a Place,
    folder: Option<&'a Path>,
    target: &'a Target,
    environment: BTreeMap<&'a str, &'a (Template, Place)>,
    /// Only those that this workload uses: another would just repeat its cases.
    params: BTreeMap<&'a str, &'a Param>,
    options: Options,
}

impl<'a> Matrix<'a> {
    /// The first of `sources` to give a key wins. `place` is the workload's own.
    pub fn new(sources: &[&'a Entry], place: &'a Place, folder: Option<&'a Path>) -> Result<Self, Failure> {
        let target = (sources.iter().find_map(|source| source.target.as_ref()))
            .ok_or_else(|| place.error("a workload needs a command or a model"))?;
        let choices = sources.iter().map(|source| &source.choices).collect_vec();
        let from_last = || sources.iter().rev();
        let mut matrix = Self {
            name: String::new(),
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
            options: Options::of(&choices).map_err(|cause| place.error(cause))?,
        };
        let used = matrix.used_names()?;
        matrix.params.retain(|name, _| used.contains(name));
        let default_name = match target {
            Target::Command(words) => names::of_command(&matrix.check_command(words)?),
            Target::Model(model, _) => names::of_model(model),
        };
        matrix.name = sources.iter().find_map(|source| source.name.clone()).unwrap_or(default_name);
        Ok(matrix)
    }

    fn used_names(&self) -> Result<BTreeSet<&'a str>, Failure> {
        let (words, mut used) = match self.target {
            Target::Command(words) => (&words[..], BTreeSet::new()),
            Target::Model(..) => (&[][..], BTreeSet::from(PARAMETERS)),
        };
        for (template, place) in words.iter().chain(self.environment.values().copied()) {
            let is_known = |name: &str| self.params.contains_key(name) || PER_TRIAL.contains(&name);
            if let Some(name) = template.names().find(|name| !is_known(name)) {
                let known = self.params.keys().map(|name| format!("{{{name}}}")).join(", ");
                return Err(place.error(format!(
                    "{{{name}}} is no parameter; this workload has {}. For the braces themselves, write {{{{{name}}}}}",
                    if known.is_empty() { "none" } else { &known }
                )));
            }
            used.extend(template.names());
        }
        Ok(used)
    }

    /// Returns the words, with each placeholder's name in place of a value.
    fn check_command(&self, templates: &[(Template, Place)]) -> Result<Vec<String>, Failure> {
        if self.options.method.device() == Device::Cpu {
            return Err(self.place.error(
                "the device cpu and the heap method are for built-in models (--model). A command is measured on a GPU",
            ));
        }
        let labels = self.params.keys().map(|&name| (name.to_owned(), name.to_owned())).collect();
        Ok(templates.iter().map(|(word, _)| word.fill(&labels).to_string_lossy().into_owned()).collect())
    }

    pub fn uses(&self, param: &str) -> bool {
        self.params.contains_key(param)
    }

    pub fn case_count(&self) -> usize {
        self.params.values().fold(1, |count, param| count.saturating_mul(param.values.len()))
    }

    pub fn cases(&self) -> impl Iterator<Item = Result<Case, Failure>> {
        let choices =
            |param: &&'a Param| param.values.iter().map(|value| (param.name.clone(), value.clone()));
        self.params
            .values()
            .map(choices)
            .multi_cartesian_product()
            .map(|values| self.case(Values::from_iter(values)))
    }

    fn case(&self, mut values: Values) -> Result<Case, Failure> {
        let labels = values.iter().map(|(name, value)| format!("{name}={}", printable(value))).join(",");
        let name = if values.is_empty() { self.name.clone() } else { format!("{}[{labels}]", self.name) };
        let environment = (self.environment.iter())
            .map(|(&name, (value, _))| (name.to_owned(), value.with(&values)))
            .collect();
        let (workload, place) = match self.target {
            Target::Command(words) => (self.command(words, &values)?, self.place),
            Target::Model(model, place) => {
                values.retain(|name, _| PARAMETERS.contains(&name.as_str()));
                (Workload::Model { name: model.clone(), values }, place)
            }
        };
        let (folder, options) = (self.folder.map(Path::to_owned), self.options.clone());
        Ok(Case { name, place: place.clone(), workload, environment, folder, options })
    }

    fn command(&self, templates: &[(Template, Place)], values: &Values) -> Result<Workload, Failure> {
        let command = templates.iter().map(|(word, _)| word.with(values)).collect_vec();
        let words = command.iter().map(Template::text).collect_vec();
        if words.first().is_none_or(String::is_empty) {
            return Err(self.place.error("the command is empty"));
        }
        containers::refuse(&words).map_err(|failure| self.place.blame(failure))?;
        let scripts = shells::script_positions(&words).map(|position| &templates[position]);
        let mut placeholders =
            scripts.flat_map(|(script, place)| script.names().map(move |name| (name, place)));
        let is_code = |name: &str| values.get(name).is_some_and(|value| !shells::is_inert(value));
        if let Some((name, place)) = placeholders.find(|&(name, _)| is_code(name)) {
            return Err(place.error(format!(
                "a shell would read {:?}, a value of {{{name}}}, as code. Pass it beside the script instead: \
                 sh -c '... \"$1\"' sh {{{name}}}",
                values[name]
            )));
        }
        Ok(Workload::Command(command))
    }
}
