//! A test's own folder and fake card, and what minvram left there.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// What the fake card loses to a context.
pub const CONTEXT: u64 = 526;
pub const CARD: u64 = 8192;

/// The folder with the fake libraries and the `workload` program.
pub static FAKES: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = Path::new(ROOT).join("tests/fake");
    let mut hasher = DefaultHasher::new();
    for folder in [sources.clone(), sources.join("cuda")] {
        fs::read_dir(folder)
            .unwrap()
            .for_each(|file| fs::read(file.unwrap().path()).ok().hash(&mut hasher));
    }
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fakes-{:x}", hasher.finish()));
    fs::create_dir_all(&built).unwrap();
    // A test runner may give each test its own process.
    let lock = File::create(built.join("lock")).unwrap();
    lock.lock().unwrap();
    let parts = [
        ("cuda/lib.rs", "cdylib", "libcuda.so.1"),
        ("nvml.rs", "cdylib", "libnvidia-ml.so.1"),
        ("wrapper.rs", "cdylib", "libwrapper.so"),
        ("plugin.rs", "cdylib", "libplugin.so"),
        ("workload.rs", "bin", "workload"),
    ];
    for (source, kind, name) in parts.into_iter().filter(|(.., name)| !built.join(name).exists()) {
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.arg(sources.join(source)).args([
            "--edition=2024",
            "--crate-name=fake",
            "--crate-type",
            kind,
        ]);
        // Like the real driver, it hands out its own functions even if a preload hides them.
        rustc.args([
            "-Cstrip=symbols",
            "-Copt-level=1",
            &format!("-Clink-arg=-Wl,-Bsymbolic,-soname,{name}"),
        ]);
        assert!(rustc.arg("-o").arg(built.join(name)).status().unwrap().success());
    }
    built
});

pub struct Bench {
    folder: tempfile::TempDir,
    settings: Vec<(&'static str, String)>,
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Row(HashMap<String, String>);

/// A process that is killed when the test ends.
pub struct Background(pub Child);

impl Bench {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("with space ").tempdir().unwrap();
        fs::create_dir(folder.path().join("card")).unwrap();
        Self { folder, settings: Vec::new() }
    }

    pub fn with(mut self, variable: &'static str, value: impl Into<String>) -> Self {
        self.settings.push((variable, value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split as a shell would, and `workload` and `minvram` are on its `PATH`.
    pub fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        let binaries = Path::new(env!("CARGO_BIN_EXE_minvram")).parent().unwrap();
        command.env("PATH", format!("{}:{}:/usr/bin:/bin", FAKES.display(), binaries.display()));
        command.env("LD_LIBRARY_PATH", &*FAKES);
        // No test may reach the network, or the user's own cache and token.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HF_"))
        {
            command.env_remove(name);
        }
        command
            .env("HF_HOME", self.path("huggingface"))
            .env("HF_HUB_OFFLINE", "1")
            .env_remove("RAYON_NUM_THREADS");
        command.env("FAKE_GPU_FOLDER", self.path("card")).env("TMPDIR", self.folder.path());
        for name in ["COLUMNS", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE"] {
            command.env_remove(name);
        }
        command.env_remove("CUDA_VISIBLE_DEVICES").envs(self.settings.iter().cloned());
        command
    }

    pub fn minvram_command(&self, line: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_minvram"), line)
    }

    pub fn minvram(&self, line: &str) -> Finished {
        self.minvram_command(line).output().unwrap().into()
    }

    pub fn shell(&self, script: &str) -> Finished {
        self.command("/bin/sh", "-c").arg(script).output().unwrap().into()
    }

    /// Runs a search that must succeed, with its results in `out`.
    pub fn find(&self, line: &str) -> Row {
        self.minvram(&format!("find --out out {line}")).expect(0, "");
        self.summary()
    }

    /// Runs a check that must end with `code`, and returns its first verdict.
    #[track_caller]
    pub fn check(&self, line: &str, code: i32) -> serde_json::Value {
        let stdout = self.minvram(&format!("check --json {line}")).expect(code, "").stdout;
        serde_json::from_str::<serde_json::Value>(&stdout).unwrap()[0].take()
    }

    /// Runs a plan that must succeed, and returns its CSV.
    #[track_caller]
    pub fn plan(&self, line: &str) -> Vec<Row> {
        self.minvram(&format!("plan --csv plan.csv {line}")).expect(0, "");
        self.rows("plan.csv")
    }

    /// Runs a search that must fail with `code`, name `cause`, and give no minimum anywhere.
    pub fn refuses(&self, line: &str, code: i32, cause: &str) -> Finished {
        let finished = self.minvram(&format!("find --out out {line}")).expect(code, cause);
        assert_eq!(finished.stdout, "");
        if self.path("out/summary.csv").exists() {
            let summary = self.summary();
            assert_ne!(summary.text("status"), "ok");
            assert_eq!([summary.text("minimum_mib"), summary.text("recommended_mib")], ["", ""]);
        }
        finished
    }

    /// Starts a workload outside minvram, and returns once it has taken `steps`.
    pub fn neighbour(&self, steps: &str) -> Background {
        let line = format!("{steps} write-pid:neighbour sleep:600000");
        let neighbour = Background(self.command(FAKES.join("workload"), &line).spawn().unwrap());
        self.pid_in("neighbour");
        neighbour
    }

    /// Runs minvram until the workload has written the file `held`, and then presses Ctrl-C.
    pub fn interrupted(&self, line: &str) -> Finished {
        let script = format!(
            "set -m; minvram {line} & until [ -s held ] || ! kill -0 $! 2>/dev/null; do sleep 0.01; done; \
             kill -INT $!; wait $!"
        );
        self.shell(&format!("bash -c {}", shlex::try_quote(&script).unwrap()))
    }

    /// Waits for a workload's `write-pid` step.
    pub fn pid_in(&self, name: &str) -> u32 {
        eventually(|| self.path(name).exists());
        fs::read_to_string(self.path(name)).unwrap().parse().unwrap()
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path(name))
            .unwrap()
            .deserialize()
            .map(|row| Row(row.unwrap()))
            .collect()
    }

    pub fn summary(&self) -> Row {
        self.rows("out/summary.csv").remove(0)
    }

    /// One column of the summary.
    pub fn column(&self, name: &str) -> Vec<String> {
        self.rows("out/summary.csv").iter().map(|row| row.text(name).to_owned()).collect()
    }

    pub fn trials(&self) -> Vec<Row> {
        self.rows("out/trials.csv")
    }

    pub fn outcomes_at(&self, cap: u64) -> Vec<String> {
        let trials =
            self.trials().into_iter().filter(|trial| trial.text("cap_mib") == cap.to_string());
        trials.map(|trial| trial.text("outcome").to_owned()).collect()
    }

    /// Whether the fake driver has reported `event`.
    pub fn driver_saw(&self, event: &str) -> bool {
        fs::read_to_string(self.path("card/events")).is_ok_and(|events| events.contains(event))
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect(self, code: i32, in_stderr: &str) -> Self {
        assert!(
            self.code == Some(code) && self.stderr.contains(in_stderr),
            "expected {code} and {in_stderr:?}, got {:?}\n{}\n{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self
    }
}

impl Row {
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    /// Those cells, with spaces between them.
    pub fn cells(&self, columns: &str) -> String {
        columns.split(' ').map(|column| self.text(column)).collect::<Vec<_>>().join(" ")
    }

    pub fn mib(&self, name: &str) -> u64 {
        self.text(&format!("{name}_mib")).parse().unwrap()
    }

    pub fn number(&self, column: &str) -> f64 {
        self.text(column).parse().unwrap()
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Runs `attempt` with ever longer time limits, such as `200ms`, until it gives a result.
///
/// This is for a test of a limit that must strike only once the workload has reached some step. An
/// attempt gives `None` if the limit struck earlier, so a slow machine costs time and nothing else.
#[track_caller]
pub fn with_time_enough<T>(mut attempt: impl FnMut(&str) -> Option<T>) -> T {
    let mut limits = (0..10).map(|doublings| format!("{}ms", 200 << doublings));
    limits.find_map(|limit| attempt(&limit)).expect("no time limit was long enough")
}
