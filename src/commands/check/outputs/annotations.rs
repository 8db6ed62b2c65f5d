//! The results as GitHub's workflow commands, which show as annotations.

use crate::commands::check::CheckResult;
use itertools::Itertools;
use std::fmt::Display;
use std::path::Path;

/// Makes a command for each failure, line that grew, warning and hint. GitHub shows only ten of
/// each kind for a step, so the worst cases come first.
pub fn lines(results: &[CheckResult]) -> Vec<String> {
    let of_case = |result: &CheckResult| {
        let error = (!result.verdict.is_a_pass()).then(|| line("error", result, &result.message));
        let warnings = result.warnings.iter().map(|warning| line("warning", result, warning));
        let hint = result.hint.iter().map(|hint| line("notice", result, hint));
        let grown = result.grown.iter().map(|grown| {
            let place = grown.path.to_str().zip(grown.line.map(|line| line as usize));
            line_at(
                place.or(result.place.file_and_line()),
                "error",
                result,
                format!("grew: {}", grown.words('+')),
            )
        });
        error.into_iter().chain(grown).chain(warnings).chain(hint).collect_vec()
    };
    results.iter().sorted_by_key(|result| result.verdict).flat_map(of_case).collect()
}

/// One command of `kind`, which points at the case's file and line if it has them.
fn line(kind: &str, result: &CheckResult, text: impl Display) -> String {
    line_at(result.place.file_and_line(), kind, result, text)
}

fn line_at(
    place: Option<(&str, usize)>,
    kind: &str,
    result: &CheckResult,
    text: impl Display,
) -> String {
    let place =
        place.map(|(file, line)| format!("file={},line={line},", property(&in_workspace(file))));
    let title = property(&format!("minvram: {}", result.case));
    format!(
        "::{kind} {}title={title}::{}",
        place.unwrap_or_default(),
        data(&format!("{}: {text}", result.case))
    )
}

/// Makes `file` relative to the repository if it can, since GitHub finds a file by that path.
fn in_workspace(file: &str) -> String {
    let within = || {
        let workspace = Path::new(&std::env::var_os("GITHUB_WORKSPACE")?).canonicalize().ok()?;
        Some(
            Path::new(file)
                .canonicalize()
                .ok()?
                .strip_prefix(workspace)
                .ok()?
                .display()
                .to_string(),
        )
    };
    within().unwrap_or(file.to_owned())
}

/// Escapes a command's message.
fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// Escapes the value of a command's property.
fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
