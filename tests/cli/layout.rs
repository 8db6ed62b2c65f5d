//! The source keeps to the layers that `src/main.rs` lists.

use crate::bench::ROOT;
use regex::Regex;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The folders of `src/`, from the top layer down.
fn layers() -> Vec<&'static str> {
    let rows = include_str!("../../src/main.rs").lines().filter(|line| line.starts_with("//! | `"));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect()
}

/// The path and text of every Rust file under `folder`.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.extension() {
        None => sources(&path),
        Some(kind) if kind == "rs" => vec![(path.clone(), fs::read_to_string(path).unwrap())],
        Some(_) => Vec::new(),
    };
    paths.flat_map(read).collect()
}

#[test]
fn every_folder_is_a_layer_and_uses_only_those_under_it() {
    let (layers, src) = (layers(), Path::new(ROOT).join("src"));
    let names = fs::read_dir(&src).unwrap().map(|entry| entry.unwrap().file_name());
    let listed = layers.iter().chain(&["main.rs", "preload"]).map(Into::into);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(listed));

    for (position, layer) in layers.iter().enumerate().skip(1) {
        let above = layers[..position].join("|");
        let upwards = Regex::new(&format!(r"crate::(\{{([^;]*[ \n])?)?({above})\b")).unwrap();
        for (path, text) in sources(&src.join(layer)) {
            assert_eq!(upwards.find(&text).map(|found| found.as_str()), None, "{path:?}");
        }
    }
}

#[test]
fn only_cap_names_a_particular_method() {
    let variant = Regex::new(r"\bMethod::[A-Z][a-z]+").unwrap();
    for layer in layers().into_iter().filter(|&layer| layer != "cap") {
        for (path, text) in sources(&Path::new(ROOT).join("src").join(layer)) {
            assert_eq!(variant.find(&text).map(|found| found.as_str()), None, "{path:?}");
        }
    }
}
