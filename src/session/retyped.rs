//! Builds the command with which a user can run a case again: to try an answer out, or to settle an
//! estimate.
//!
//! The line often ends up in a CI log. So it names a scenario file and repeats nothing of its `env` or
//! its command, and a word in capitals stands for any other part that may hold a secret.

use super::PreparedCase;
use crate::cap::{Device, Method};
use crate::io::secrets::if_harmless;
use crate::io::size::Mib;
use crate::scenario::{Case, DEFAULT_SETTLE, Template, Values, Workload, quoted};
use humantime::format_duration;
use itertools::Itertools;

/// The shell command that runs the case once under `cap`.
pub fn run_command(prepared: &PreparedCase, cap: Mib) -> String {
    command(prepared, &["run", "--cap", &format!("{cap}MiB")], &Values::new())
}

/// The shell command that searches for the case's minimum, with these `values` of what `fit` varies.
pub fn find_command(prepared: &PreparedCase, values: &Values) -> String {
    command(prepared, &["find"], values)
}

fn command(
    PreparedCase { case, machine, .. }: &PreparedCase,
    start: &[&str],
    values: &Values,
) -> String {
    let (options, method) = (&case.options, case.options.method);
    let mut words = Vec::from_iter(["minvram"].iter().chain(start).map(|word| word.to_string()));
    if method != Method::default_for(method.device()) && !method.is_an_estimate() {
        words.extend(["--method", method.name()].map(String::from));
    } else if method.device() != Device::default() {
        words.extend(["--device", method.device().name()].map(String::from));
    }
    if machine.is_pinned {
        words.extend(["--gpu".into(), machine.cards[0].index.to_string()]);
    }
    if case.server.is_some() && options.settle != DEFAULT_SETTLE {
        words.extend(["--settle".into(), format_duration(options.settle).to_string()]);
    }
    words.extend(options.cold.then(|| "--cold".into()));
    words.extend(script_flags(case));
    if case.model().is_some() {
        words.extend(options.runtime.iter().flat_map(|it| ["--runtime".into(), it.to_string()]));
        words.extend(options.python.iter().flat_map(|it| ["--python".into(), it.clone()]));
        let shown = |it: &String| if_harmless(it.clone()).unwrap_or("ARGS".into());
        words.extend(
            case.flags.engine_args.iter().flat_map(|it| ["--engine-args".into(), shown(it)]),
        );
    }
    let mut params = case.name.param_flags(|name, _| case.flagged_params.contains(name));
    params.extend(
        values.iter().flat_map(|(name, value)| ["--param".into(), format!("{name}={value}")]),
    );
    match (case.scenario(), &case.workload) {
        (Some(file), _) => words.extend(params.into_iter().chain([file.into()])),
        (None, Workload::Model { name, .. }) => {
            words.extend(["--model".into(), name.clone()]);
            words.extend(params);
        }
        (None, Workload::Command(command)) => {
            let command =
                quoted(&command.iter().map(|word| word.with(values).retyped(method)).collect_vec());
            return format!("{} -- {}", quoted(&words), shown(case, command, "COMMAND"));
        }
    }
    quoted(&words)
}

/// The flags for the address and scripts that the command line gave.
fn script_flags(case: &Case) -> impl Iterator<Item = String> {
    let (flags, server) = (&case.flags, case.server.as_ref());
    let all = [
        ("--ready-url", "URL", &flags.ready_url, server.map(|it| &it.ready_url)),
        ("--load", "SCRIPT", &flags.load, server.and_then(|it| it.load.as_ref())),
        ("--prepare", "SCRIPT", &flags.prepare, case.prepare.as_ref()),
    ];
    let flag =
        |(flag, stand_in, written, filled): (&str, _, &Option<String>, Option<&Template>)| {
            // A scenario fills in its parameters again.
            let text = match case.scenario() {
                Some(_) => written.clone()?,
                None => filled?.retyped(case.options.method),
            };
            Some([flag.to_owned(), shown(case, text, stand_in)])
        };
    all.into_iter().filter_map(flag).flatten()
}

/// `text`, or `stand_in` if it may hold a secret, such as the value of a hidden parameter.
fn shown(case: &Case, text: String, stand_in: &str) -> String {
    let may_have_one_filled_in = case.scenario().is_none() && case.name.hides_a_value();
    if_harmless(text).filter(|_| !may_have_one_filled_in).unwrap_or(stand_in.into())
}
