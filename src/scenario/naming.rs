//! Chooses the name of a workload that was given none, and the labels of its parameters' values.
//!
//! Names go into files that people commit and share, so no secret may get into one.

use super::shard::stable_hash;
use super::shells::file_name;
use crate::io::console::printable;
use crate::io::secrets::{self, HIDDEN};
use std::ffi::OsStr;
use std::path::Path;

/// Names a command after its script or Python module, or else its program: `python3` says little.
/// It runs in `folder`.
pub fn of_command(words: &[String], folder: &Path) -> String {
    // A word that is no file may be a whole line for a shell, with variables and keys in it.
    let parts_of = |word: &str| -> Vec<String> {
        if folder.join(word).is_file() {
            return vec![word.into()];
        }
        let parts = word.split(|it: char| it.is_whitespace() || ";&|".contains(it));
        parts.filter(|part| !part.is_empty()).map(String::from).collect()
    };
    let is_no_setting = |part: &String| !part.contains('=') || folder.join(part).is_file();
    // What follows a variable or a space may be a value, so the program is only what comes first.
    let first = words.first().and_then(|word| parts_of(word).into_iter().next());
    let program = first.filter(is_no_setting).unwrap_or("command".into());
    let last_parts = words.iter().skip(1).filter_map(|word| parts_of(word).pop());
    let mut harmless_words = vec![program];
    harmless_words.extend(last_parts.filter(is_no_setting));
    name_among(&harmless_words)
}

/// The stem of the first script among `words`, or the module after `-m`, or else the first word.
///
/// Given a command's whole words, it gives the name that a baseline of version 0.6 has for it.
pub fn name_among(words: &[String]) -> String {
    let program = words.first().map_or("", |word| file_name(word));
    let is_script = |word: &&String| word.ends_with(".py") || word.ends_with(".sh");
    let module = || words.windows(2).find(|pair| program.starts_with("python") && pair[0] == "-m");
    printable(match (words.iter().find(is_script), module()) {
        (Some(script), _) => {
            Path::new(script).file_stem().and_then(OsStr::to_str).unwrap_or(script)
        }
        (None, Some(pair)) => &pair[1],
        (None, None) => program,
    })
}

/// Names a model after its file or folder. The folders above that differ between machines.
pub fn of_model(model: &str) -> String {
    let says_little =
        |part: &&str| ["", ".", "..", "config.json", "model.safetensors"].contains(part);
    let name = model.rsplit('/').find(|part| !says_little(part)).unwrap_or("model");
    printable(name.strip_suffix(".gguf").unwrap_or(name))
}

/// How `value` of the parameter `name` reads in a case's name. `stands_for_a_key` says that the command
/// takes it where a key goes.
pub fn of_value(name: &str, value: &str, stands_for_a_key: bool) -> String {
    match secrets::may_be_a_key(name, value, stands_for_a_key) {
        true => format!("{HIDDEN}{}", mark_of(value)),
        false => super::case_name::escaped(&printable(value)),
    }
}

/// Four digits that tell hidden texts apart, so that no case takes another's baseline. They are too few
/// to give a key away.
pub fn mark_of(hidden: &str) -> String {
    format!("{:04x}", stable_hash(hidden.as_bytes()) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_named_after_its_script_module_or_program() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("my lr=1.py"), "").unwrap();
        let names = [
            ("python3 -u models/resnet50.py --batch 8", "resnet50"),
            ("python -m vision.infer", "vision.infer"),
            ("./build/llama-cli -m model.gguf", "llama-cli"),
            ("python3 'my lr=1.py'", "my lr=1"),
            ("sh -c 'KEY=abc python3 infer.py'", "infer"),
            ("sh -c 'login abc;./infer.sh'", "infer"),
            ("env KEY=a/b.py python3 infer.py", "infer"),
            ("KEY=a/b ./infer", "command"),
            ("'./infer --key a/b'", "infer"),
        ];
        for (command, name) in names {
            assert_eq!(of_command(&shlex::split(command).unwrap(), folder.path()), name);
        }
    }

    #[test]
    fn a_model_is_named_after_its_folder_or_file() {
        let names = [
            ("Qwen/Qwen3-8B", "Qwen3-8B"),
            ("/data/tiny/config.json", "tiny"),
            ("a/q4.gguf", "q4"),
            ("./", "model"),
        ];
        for (model, name) in names {
            assert_eq!(of_model(model), name);
        }
    }
}
