//! Keeps users' text from being read as shell code.

use itertools::Itertools;

const SHELLS: [&str; 9] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"];
/// Programs that hand the word after `-c` to a shell.
const SHELL_STARTERS: [&str; 4] = ["flock", "su", "runuser", "script"];

/// A command's word without the folders in it.
pub fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The positions of the words that a shell runs, as in `sh -c SCRIPT`.
pub fn script_positions(words: &[String]) -> impl Iterator<Item = usize> {
    (0..words.len()).filter_map(|program| script_of(words, program))
}

/// The position of the script that the word at `program` runs, if that is a shell or starts one.
pub fn script_of(words: &[String], program: usize) -> Option<usize> {
    let (name, arguments) = (file_name(&words[program]), &words[program + 1..]);
    let script = if SHELLS.contains(&name) {
        shells_script(arguments)?
    } else if SHELL_STARTERS.contains(&name) {
        1 + arguments.iter().position(|word| word == "-c" || word == "--command")?
    } else {
        return None;
    };
    Some(program + 1 + script).filter(|&position| position < words.len())
}

/// The position of the script among a shell's `arguments`. The first operand is a script if `-c`
/// came before it, and else a file's name.
fn shells_script(arguments: &[String]) -> Option<usize> {
    let (mut has_c, mut awaits_option_name) = (false, false);
    for (position, word) in arguments.iter().enumerate() {
        if !word.starts_with(['-', '+']) && !awaits_option_name {
            return has_c.then_some(position);
        }
        let letters =
            word.strip_prefix(['-', '+']).filter(|letters| !letters.starts_with('-')).unwrap_or("");
        has_c |= letters.contains('c');
        // The word after -o or -O names an option, as in `-o pipefail`.
        awaits_option_name = letters.contains(['o', 'O']);
    }
    None
}

/// Whether a shell reads `value` as itself, inside any quotes or none.
pub fn is_shell_safe(value: &str) -> bool {
    !value.is_empty()
        && value
            .chars()
            .all(|character| character.is_alphanumeric() || "_-+.,:/=@%".contains(character))
}

/// Joins a command's words, quoted so that a shell would read them back the same.
pub fn quoted(words: &[String]) -> String {
    let quote = |word: &String| {
        if is_shell_safe(word) {
            word.clone()
        } else {
            shlex::try_quote(word).unwrap_or_default().into()
        }
    };
    words.iter().map(quote).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_among_flags_and_wrappers() {
        let commands = [
            ("sh -c SCRIPT name argument", Some(2)),
            ("env A=1 /bin/bash -euo pipefail -c SCRIPT", Some(6)),
            ("bash -ce -o pipefail -- SCRIPT", Some(5)),
            ("bash -c -O extglob SCRIPT", Some(4)),
            ("flock lock -c SCRIPT", Some(3)),
            ("su -c", None),
            ("python3 -c code", None),
            ("bash run.sh -config file", None),
        ];
        for (command, position) in commands {
            let words: Vec<_> = command.split(' ').map(String::from).collect();
            assert_eq!(script_positions(&words).next(), position, "{command}");
        }
    }
}
