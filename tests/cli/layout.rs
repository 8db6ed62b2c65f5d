//! The source keeps to the layers that `src/main.rs` lists, and no files import each other.

use crate::bench::ROOT;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The code of each module, without its comments and tests, by its path, such as `crate::io::size`.
static MODULES: LazyLock<BTreeMap<String, String>> =
    LazyLock::new(|| modules(&Path::new(ROOT).join("src"), "crate"));

/// For each module, the other modules that define what its code uses.
static USES: LazyLock<BTreeMap<&str, BTreeSet<String>>> = LazyLock::new(|| {
    let imports = MODULES.iter().map(|(module, code)| (&**module, imports(code))).collect();
    MODULES.keys().map(|module| (&**module, modules_used_by(module, &imports))).collect()
});

static USE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^ *(?:pub )?use ([^;]+);").unwrap());
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\.?)(\w+(?:::\w+)*)").unwrap());

/// The path that each imported name stands for.
type Imports = BTreeMap<String, String>;

fn modules(folder: &Path, parent: &str) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "mod" { parent.to_owned() } else { format!("{parent}::{name}") };
        if ["main", "preload", "tests"].contains(&name) {
            continue;
        } else if path.is_dir() {
            all.extend(modules(&path, &module));
        } else if path.extension().unwrap() == "rs" {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("mod tests {").next().unwrap().lines();
            let code = code.filter(|line| !line.trim_start().starts_with("//"));
            all.insert(module, code.collect::<Vec<_>>().join("\n"));
        }
    }
    all
}

fn imports(code: &str) -> Imports {
    let mut all = Imports::new();
    for tree in USE.captures_iter(code) {
        let mut prefixes = vec![String::new()];
        for part in tree[1].split_inclusive(['{', '}', ',']).map(str::trim) {
            let item = part.trim_end_matches(['{', '}', ',']).trim();
            let path = format!("{}{item}", prefixes.last().unwrap()).replace("::self", "");
            if part.ends_with('{') {
                prefixes.push(path);
            } else if !item.is_empty() {
                let name = path.rsplit([':', ' ']).next().unwrap();
                all.insert(name.into(), path.split(' ').next().unwrap().into());
            }
            prefixes.truncate(prefixes.len() - usize::from(part.ends_with('}')));
        }
    }
    all
}

/// The module that defines what `path` names in `module`. It follows re-exports.
fn home(module: &str, path: &str, imports: &BTreeMap<&str, Imports>) -> String {
    let (first, rest) = path.split_once("::").unwrap_or((path, ""));
    let child = format!("{module}::{first}");
    match (first, imports.get(module).and_then(|own| own.get(first))) {
        ("crate", _) => home("crate", rest, imports),
        ("super", _) => home(module.rsplit_once("::").unwrap().0, rest, imports),
        _ if MODULES.contains_key(&child) && !rest.is_empty() => home(&child, rest, imports),
        (_, Some(full)) if !full.starts_with(first) => {
            home(module, format!("{full}::{rest}").trim_end_matches(':'), imports)
        }
        _ => module.into(),
    }
}

fn modules_used_by(module: &str, imports: &BTreeMap<&str, Imports>) -> BTreeSet<String> {
    let code = USE.replace_all(&MODULES[module], "");
    let paths = PATH.captures_iter(&code).filter(|found| found[1].is_empty());
    let homes = paths.map(|found| home(module, &found[2], imports));
    homes.filter(|home| home != module && home != "crate").collect()
}

/// Every module that `start` uses, directly or through others.
fn reached_from(start: &str) -> BTreeSet<&str> {
    let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(module) = next.pop() {
        next.extend(USES[module].iter().map(String::as_str).filter(|used| reached.insert(*used)));
    }
    reached
}

/// The part of a `module`'s path at this `depth`, where `crate` is at zero.
fn part(module: &str, depth: usize) -> Option<&str> {
    module.split("::").nth(depth)
}

/// The folders and files at the top of `src/`, from the top layer down.
fn layers() -> Vec<&'static str> {
    let rows = include_str!("../../src/main.rs").lines().filter(|line| line.starts_with("//! | `"));
    rows.map(|row| row.split('`').nth(1).unwrap()).collect()
}

#[test]
fn every_folder_is_a_layer_and_uses_only_those_under_it() {
    let layers = layers();
    let found = BTreeSet::from_iter(MODULES.keys().filter_map(|module| part(module, 1)));
    assert_eq!(found, BTreeSet::from_iter(layers.iter().copied()));

    let height = |module| layers.iter().position(|&layer| Some(layer) == part(module, 1));
    for (module, used) in USES.iter() {
        let above = Vec::from_iter(used.iter().filter(|used| height(used) < height(module)));
        assert!(above.is_empty(), "{module} uses {above:?}");
    }
}

#[test]
fn no_command_uses_another() {
    let is_a_command = |module: &str| module.starts_with("crate::commands::");
    for (module, used) in USES.iter().filter(|(module, _)| is_a_command(module)) {
        let other = used.iter().find(|used| is_a_command(used) && part(used, 2) != part(module, 2));
        assert_eq!(other, None, "{module}");
    }
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    // This import goes through a re-export, so it shows that the graph is read at all.
    assert!(USES["crate::judge::standard"].contains("crate::trial::evidence"));

    let mut in_circles = Vec::new();
    for (&module, used) in USES.iter() {
        let back = used.iter().filter(|used| reached_from(used).contains(module));
        in_circles.extend(back.map(|used| format!("{module} uses {used}")));
    }
    assert!(in_circles.is_empty(), "{}", in_circles.join("\n"));
}

#[test]
fn no_two_types_have_one_name() {
    let declaration =
        Regex::new(r"(?m)^ *(?:pub\S* )?(?:struct|enum|trait|union) (\w+)|^(?:pub\S* )?type (\w+)")
            .unwrap();
    let mut homes = BTreeMap::<_, Vec<_>>::new();
    // A build has either `absent.rs` or the rest of its folder.
    for (module, code) in MODULES.iter().filter(|(module, _)| !module.ends_with("::absent")) {
        for (_, [name]) in declaration.captures_iter(code).map(|found| found.extract()) {
            homes.entry(name).or_default().push(module);
        }
    }
    // Every subcommand has its `Arguments`, and is always named with them.
    homes.retain(|&name, modules| modules.len() > 1 && name != "Arguments");
    assert!(homes.is_empty(), "{homes:#?}");
}

#[test]
fn only_cap_names_a_particular_method() {
    let variant = Regex::new(r"\bMethod::[A-Z][a-z]+").unwrap();
    for (module, code) in MODULES.iter().filter(|(module, _)| part(module, 1) != Some("cap")) {
        assert_eq!(variant.find(code).map(|found| found.as_str()), None, "{module}");
    }
}
