//! `minvram completions`.

use crate::bench::Bench;

fn offered_by_bash(typed: &str) -> Vec<String> {
    let bench = Bench::new();
    let script = format!(
        r#"source <(minvram completions bash)
        COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _minvram minvram "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
    );
    bench.write("complete.sh", script);
    bench
        .shell("bash complete.sh")
        .expect(0, "")
        .stdout
        .split_whitespace()
        .map(String::from)
        .collect()
}

#[test]
fn bash_completes_commands_options_and_values() {
    assert_eq!(offered_by_bash("minvram fi"), ["find", "fit"]);
    assert_eq!(offered_by_bash("minvram check --ba"), ["--baseline"]);
    assert_eq!(offered_by_bash("minvram find --method b"), ["ballast"]);
    assert_eq!(offered_by_bash("minvram plan --catalogue comp"), ["complete.sh"]);
    assert_eq!(offered_by_bash("minvram plan --gpus comp"), ["comp"]);
    // These two take text, which may name a file.
    for option in ["--model", "--load"] {
        assert_eq!(offered_by_bash(&format!("minvram find {option} comp")), ["complete.sh"]);
    }
}

#[test]
fn no_shell_is_offered_a_hidden_command() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = Bench::new().minvram(&format!("completions {shell}")).expect(0, "").stdout;
        assert!(script.contains("ready-url") && !script.contains("internal"), "{shell}");
    }
    Bench::new().minvram("completions tcsh").expect(2, "bash");
}
