//! Pins what every command prints and writes, so that a change of wording is a diff to read.
//!
//! Each test is one transcript, stored in `expected/`. After a change that is meant, run
//! `INSTA_UPDATE=always cargo test snapshots`, and read `git diff`.

mod check;
mod find;
mod fit;
mod help;
mod run;
mod stored;

use crate::bench::{Bench, Finished, ROOT};
use regex::Regex;

/// The CSV columns that hold a time.
const TIMED_COLUMNS: [&str; 2] = ["wall_s", "ready_s"];

/// What differs between two runs of one command, and what to show in its place.
const VOLATILE: [(&str, &str); 9] = [
    (r"\b\d+(\.\d)? s\b", "[T] s"),
    (r#""wall_s": [\d.]+"#, r#""wall_s": [T]"#),
    (r#" time="[\d.]+""#, r#" time="[T]""#),
    (r"seconds = \d+", "seconds = [T]"),
    (r"took\s[\d.]+(\s)times", "took [T]${1}times"),
    (r"trials and (\d+ seconds?|\d+ minutes?)", "trials and [T]"),
    (r"minvram-check-\w+", "minvram-check-[RANDOM]"),
    (r"GPU-[0-9a-f-]{36}", "GPU-[UUID]"),
    (r"process \d+", "process [PID]"),
];

/// Commands that ran in one folder, with all that they printed and the files that they wrote.
struct Transcript {
    bench: Bench,
    text: String,
    has_fixed_times: bool,
}

impl Transcript {
    /// For commands that run trials on `bench`'s fake card.
    fn on(bench: Bench) -> Self {
        Self { bench, text: String::new(), has_fixed_times: false }
    }

    fn new() -> Self {
        Self::on(Bench::new())
    }

    /// For commands that only read. `results` has the project's stored results, and `old` those of
    /// format 1.
    fn of_stored_results() -> Self {
        let bench = Bench::new();
        let copy =
            format!("cp -r '{ROOT}/tests/fixtures/results-format-1' old; ln -s '{ROOT}/results' .");
        bench.shell(&copy).expect(0, "");
        Self { has_fixed_times: true, ..Self::on(bench) }
    }

    /// Runs minvram with the arguments in `line`, with no earlier run's results in `out`.
    fn run(&mut self, line: &str) -> &mut Self {
        self.bench.shell("rm -rf out runs").expect(0, "");
        self.run_again(line)
    }

    /// Runs minvram on what the last command left.
    fn run_again(&mut self, line: &str) -> &mut Self {
        let Finished { code, stdout, stderr } = self.bench.minvram(line);
        self.text += &format!("\n$ minvram {line}\n");
        for (name, text) in [("stderr", stderr), ("stdout", stdout)] {
            if !text.is_empty() {
                self.text += &format!("--- {name}\n{text}");
            }
        }
        self.text += &format!("--- exit {}\n", code.unwrap());
        self
    }

    /// Adds a file that the last command wrote.
    fn file(&mut self, name: &str) -> &mut Self {
        let text = self.bench.read(name);
        let text = match name.rsplit('.').next() {
            Some("csv") if !self.has_fixed_times => without_times(&text),
            Some("html") => by_lines(&text),
            _ => text,
        };
        self.text += &format!("--- {name}\n{text}\n");
        self
    }

    /// Compares the transcript with the stored one of this `name`.
    #[track_caller]
    fn assert(&self, name: &str) {
        let folder = self.bench.path("");
        let mut text = self
            .text
            .replace(folder.to_str().unwrap(), "[FOLDER]/")
            .replace(&format!("minvram {}", env!("CARGO_PKG_VERSION")), "minvram [VERSION]");
        for (pattern, stand_in) in VOLATILE.iter().filter(|_| !self.has_fixed_times) {
            text = Regex::new(pattern).unwrap().replace_all(&text, *stand_in).into_owned();
        }
        insta::with_settings!(
            { snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, text) }
        );
    }
}

/// `table` with a stand-in for each time.
fn without_times(table: &str) -> String {
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let header = reader.headers().unwrap().clone();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&header).unwrap();
    for row in reader.records().map(Result::unwrap) {
        let is_a_time = |column, cell: &str| TIMED_COLUMNS.contains(&column) && !cell.is_empty();
        let cells = header.iter().zip(&row);
        let cells = cells.map(|(column, cell)| if is_a_time(column, cell) { "[T]" } else { cell });
        writer.write_record(cells).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

/// `page` without its style sheet, and with a line for each row or paragraph, so that a diff is
/// short.
fn by_lines(page: &str) -> String {
    let page = Regex::new("(?s)<style>.*</style>").unwrap().replace(page, "<style/>");
    Regex::new("<(tr|p|li|h[123]|figure|section|dt)[ >]")
        .unwrap()
        .replace_all(&page, "\n$0")
        .into_owned()
}
