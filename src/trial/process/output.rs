//! Keeps the start and the end of a trial's output, however much it prints, and searches all of it.

use super::patterns::{OutputScan, PatternMismatch, PatternResults, Patterns};
use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionread};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

/// How much of the output's start a log keeps.
const START_BYTES: usize = 768 << 10;
/// How much of the output's end a log keeps.
const END_BYTES: usize = 256 << 10;

/// A thread that copies a trial's output to its log, and searches it on the way.
pub struct OutputCapture {
    reader: JoinHandle<io::Result<PatternResults>>,
    /// Closing this pipe tells the reader that the tree is gone. The output's own pipe may never
    /// close, since a process outside the tree can have been handed it.
    running: PipeWriter,
    was_rejected: Arc<AtomicBool>,
}

/// A log being written. The output's start goes to the file at once, and its end on closing.
struct ShortenedLog {
    file: File,
    /// The bytes of output so far, kept or not.
    length: u64,
    end: VecDeque<u8>,
    scan: OutputScan,
}

impl OutputCapture {
    /// Starts copying to `file`. Also returns the pipe for the workload to write to.
    pub fn keep_in(file: File, patterns: &Patterns) -> Result<(Self, PipeWriter)> {
        let ((pipe, workloads_end), (finished, running)) = (io::pipe()?, io::pipe()?);
        let log =
            ShortenedLog { file, length: 0, end: VecDeque::new(), scan: OutputScan::new(patterns) };
        let was_rejected = Arc::clone(&log.scan.was_rejected);
        let reader = thread::Builder::new().spawn(move || copy(pipe, &finished, log))?;
        Ok((Self { reader, running, was_rejected }, workloads_end))
    }

    /// The mismatch, if a line has matched `--reject`. A line for `--expect` may still come.
    pub fn mismatch_so_far(&self) -> Option<PatternMismatch> {
        self.was_rejected.load(Relaxed).then_some(PatternMismatch::Rejected)
    }

    /// Completes the log, and returns what the patterns found. Call once the tree is gone.
    pub fn finish(self) -> Result<PatternResults> {
        drop(self.running);
        self.reader
            .join()
            .map_err(|_| anyhow!("its reader died"))?
            .context("cannot write a trial's log")
    }
}

/// Copies `pipe` to `log`, until it ends or `finished` is closed.
fn copy(
    mut pipe: PipeReader,
    finished: &PipeReader,
    mut log: ShortenedLog,
) -> io::Result<PatternResults> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let mut sources = [PollFd::new(&pipe, PollFlags::IN), PollFd::new(finished, PollFlags::IN)];
        match poll(&mut sources, None) {
            Err(Errno::INTR) => continue,
            result => result?,
        };
        if !sources[1].revents().is_empty() {
            let mut rest = vec![0; ioctl_fionread(&pipe)? as usize];
            pipe.read_exact(&mut rest)?;
            log.add(&rest)?;
            return log.close();
        }
        match pipe.read(&mut buffer)? {
            0 => return log.close(),
            length => log.add(&buffer[..length])?,
        }
    }
}

impl ShortenedLog {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.scan.add(bytes);
        let room = (START_BYTES as u64).saturating_sub(self.length) as usize;
        let (start, rest) = bytes.split_at(room.min(bytes.len()));
        self.length += bytes.len() as u64;
        let rest = &rest[rest.len().saturating_sub(END_BYTES)..];
        self.end.drain(..(self.end.len() + rest.len()).saturating_sub(END_BYTES));
        self.end.extend(rest);
        self.file.write_all(start)
    }

    fn close(mut self) -> io::Result<PatternResults> {
        let left_out = self.length.saturating_sub((START_BYTES + END_BYTES) as u64);
        if left_out > 0 {
            writeln!(self.file, "\n[minvram left out {left_out} bytes here]")?;
        }
        self.file.write_all(self.end.make_contiguous())?;
        Ok(self.scan.finish())
    }
}
