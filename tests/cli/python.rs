//! Python's frames, on `python3` and on each interpreter that `.ci/run` puts in `target/pythons/`.

use crate::bench::{Bench, FAKES, ROOT};
use crate::explain::{cells, rows};
use crate::loader::built;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// The folder of the `python3` that the developer has, which need not be on a bench's own `PATH`.
static PYTHONS_FOLDER: LazyLock<String> = LazyLock::new(|| {
    let program = "import os, sys; print(os.path.dirname(sys.executable))";
    String::from_utf8(Command::new("python3").args(["-c", program]).output().unwrap().stdout)
        .unwrap()
});

/// A bench with the Python programs, and the package `gpu` that they use.
pub fn with_python_programs() -> Bench {
    let path = format!("{}:{}:/usr/bin:/bin", PYTHONS_FOLDER.trim_end(), FAKES.display());
    let bench = built("tensors").with("PYTHONPATH", "site-packages").with("PATH", path);
    for (folder, name) in [("site-packages", "gpu.py"), (".", "frames.py"), (".", "hostile.py")] {
        bench.write(
            &format!("{folder}/{name}"),
            fs::read(format!("{ROOT}/tests/programs/{name}")).unwrap(),
        );
    }
    bench
}

fn interpreters() -> Vec<PathBuf> {
    let installed = fs::read_dir(format!("{ROOT}/target/pythons")).into_iter().flatten();
    installed.map(|it| it.unwrap().path().join("bin/python")).chain(["python3".into()]).collect()
}

#[test]
fn each_kind_of_frame_gets_its_line_and_an_unknown_interpreter_its_library() {
    let bench = with_python_programs();
    let program = bench.read("frames.py");
    let comments = (1..)
        .zip(program.lines())
        .filter_map(|(line, text)| Some((line, text.split_once("  # ")?.1)));
    let mut expected =
        Vec::from_iter(comments.map(|(line, comment)| format!("{comment} frames.py {line}")));
    expected.sort();
    assert_eq!(expected.len(), 10);
    for python in interpreters() {
        let rows = rows(&bench, &format!("-- {python:?} frames.py"));
        let mut found = cells(&rows[1..], "mib function file line");
        found.sort();
        let is_free_threaded = python.to_string_lossy().ends_with("t/bin/python");
        match is_free_threaded {
            true => assert_eq!(cells(&rows[1..], "mib file library"), ["550 libffi.so.8"]),
            false => assert_eq!(found, expected, "{python:?}"),
        }
    }
}

#[test]
fn daemon_threads_forks_and_shutdown_neither_crash_nor_hang() {
    let bench = with_python_programs();
    for python in interpreters() {
        let runs = rows(
            &bench,
            &format!("--timeout 60s --param run=1,2,3,4,5 -- {python:?} hostile.py {{run}}"),
        );
        assert_eq!(runs.iter().filter(|row| row["kind"] == "context").count(), 5, "{python:?}");
    }
}
