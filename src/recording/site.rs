//! Picks the frames of a stack that a reader should see: the program's own, and one beside it.

use super::{Frame, Language};
use crate::io::console::printable;
use std::path::Path;

/// Parts of the path of Python code that is installed, and so not the user's own.
const OTHERS_PYTHON: [&str; 4] =
    ["/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."];
/// Packages that are known by their folder's name, wherever they are installed.
const KNOWN_PACKAGES: [&str; 12] = [
    "accelerate",
    "bitsandbytes",
    "cupy",
    "diffusers",
    "lightning",
    "peft",
    "timm",
    "torch",
    "torchvision",
    "transformers",
    "trl",
    "vllm",
];
/// The starts of the file names of CUDA's libraries that keep memory of their own.
const CUDA_LIBRARIES: [&str; 9] = [
    "libcublas",
    "libcudnn",
    "libnccl",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnvinfer",
];
/// The starts of the file names of the driver and the runtime, through which every request goes.
const RUNTIME: [&str; 2] = ["libcuda.", "libcudart"];
/// The starts of the file names of CPython.
const INTERPRETER: [&str; 2] = ["python3", "libpython"];
/// The starts of the file names of *go-betweens*: other libraries that only pass a request on.
const GO_BETWEENS: [&str; 7] =
    ["libc10", "libtorch", "libffi", "_ctypes", "libc.", "libc-", "libstdc++"];
/// The starts of the names of functions that only pass a request on, for when they are linked into
/// the program.
const GO_BETWEEN_FUNCTIONS: [&str; 16] = [
    "cudaMalloc",
    "cudaLaunch",
    "cudaDeviceSetLimit",
    "cudaGraphLaunch",
    "libcudart_static",
    "__cuda",
    "__device_stub",
    "cudart::",
    "cudarc::",
    "thrust::",
    "c10::",
    "at::",
    "std::",
    "core::ops::",
    "core::iter::",
    "core::result::",
];
/// PyTorch's functions that take a workspace for cuBLAS.
const CUBLAS_WORKSPACES: [&str; 4] = [
    "getCurrentCUDABlasHandle",
    "getNewWorkspace",
    "getCUDABlasLtWorkspace",
    "allocateCUDABlasWorkspace",
];

/// How many of its last parts are shown of a path outside the command's folder.
const PARTS_OF_A_SHORT_PATH: usize = 3;

/// Where memory was asked for. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    /// A Python file. It is relative to the command's folder, if it is within that.
    pub file: String,
    pub line: Option<u32>,
    pub function: String,
    /// The file name of the native library or program that asked.
    pub library: String,
    /// In words, the framework's frame under a line of Python, or a native function's caller.
    pub via: String,
    /// In words, the line that called `function`, where a helper is split by its callers.
    pub caller: String,
    /// Whether `library` is one of CUDA's, which took this for itself.
    pub is_a_cuda_library: bool,
    pub is_a_cublas_workspace: bool,
}

impl Site {
    /// Finds the site of a stack. `frames` has the innermost first, and `folder` is where the
    /// command started.
    ///
    /// Baselines store what this gives, so its choice of a line must not change.
    pub fn of_frames(frames: &[Frame], folder: &str) -> Self {
        Self::choose(frames, folder, is_users_file)
    }

    /// Does as [`Self::of_frames`] does, but goes by [`is_own_code`].
    pub fn for_a_reader(frames: &[Frame], folder: &str) -> Self {
        // multiprocessing starts a worker, such as vLLM's engine, with a line of its own for `-c`.
        let is_a_worker = frames.iter().any(|it| it.file.ends_with("/multiprocessing/spawn.py"));
        let kept = frames.iter().filter(|it| !(is_a_worker && it.file == "<string>"));
        Self::choose(&Vec::from_iter(kept.copied()), folder, |path| is_own_code(path, folder))
    }

    fn choose(frames: &[Frame], folder: &str, is_own: impl Fn(&str) -> bool) -> Self {
        let only = |language| Vec::from_iter(frames.iter().filter(|it| it.language == language));
        let (python, native) = (only(Language::Python), only(Language::Native));
        // What lies beyond the interpreter only ran the Python code.
        let native = native.into_iter().take_while(|it| !it.is_the_interpreters());
        let native = Vec::from_iter(native.filter(|it| !is_in(it, &RUNTIME)));
        if let Some(library) = native.first().filter(|it| is_in(it, &CUDA_LIBRARIES)) {
            let library = file_name(library.file).into();
            return Self { library, is_a_cuda_library: true, ..Self::default() };
        }
        let is_a_cublas_workspace = (native.iter())
            .any(|it| CUBLAS_WORKSPACES.iter().any(|name| it.function.contains(name)));
        let callers = Vec::from_iter(native.iter().copied().filter(|it| !is_a_go_between(it)));
        let mut site = match Self::in_python(&python, folder, is_own) {
            Some(site) => {
                Self { library: callers.first().map_or("", |it| file_name(it.file)).into(), ..site }
            }
            None if !callers.is_empty() => Self::in_native_code(&callers),
            None => {
                // A backward pass runs on a thread with no Python, and its steps have telling names.
                // What is taken between two steps has only the engine to go by.
                let named = |part| native.iter().position(|it| it.function.contains(part));
                let step = named("Backward").or_else(|| named("autograd::Engine::"));
                Self { via: String::new(), ..Self::in_native_code(&native[step.unwrap_or(0)..]) }
            }
        };
        let is_the_engines = |frame: &&Frame| frame.function.contains("autograd::Engine::");
        if site.line.is_some() && native.iter().any(is_the_engines) {
            let step = native.iter().find_map(|it| it.backward_step());
            site.via = step.unwrap_or("the backward pass").into();
        }
        if is_a_cublas_workspace {
            site.via = format!("{} (cuBLAS's workspace)", site.via).trim_start().into();
        }
        Self { is_a_cublas_workspace, ..site }
    }

    /// The site at the innermost of `frames` that is in the user's own code. Its `via` is the
    /// innermost frame under that of a package, preferably not PyTorch, whose frames say the least.
    fn in_python(frames: &[&Frame], folder: &str, is_own: impl Fn(&str) -> bool) -> Option<Self> {
        let outside_pytorch = |frames: &[&Frame]| {
            let is_telling =
                |it: &&Frame| !it.file.contains("-packages/torch/") && !is_generated(it.file);
            frames
                .iter()
                .position(is_telling)
                .or(frames.iter().position(|it| !is_generated(it.file)))
        };
        let own = frames.iter().position(|it| is_own(it.file)).or(outside_pytorch(frames))?;
        let via = outside_pytorch(&frames[..own]).map(|at| frames[at]);
        let Frame { file, function, line, .. } = *frames[own];
        Some(Self {
            file: Path::new(file)
                .strip_prefix(folder)
                .ok()
                .and_then(Path::to_str)
                .unwrap_or(file)
                .into(),
            line: Some(line),
            function: function.into(),
            via: via.map_or(String::new(), |it| {
                format!("{}:{} in {}", file_name(it.file), it.line, it.function)
            }),
            ..Self::default()
        })
    }

    /// The site in the innermost library of `frames`, at its first named function. Its `via` is the
    /// same for the next library.
    fn in_native_code(frames: &[&Frame]) -> Self {
        let mut libraries = frames.chunk_by(|inner, outer| inner.file == outer.file).map(|calls| {
            let function = calls.iter().map(|it| it.function).find(|name| !name.is_empty());
            let (library, function) = (file_name(calls[0].file), function.unwrap_or_default());
            Self { library: library.into(), function: function.into(), ..Self::default() }
        });
        let own = libraries.next().unwrap_or_default();
        Self { via: libraries.next().map(|caller| caller.words()).unwrap_or_default(), ..own }
    }

    /// The site in words, with its caller if it has one.
    pub fn words_with_caller(&self) -> String {
        match &self.caller[..] {
            "" => self.words(),
            caller => format!("{}, from {caller}", self.words()),
        }
    }

    /// Does as [`Self::words_with_caller`] does, and adds the package's line under it.
    pub fn words_with_via(&self) -> String {
        match &self.via[..] {
            "" => self.words_with_caller(),
            via => format!("{}, via {}", self.words_with_caller(), printable(via)),
        }
    }

    /// The site in words, such as "embed.py:13 in <module>" or "load in libmodel.so".
    pub fn words(&self) -> String {
        let Self { file, function, library, .. } = self;
        printable(&match self.line {
            Some(line) if is_users_file(file) => format!("{}:{line} in {function}", short(file)),
            Some(line) => format!("{}:{line} in {function}", file_name(file)),
            None if !file.is_empty() && !function.is_empty() => format!("{function} in {file}"),
            None if !file.is_empty() => file.clone(),
            None if library.is_empty() => "code that was not recorded".into(),
            None if function.is_empty() => library.clone(),
            None => format!("{function} in {library}"),
        })
    }
}

impl Frame<'_> {
    /// Whether it is native, and only passes a request on to the driver.
    pub fn only_passes_on(&self) -> bool {
        self.language == Language::Native
            && (is_in(self, &RUNTIME) || self.is_the_interpreters() || is_a_go_between(self))
    }

    /// The name of the step of a backward pass that it runs, such as "MmBackward0".
    pub fn backward_step(&self) -> Option<&str> {
        let name = self.function.split("autograd::generated::").nth(1)?;
        name.split(['_', ':']).next().filter(|name| name.contains("Backward"))
    }

    pub fn is_the_interpreters(&self) -> bool {
        self.language == Language::Native
            && (is_in(self, &INTERPRETER) || self.file_name() == "python")
    }

    pub fn file_name(&self) -> &str {
        file_name(self.file)
    }
}

/// Whether the Python file at `path` is the user's own.
pub fn is_users_file(path: &str) -> bool {
    // What pip puts in `bin` only starts a package.
    let is_a_launcher = path.strip_suffix(file_name(path)).is_some_and(|it| it.ends_with("/bin/"))
        && !path.ends_with(".py");
    !is_generated(path) && !is_a_launcher && !OTHERS_PYTHON.iter().any(|part| path.contains(part))
}

/// Whether the Python file at `path` is the user's own, and not of a well-known package that is
/// found outside the command's `folder` through `PYTHONPATH`.
pub fn is_own_code(path: &str, folder: &str) -> bool {
    let is_outside = path.starts_with('/') && !Path::new(path).starts_with(folder);
    let is_of_a_package = path.split('/').any(|part| KNOWN_PACKAGES.contains(&part));
    is_users_file(path) && !(is_outside && is_of_a_package)
}

/// Whether Python, minvram, a notebook's `%time` or `torch.compile` made this code. The last names its files by a hash.
fn is_generated(path: &str) -> bool {
    let is_a_hash =
        |name: &str| name.len() == 51 && name.bytes().all(|it| it.is_ascii_alphanumeric());
    let name = file_name(path).strip_prefix('c').and_then(|name| name.strip_suffix(".py"));
    path.starts_with("<frozen")
        || path.starts_with("/proc/")
        || path.starts_with("<eval_with_key>")
        || path.starts_with("<timed ")
        || name.is_some_and(is_a_hash)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// `path`, or only its end if it is long and outside the command's folder, as for a package that is
/// found through `PYTHONPATH`.
fn short(path: &str) -> String {
    match path.rmatch_indices('/').nth(PARTS_OF_A_SHORT_PATH - 1) {
        Some((start @ 1.., _)) if path.starts_with('/') => format!("...{}", &path[start..]),
        _ => path.into(),
    }
}

fn is_in(frame: &Frame, libraries: &[&str]) -> bool {
    libraries.iter().any(|start| file_name(frame.file).starts_with(start))
}

fn is_a_go_between(frame: &Frame) -> bool {
    let name = frame.function.trim_start_matches('<');
    is_in(frame, &GO_BETWEENS) || GO_BETWEEN_FUNCTIONS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_package_on_the_path_is_not_a_readers_own_code_but_stays_a_baselines_owner() {
        let frame = |file| Frame { language: Language::Python, file, function: "run", line: 1 };
        let frames = [frame("/opt/peft/layer.py"), frame("/job/train.py")];
        assert_eq!(Site::for_a_reader(&frames, "/job").file, "train.py");
        assert_eq!(Site::for_a_reader(&frames, "/opt").file, "peft/layer.py");
        assert_eq!(Site::of_frames(&frames, "/job").file, "/opt/peft/layer.py");
    }

    #[test]
    fn only_a_long_path_outside_the_commands_folder_is_shortened() {
        let paths = ["/opt/site/peft/lora/layer.py", "/srv/app/job.py", "a/b/c/d/job.py"];
        assert_eq!(paths.map(short), [".../peft/lora/layer.py", paths[1], paths[2]]);
    }

    #[test]
    fn a_workspace_of_cublas_is_known_in_old_and_new_pytorch() {
        let is_one = |function| {
            let frame =
                Frame { language: Language::Native, file: "libtorch_cuda.so", function, line: 0 };
            Site::of_frames(&[frame], "").is_a_cublas_workspace
        };
        let functions = [
            "at::cuda::getNewWorkspace",
            "at::cuda::allocateCUDABlasWorkspace",
            "at::native::empty_cuda",
        ];
        assert_eq!(functions.map(is_one), [true, true, false]);
    }
}
