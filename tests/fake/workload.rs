//! A CUDA program whose arguments are its steps, such as `context alloc:100 launch:0`.
//!
//! Sizes are MiB. A step that fails ends the program with code 1, unless it starts with `?`.

mod calls;

use calls::{Lookup, RawCalls, address, dlopen, invoke, symbol};
use std::ffi::{CString, c_int};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::process::{Command, exit};
use std::time::Duration;

const MIB: usize = 1 << 20;
const OUT_OF_MEMORY: i32 = 2;
const CAPTURED_STREAM: usize = 7;
const FLOAT_FORMAT: usize = 0x20 | 1 << 32;

unsafe extern "C" {
    safe fn _exit(code: c_int) -> !;
    fn mmap(at: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, from: i64) -> isize;
}

#[derive(Default)]
struct Program {
    /// `dlsym`, `linked`, `runtime` or `per-thread`.
    lookup: String,
    /// Each handle with the function that frees it.
    held: Vec<(&'static str, usize)>,
    /// Blocks that are dropped when an allocation is refused, as a framework's are.
    cache: Vec<usize>,
    pool: usize,
    stream: usize,
    /// What to do on running out of memory: `exit`, `cpu` or `abort`.
    when_short: String,
    raw: RawCalls,
}

impl Program {
    fn call(&self, name: &str, arguments: &[usize]) -> Result<(), i32> {
        let lookup = if self.lookup == "linked" { Lookup::Linked } else { Lookup::ByHandle };
        let mut function = symbol(name, lookup);
        if matches!(&*self.lookup, "runtime" | "per-thread") && name.starts_with("cu") {
            let flags = if self.lookup == "per-thread" { 2 } else { 0 };
            let find = |finder, name: &str, found| {
                invoke(
                    finder,
                    &[CString::new(name).unwrap().as_ptr() as usize, found, 13000, flags, 0],
                )
            };
            // Like the CUDA runtime: an empty name first, then the lookup function through itself.
            let mut finder = symbol("cuGetProcAddress_v2", Lookup::ByHandle);
            find(finder, "", address(&mut function));
            find(finder, "cuMemAlloc", 0);
            find(finder, "cuGetProcAddress", address(&mut finder));
            assert_eq!(find(finder, name.trim_end_matches("_v2"), address(&mut function)), 0);
        }
        match invoke(function, arguments) {
            0 => Ok(()),
            status => Err(status),
        }
    }

    /// Calls a function whose first argument receives a handle.
    fn make(&self, name: &str, arguments: &[usize]) -> Result<usize, i32> {
        let mut handle = 0;
        self.call(name, &[&[address(&mut handle)], arguments].concat()).map(|()| handle)
    }

    fn hold(&mut self, name: &str, arguments: &[usize], free: &'static str) -> Result<(), i32> {
        self.make(name, arguments).map(|handle| self.held.push((free, handle)))
    }

    fn free_and_total(&self) -> Result<[usize; 2], i32> {
        let [mut free, mut total] = [0usize; 2];
        self.call("cuMemGetInfo_v2", &[address(&mut free), address(&mut total)])
            .map(|()| [free / MIB, total / MIB])
    }

    fn cuda_step(&mut self, step: &str, number: usize) -> Result<(), i32> {
        let bytes = number * MIB;
        let name = CString::new(number.to_string()).unwrap();
        let last = self.held.last().map_or(0, |&(_, handle)| handle);
        match step {
            "context" | "new-context" => {
                self.call("cuInit", &[0])?;
                if step == "new-context" {
                    return self.hold("cuCtxCreate_v2", &[0, number], "cuCtxDestroy_v2");
                }
                self.call("cuCtxSetCurrent", &[self.make("cuDevicePrimaryCtxRetain", &[number])?])
            }
            "reset" => self.call("cuDevicePrimaryCtxReset_v2", &[0]),
            "alloc" => self.hold("cuMemAlloc_v2", &[bytes], "cuMemFree_v2"),
            "bytes" => self.hold("cuMemAlloc_v2", &[number], "cuMemFree_v2"),
            "null-output" => self.call("cuMemAlloc_v2", &[0, bytes]),
            "share" => self.cuda_step("alloc", self.free_and_total()?[1] * number / 100),
            "cached" => {
                let block = self.make("cuMemAlloc_v2", &[bytes]).or_else(|_| {
                    std::mem::take(&mut self.cache)
                        .into_iter()
                        .try_for_each(|block| self.call("cuMemFree_v2", &[block]))?;
                    self.make("cuMemAlloc_v2", &[bytes])
                })?;
                self.cache.push(block);
                Ok(())
            }
            "pitch" => self.hold(
                "cuMemAllocPitch_v2",
                &[address(&mut 0usize), 257, bytes / 512, 4],
                "cuMemFree_v2",
            ),
            "managed" => self.hold("cuMemAllocManaged", &[bytes, 1], "cuMemFree_v2"),
            "managed-variable" => {
                self.call("cuInit", &[0])?;
                self.make("cuLibraryGetManaged", &[0, 0, name.as_ptr() as usize]).map(drop)
            }
            "pinned" => self.hold("cuMemHostAlloc", &[bytes, 0], "cuMemFreeHost"),
            "array" => self.hold(
                "cuArrayCreate_v2",
                &[address(&mut [MIB / 4, number, FLOAT_FORMAT])],
                "cuArrayDestroy",
            ),
            "array3d" => self.hold(
                "cuArray3DCreate_v2",
                &[address(&mut [512, 512, number, FLOAT_FORMAT, 0])],
                "cuArrayDestroy",
            ),
            "mipmap" => {
                let shape = &mut [512, 512, number, FLOAT_FORMAT, 0];
                self.hold("cuMipmappedArrayCreate", &[address(shape), 2], "cuMipmappedArrayDestroy")
            }
            "virtual" => {
                self.hold("cuMemCreate", &[bytes, address(&mut [1, 0, 1, 0]), 0], "cuMemRelease")
            }
            "virtual-on-host" => {
                self.hold("cuMemCreate", &[bytes, address(&mut [1, 0, 3, 0]), 0], "cuMemRelease")
            }
            "map" => self
                .call("cuMemMap", &[last, bytes, 0, last, 0])
                .map(|()| self.held.insert(0, ("cuMemUnmap", last))),
            "new-pool" => self
                .make("cuMemPoolCreate", &[address(&mut [1, 0, 1, 0])])
                .map(|pool| self.pool = pool),
            "keep-pool" => self.call(
                "cuMemPoolSetAttribute",
                &[self.make("cuDeviceGetMemPool", &[0])?, 4, address(&mut { u64::MAX })],
            ),
            "async" if self.pool == 0 => {
                self.hold("cuMemAllocAsync", &[bytes, self.stream], "cuMemFreeAsync")
            }
            "async" => self.hold(
                "cuMemAllocFromPoolAsync",
                &[bytes, self.pool, self.stream],
                "cuMemFreeAsync",
            ),
            "upload" => self.call("cuMemcpyHtoD_v2", &[last, 0, bytes]),
            "download" => self.call("cuMemcpyDtoH_v2", &[0, last, bytes]),
            "copy-within" => self.call("cuMemcpyDtoD_v2", &[last, last, bytes]),
            // Like a library that checks its arguments, it rejects a block that is called the host's.
            "check-pointer" => {
                let (mut one, mut several, memory_type) = (0u32, 0u32, 2);
                self.call("cuPointerGetAttribute", &[address(&mut one), memory_type, last])?;
                let (mut attributes, mut values) = ([2], [address(&mut several)]);
                let asked = [1, address(&mut attributes), address(&mut values), last];
                self.call("cuPointerGetAttributes", &asked)?;
                if one == 1 || several == 1 { Err(1) } else { Ok(()) }
            }
            "retain" => {
                let mapped = self.held[0].1;
                self.hold("cuMemRetainAllocationHandle", &[mapped], "cuMemRelease")
            }
            "sync" => self.call("cuCtxSynchronize", &[]),
            "capture" => self.call("cuStreamBeginCapture_v2", &[CAPTURED_STREAM, 0]),
            "node" => self.make("cuMemAllocAsync", &[bytes, CAPTURED_STREAM]).map(drop),
            "graph" => {
                let mut graph = 0;
                self.call("cuStreamEndCapture", &[CAPTURED_STREAM, address(&mut graph)])?;
                self.call("cuGraphLaunch", &[graph, CAPTURED_STREAM])
            }
            "trim-graphs" => self.call("cuDeviceGraphMemTrim", &[0]),
            "launch" => self.call(
                "cuLaunchKernel",
                &[self.make("cuModuleGetFunction", &[0, name.as_ptr() as usize])?],
            ),
            "unload" => self.call("cuModuleUnload", &[0]),
            "free" => self
                .held
                .pop()
                .map_or(Ok(()), |(free, handle)| self.call(free, &[handle, self.stream])),
            "need-free" if self.free_and_total()?[0] < number => exit(3),
            "need-free" => Ok(()),
            "sizes" => self.print_sizes(),
            _ => panic!("no step {step}"),
        }
    }

    fn print_sizes(&self) -> Result<(), i32> {
        let [free, total] = self.free_and_total()?;
        println!(
            "cuda free {free} total {total} device {}",
            self.make("cuDeviceTotalMem_v2", &[0])? / MIB
        );
        let (mut v1, mut v2) = ([0usize; 3], [0usize; 5]);
        self.call("nvmlDeviceGetMemoryInfo", &[1, address(&mut v1)])?;
        self.call("nvmlDeviceGetMemoryInfo_v2", &[1, address(&mut v2)])?;
        println!("nvml {:?} {:?}", v1.map(|bytes| bytes / MIB), &v2.map(|bytes| bytes / MIB)[1..]);
        Ok(())
    }

    fn step(&mut self, step: &str) -> Result<(), i32> {
        let (step, argument) = step.split_once(':').unwrap_or((step, "0"));
        match step {
            "lookup" => self.lookup = argument.into(),
            "when-short" => self.when_short = argument.into(),
            "stream" => self.stream = argument.parse().unwrap(),
            "say" => println!("{argument}"),
            "sleep" => std::thread::sleep(Duration::from_millis(argument.parse().unwrap())),
            "await" => wait_until(|| std::fs::exists(argument).unwrap()),
            "watched" => stay_until_watched(),
            "call" => return self.raw.call(argument, Lookup::ByHandle),
            "call-unhooked" => return self.raw.call(argument, Lookup::Unhooked),
            "show" => println!("wrote {:?}", self.raw.output.map(|bytes| bytes / MIB)),
            // SAFETY: no test takes this step while the program has other threads.
            "hidden" => unsafe { std::env::set_var("FAKE_GPU_HIDDEN_MIB", argument) },
            "exit" => exit(argument.parse().unwrap()),
            "alloc-while-loading" => std::thread::scope(|scope| {
                let allocate = symbol("cuMemAlloc_v2", Lookup::Linked);
                // SAFETY: the name is a C string.
                scope.spawn(|| assert!(!unsafe { dlopen(c"libplugin.so".as_ptr(), 1) }.is_null()));
                while !std::fs::exists("loading").unwrap() {}
                assert_eq!(invoke(allocate, &[address(&mut 0usize), 4 * MIB]), 0);
            }),
            "listen" => std::mem::forget(
                std::net::TcpListener::bind(format!("127.0.0.1:{argument}")).unwrap(),
            ),
            // A client: `get:PORT/PATH`.
            "get" => {
                let (port, path) = argument.split_once('/').unwrap();
                let mut stream = std::net::TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
                write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
                let answer = std::io::read_to_string(stream).unwrap_or_default();
                return if answer.contains(" 200 ") { Ok(()) } else { Err(OUT_OF_MEMORY) };
            }
            "serve" => self.serve(argument),
            // As a framework's own limit does: refuses by itself what passes `$FAKE_LIMIT_MIB`.
            "limited"
                if std::env::var("FAKE_LIMIT_MIB")
                    .is_ok_and(|mib| mib.parse::<u64>().unwrap() < argument.parse().unwrap()) =>
            {
                return Err(OUT_OF_MEMORY);
            }
            "limited" => return self.cuda_step("alloc", argument.parse().unwrap()),
            // Maps a file, as loading a library does.
            "map-file" => {
                let file = std::fs::File::open(argument).unwrap();
                // SAFETY: nothing reads the mapping.
                assert_ne!(unsafe { mmap(0, 1, 1, 1, file.as_raw_fd(), 0) }, -1);
            }
            "vanish" => _exit(0),
            "write-pid" => {
                let pid = std::process::id().to_string();
                let draft = format!("pid.{pid}.draft");
                std::fs::write(&draft, pid).unwrap();
                std::fs::rename(draft, argument).unwrap();
            }
            // Runs another copy, with commas between its steps, and waits for it.
            "child" => {
                let status = Command::new(std::env::current_exe().unwrap())
                    .args(argument.split(','))
                    .status()
                    .unwrap();
                return if status.success() { Ok(()) } else { Err(OUT_OF_MEMORY) };
            }
            // Takes the steps between bars in turn, one in each run.
            "in-turn" => {
                let mut runs =
                    std::fs::File::options().create(true).append(true).open("runs").unwrap();
                let turn = runs.metadata().unwrap().len() as usize;
                runs.write_all(b".").unwrap();
                let choices: Vec<_> = argument.split('|').collect();
                return self.step(choices[turn.min(choices.len() - 1)]);
            }
            // Takes the steps after the first comma as often as the number before it says.
            "repeat" => {
                let (times, steps) = argument.split_once(',').unwrap();
                (0..times.parse().unwrap()).for_each(|_: u32| self.run(steps.split(',')));
            }
            // Takes the steps after the first comma if so many MiB are free.
            "if-free" => {
                let (mib, steps) = argument.split_once(',').unwrap();
                if self.free_and_total()?[0] >= mib.parse().unwrap() {
                    self.run(steps.split(','));
                }
            }
            // Takes the step after the bar if one of the steps before it, joined by plus signs, fails.
            "or" => {
                let (first, second) = argument.split_once('|').unwrap();
                let tried = first.split('+').try_for_each(|step| self.step(step));
                return tried.or_else(|_| self.step(second));
            }
            // Queues a server's last job. A thread takes the steps between plus signs once minvram
            // has looked again, and then exits with code 0, even if one of them has failed.
            "later" => {
                let steps = format!("watched+{argument}");
                std::thread::spawn(move || {
                    let mut job = Program::default();
                    let _ = steps.split('+').try_for_each(|step| job.step(step));
                    exit(0)
                });
            }
            "launch-for-ever" => loop {
                self.cuda_step("launch", 0)?;
                std::thread::sleep(Duration::from_millis(2));
            },
            "threads" => std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| Program::default().run(argument.split(',')));
                }
            }),
            _ => return self.cuda_step(step, argument.parse().unwrap()),
        }
        Ok(())
    }

    /// Takes each request's path as steps, with commas between them, and answers 500 if one fails.
    fn serve(&mut self, port: &str) {
        for stream in
            std::net::TcpListener::bind(format!("127.0.0.1:{port}")).unwrap().incoming().flatten()
        {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/");
            let result = path[1..].split_terminator(',').try_for_each(|step| self.step(step));
            let _ = write!(&stream, "HTTP/1.0 {} \r\n\r\n", if result.is_ok() { 200 } else { 500 });
        }
    }

    fn run<'a>(&mut self, steps: impl Iterator<Item = &'a str>) {
        for step in steps {
            let Err(status) = self.step(step.trim_start_matches('?')) else {
                continue;
            };
            eprintln!("{step}: CUDA error {status}");
            match &*self.when_short {
                _ if step.starts_with('?') => {}
                "cpu" => exit(0),
                "abort" => std::process::abort(),
                _ => exit(1),
            }
        }
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until minvram, from outside, has looked at the card at least twice from start to end.
fn stay_until_watched() {
    const LISTINGS: u64 = 12;
    let path = std::path::Path::new(&std::env::var("FAKE_GPU_FOLDER").unwrap()).join("listings");
    let file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    let listings = || file.metadata().unwrap().len();
    let before = listings();
    wait_until(|| listings() >= before + LISTINGS);
}

fn main() {
    let steps: Vec<String> = std::env::args().skip(1).collect();
    Program::default().run(steps.iter().map(String::as_str));
}
