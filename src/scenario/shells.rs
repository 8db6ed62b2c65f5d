//! Keeps users' text from being read as shell code.

use super::file_name;

const SHELLS: [&str; 9] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"];

/// The position of the script in `... sh -c SCRIPT ...`.
pub fn script_position(words: &[String]) -> Option<usize> {
    let shell = words.iter().position(|word| SHELLS.contains(&file_name(word)))?;
    let is_flag = |position: usize| words[position].starts_with(['-', '+']);
    let takes_script = |&position: &usize| {
        let word = &words[position];
        word.starts_with('-') && !word.starts_with("--") && word.contains('c')
    };
    let flag = (shell + 1..words.len()).find(takes_script)?;
    // As in `-o pipefail`.
    let is_options_name = |position: usize| is_flag(position - 1) && words[position - 1].ends_with('o');
    (flag + 1..words.len()).find(|&position| !is_flag(position) && !is_options_name(position))
}

/// Whether a shell reads `value` as itself, inside any quotes or none.
pub fn is_inert(value: &str) -> bool {
    !value.is_empty()
        && value.chars().all(|character| character.is_alphanumeric() || "_-+.,:/=@%".contains(character))
}

/// A command as a shell would read it back.
pub fn quoted(words: &[String]) -> String {
    let quote = |word: &String| {
        if is_inert(word) { word.clone() } else { shlex::try_quote(word).unwrap_or_default().into() }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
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
            ("python3 -c code", None),
            ("bash run.sh --batch 8", None),
        ];
        for (command, position) in commands {
            let words: Vec<_> = command.split(' ').map(String::from).collect();
            assert_eq!(script_position(&words), position, "{command}");
        }
    }
}
