//! What differs in how two rows were measured.

use crate::io::exit::Status;
use crate::io::words::or_empty;
use crate::results::Summary;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// Reads one field of a row as text.
type Pick = fn(&Summary) -> String;

/// A line for each thing that differs, such as the GPU, the driver, a setting or a library.
pub fn differences(before: &Summary, after: &Summary) -> Vec<String> {
    let plain: [(&str, Pick); 13] = [
        ("status", |row| row.status.words().into()),
        ("GPU", |row| row.gpu_name.clone().unwrap_or_default()),
        ("usable MiB", |row| or_empty(row.gpu_total_mib)),
        ("driver", |row| row.driver_version.clone()),
        ("method", |row| row.method.name().into()),
        ("framework's fraction", |row| or_empty(row.framework_fraction)),
        ("runtime", |row| row.runtime.clone()),
        ("--max", |row| or_empty(row.max_mib)),
        ("first run", |row| or_empty(row.first_run_mib)),
        ("slowdown", |row| or_empty(row.slowdown)),
        ("figures", |row| row.figures.clone().into()),
        ("failing windows", |row| row.windows.clone()),
        ("warnings", |row| crate::warnings::titles(row.warning_codes())),
    ];
    let mut lines = plain
        .iter()
        .filter_map(|(what, pick)| line(what, &pick(before), &pick(after)))
        .collect_vec();
    lines.extend(by_key("setting", [before, after].map(|row| pairs(&row.settings))));
    lines.extend(by_key("condition", [before, after].map(|row| pairs(&row.conditions))));
    lines.extend(by_key("variable", [before, after].map(|row| pairs(&row.environment))));
    // A run that failed recorded no libraries.
    if before.status == Status::Ok && after.status == Status::Ok {
        lines.extend(by_key("library", [before, after].map(|row| libraries(&row.libraries))));
    }
    lines
}

/// Words one difference, if there is one. An empty value means that the side lacks it.
fn line(what: &str, before: &str, after: &str) -> Option<String> {
    match (before, after) {
        _ if before == after => None,
        (_, "") => Some(format!("{what}: only in A ({before})")),
        ("", _) => Some(format!("{what}: only in B ({after})")),
        _ => Some(format!("{what}: {before} in A, {after} in B")),
    }
}

/// A line for each key whose value differs between the two sides.
fn by_key(kind: &str, [before, after]: [BTreeMap<&str, String>; 2]) -> Vec<String> {
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let value =
        |side: &BTreeMap<&str, String>, key: &str| side.get(key).cloned().unwrap_or_default();
    keys.into_iter()
        .filter_map(|key| line(&format!("{kind} {key}"), &value(&before, key), &value(&after, key)))
        .collect()
}

/// Parses a list of `key=value;...`, with a word in place of a missing or empty value.
fn pairs(list: &str) -> BTreeMap<&str, String> {
    let pairs =
        list.split_terminator(';').map(|pair| pair.split_once('=').unwrap_or((pair, "set")));
    pairs
        .map(|(key, value)| (key, if value.is_empty() { "empty" } else { value }.to_owned()))
        .collect()
}

/// Groups library files by family, so that cuDNN's many parts count as one. `libcuda` is left out,
/// since the driver has its own line.
fn libraries(list: &str) -> BTreeMap<&str, String> {
    let families = list
        .split_terminator(';')
        .sorted()
        .into_group_map_by(|file| file.split(['.', '_']).next().unwrap_or(file));
    families
        .into_iter()
        .filter(|(family, _)| *family != "libcuda")
        .map(|(family, files)| (family, files.join(" + ")))
        .collect()
}
