//! Turns what the user typed into a case to measure.

mod containers;

use crate::exit::{Failure, Status};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// One workload with one set of parameters.
pub struct Case {
    pub name: String,
    /// Never empty.
    pub command: Vec<OsString>,
}

impl Case {
    pub fn new(name: Option<String>, command: Vec<OsString>) -> Result<Self, Failure> {
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        if words.first().is_none_or(String::is_empty) {
            return Err(Failure::BadInput("the command is empty".into()));
        }
        containers::refuse(&words)?;
        Ok(Self { name: name.unwrap_or_else(|| default_name(&words)), command })
    }

    /// The command as a shell would read it back.
    pub fn quoted_command(&self) -> String {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
    }

    pub fn cannot_start(&self, error: &std::io::Error) -> Failure {
        let program = self.command[0].to_string_lossy();
        let cause = match error.kind() {
            std::io::ErrorKind::NotFound if Path::new(&*program).is_file() && program.contains('/') => {
                "the interpreter that it names is missing (a script saved with Windows line ends does this)"
                    .into()
            }
            std::io::ErrorKind::NotFound if Path::new(&*program).is_file() => {
                format!("no such command. For the file in this folder, write ./{program}")
            }
            std::io::ErrorKind::NotFound if program.contains([' ', '=']) => {
                "no such command. Give the program and its arguments as separate words, or use sh -c or env"
                    .into()
            }
            std::io::ErrorKind::NotFound => "no such command".into(),
            _ => error.to_string(),
        };
        Status::WorkloadFailed.because(format!("cannot start {program:?}: {cause}"))
    }
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The script's name where there is one, since `python3` says little.
fn default_name(words: &[String]) -> String {
    let is_script = |word: &&String| word.ends_with(".py") || word.ends_with(".sh");
    let module =
        || words.windows(2).find(|pair| file_name(&words[0]).starts_with("python") && pair[0] == "-m");
    let name = match (words.iter().find(is_script), module()) {
        (Some(script), _) => Path::new(script).file_stem().and_then(OsStr::to_str).unwrap_or(script),
        (None, Some(pair)) => &pair[1],
        (None, None) => file_name(&words[0]),
    };
    crate::console::printable(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_is_named_after_its_script_module_or_program() {
        let names = [
            ("python3 -u models/resnet50.py --batch 8", "resnet50"),
            ("python -m vision.infer", "vision.infer"),
            ("./build/llama-cli -m model.gguf", "llama-cli"),
        ];
        for (command, name) in names {
            let case = Case::new(None, command.split(' ').map(OsString::from).collect()).unwrap();
            assert_eq!(case.name, name);
        }
    }
}
