//! The rulings as GitHub's workflow commands.

use crate::gate::Ruling;
use itertools::Itertools;
use std::path::Path;

/// GitHub shows ten of each kind for a step, so the worst come first.
pub fn lines(rulings: &[Ruling]) -> Vec<String> {
    let of_case = |ruling: &Ruling| {
        let error = (!ruling.verdict.is_a_pass()).then_some(("error", &ruling.message));
        let warnings = ruling.warnings.iter().map(|warning| ("warning", warning));
        let all = error.into_iter().chain(warnings).chain(ruling.hint.iter().map(|hint| ("notice", hint)));
        all.map(|(kind, text)| line(kind, ruling, text)).collect_vec()
    };
    rulings.iter().sorted_by_key(|ruling| ruling.verdict).flat_map(of_case).collect()
}

fn line(kind: &str, ruling: &Ruling, text: &str) -> String {
    let place = ruling
        .place
        .file_and_line()
        .map(|(file, line)| format!("file={},line={line},", property(&in_workspace(file))));
    let title = property(&format!("minvram: {}", ruling.case));
    format!(
        "::{kind} {}title={title}::{}",
        place.unwrap_or_default(),
        data(&format!("{}: {text}", ruling.case))
    )
}

/// GitHub finds a file by its path in the repository.
fn in_workspace(file: &str) -> String {
    let within = || {
        let workspace = Path::new(&std::env::var_os("GITHUB_WORKSPACE")?).canonicalize().ok()?;
        Some(Path::new(file).canonicalize().ok()?.strip_prefix(workspace).ok()?.display().to_string())
    };
    within().unwrap_or(file.to_owned())
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
