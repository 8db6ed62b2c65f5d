//! Builds the `minvram run` command with which a user can try an answer out.

use crate::cap::{Device, Method};
use crate::executor::PreparedCase;
use crate::io::size::Mib;
use crate::scenario::{self, DEFAULT_SETTLE, Server, Workload};
use humantime::format_duration;

/// The shell command that runs the case once under `cap`.
pub fn command(PreparedCase { case, machine, .. }: &PreparedCase, cap: Mib) -> String {
    let method = case.options.method;
    // Placeholders are filled only in the command, so a variable that holds one is set there.
    let per_trial: Vec<_> =
        case.environment.iter().filter(|(_, value)| value.has_placeholder()).collect();
    let fixed = case.fixed_variables();
    let mut words = Vec::new();
    if case.folder.is_some() || !fixed.is_empty() {
        words.push("env".to_owned());
        words.extend(
            case.folder.iter().flat_map(|folder| ["-C".into(), folder.to_string_lossy().into()]),
        );
        words.extend(fixed.iter().map(|(name, value)| format!("{name}={value}")));
    }
    words.extend(["minvram", "run", "--cap", &format!("{cap}MiB")].map(String::from));
    if method != Method::default_for(method.device()) {
        words.extend(["--method", method.name()].map(String::from));
    } else if method.device() != Device::default() {
        words.extend(["--device", method.device().name()].map(String::from));
    }
    if machine.is_pinned {
        words.extend(["--gpu".into(), machine.cards[0].index.to_string()]);
    }
    if let Some(Server { ready_url, load }) = &case.server {
        words.extend(["--ready-url".into(), ready_url.retyped(method)]);
        words.extend(load.iter().flat_map(|load| ["--load".into(), load.retyped(method)]));
        if case.options.settle != DEFAULT_SETTLE {
            words.extend(["--settle".into(), format_duration(case.options.settle).to_string()]);
        }
    }
    words.extend(case.options.cold.then(|| "--cold".into()));
    words.extend(case.prepare.iter().flat_map(|it| ["--prepare".into(), it.retyped(method)]));
    match &case.workload {
        Workload::Command(command) => {
            words.push("--".into());
            words.extend((!per_trial.is_empty()).then(|| "env".into()));
            words.extend(
                per_trial.iter().map(|(name, value)| format!("{name}={}", value.retyped(method))),
            );
            words.extend(command.iter().map(|word| word.retyped(method)));
        }
        Workload::Model { name, values } => {
            words.extend(["--model".into(), name.clone()]);
            let chosen = [
                ("--runtime", case.options.runtime.map(|it| it.to_string())),
                ("--python", case.options.python.clone()),
            ];
            words.extend(
                chosen.into_iter().filter_map(|(flag, it)| Some([flag.into(), it?])).flatten(),
            );
            words.extend(
                values
                    .iter()
                    .flat_map(|(name, value)| ["--param".into(), format!("{name}={value}")]),
            );
        }
    }
    scenario::quoted(&words)
}
