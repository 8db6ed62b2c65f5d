//! Chooses a name for a workload that was given none.

use super::file_name;
use crate::io::console::printable;
use std::ffi::OsStr;
use std::path::Path;

/// Names a command after its script or Python module, or else its program: `python3` says little.
pub fn of_command(words: &[String]) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_named_after_its_script_module_or_program() {
        let names = [
            ("python3 -u models/resnet50.py --batch 8", "resnet50"),
            ("python -m vision.infer", "vision.infer"),
            ("./build/llama-cli -m model.gguf", "llama-cli"),
        ];
        for (command, name) in names {
            assert_eq!(of_command(&command.split(' ').map(String::from).collect::<Vec<_>>()), name);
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
