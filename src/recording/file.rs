//! A control's recording: the log in memory that its processes write to, and the file that keeps it.
//!
//! The file is gzip, whose checksum shows any damage. In it are a line of JSON, from format 2 on
//! another with its stacks (`stacks.rs`, which gets names from `symbols.rs`), and then each event as
//! four little-endian words.
//!
//! A run that ran out of memory did only a part of its job. Its file has another name and says so in
//! its first line, and only [`Recording::read_failure`] opens it.

use super::{Namer, NotebookCells, Refusal, Stacks};
use crate::ledger::{Event, EventLog, Ledger, MOST_EVENTS, Mapping, What, Words};
use crate::system::memory_file::MemoryFile;
use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

/// The format that this version writes, and the newest that it reads.
const FORMAT: u32 = 2;
const LONGEST_HEADER: u64 = 1 << 16;
const LONGEST_STACKS: u64 = 1 << 28;
/// How many blocks of up to 1 MiB each process records, unless every one is wanted.
const USUAL_SMALL_BLOCKS: u64 = 10_000;

/// How much a trial records.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// The trial soon stops following small blocks and tiny tensors, of which some programs make
    /// millions.
    Usual,
    EveryBlock,
}

/// What a trial left in the way of a recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Recorded {
    /// It was not asked to record, or it did not pass, or it used no GPU.
    #[default]
    Nothing,
    /// It had more than [`MOST_EVENTS`].
    TooMuch { has_tensors: bool },
    /// The name of the file, which is beside the trial's log.
    File(String),
}

/// A recording as it is read back.
pub struct Recording {
    pub header: Header,
    /// The stacks of the requests. They are `None` in format 1, which has only tensors and totals.
    pub stacks: Option<Stacks>,
    pub events: Vec<Event>,
}

/// The file's first line.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    format: u32,
    events: usize,
    /// The values that PyTorch's allocator variables had.
    pub pytorch_settings: Vec<String>,
    /// The folder that the command started in.
    #[serde(default)]
    pub folder: String,
    /// Whether the program asked how much memory is free.
    #[serde(default)]
    pub read_free_size: bool,
    /// Only for a run that ran out of memory: the first and the last request that it was refused.
    /// It is empty if no request was to blame, as when a kernel took it past its cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<Vec<Refusal>>,
    /// Whether such a run worked on after its last refusal, and so may not have needed that memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub worked_on: bool,
}

impl Header {
    /// The header of the events that stand for an estimate's steps. They are never written to a file.
    pub(super) fn of_an_estimate(pytorch_settings: String, folder: String) -> Self {
        Self { pytorch_settings: vec![pytorch_settings], folder, ..Self::default() }
    }
}

/// A log that a workload's processes can write to.
pub struct SharedLog {
    _memory: MemoryFile,
    log: Mapping<EventLog>,
}

impl SharedLog {
    /// Makes an empty log, and names it in `ledger`. `None` where a limit on file size or address
    /// space leaves no room for one. With no `detail`, it keeps only the stacks of refused requests.
    pub fn new(ledger: &Ledger, detail: Option<Detail>) -> Option<Self> {
        let memory = MemoryFile::new("minvram-events").ok()?;
        memory.file.set_len(size_of::<EventLog>() as u64).ok()?;
        let log = Mapping::<EventLog>::new(&memory.file).ok()?;
        log.takes_events.set(detail.is_some().into());
        let wants_every_block = detail == Some(Detail::EveryBlock);
        log.most_small_blocks.set(if wants_every_block { u64::MAX } else { USUAL_SMALL_BLOCKS });
        log.add_clock();
        ledger.event_log.add(memory.path.to_str()?);
        Some(Self { _memory: memory, log })
    }

    /// Writes the log to the file at `path`, if it is whole. Every process must be gone. `folder` is
    /// where the command started, and `cells` are those of the notebooks that it ran.
    pub fn save(
        &self,
        path: &Path,
        ledger: &Ledger,
        folder: &str,
        cells: &NotebookCells,
    ) -> Result<Recorded> {
        self.save_with(path, ledger, folder, cells, None)
    }

    /// Does as [`Self::save`] does for a run that ran out of memory, but to the file that
    /// [`failure_beside`] names for `path`.
    pub fn save_failure(
        &self,
        path: &Path,
        ledger: &Ledger,
        folder: &str,
        cells: &NotebookCells,
        refused: Vec<Refusal>,
        worked_on: bool,
    ) -> Result<()> {
        self.save_with(&failure_beside(path), ledger, folder, cells, Some((refused, worked_on)))
            .map(drop)
    }

    fn save_with(
        &self,
        path: &Path,
        ledger: &Ledger,
        folder: &str,
        cells: &NotebookCells,
        failure: Option<(Vec<Refusal>, bool)>,
    ) -> Result<Recorded> {
        if self.events().next().is_none() {
            return Ok(Recorded::Nothing);
        }
        self.add_clock();
        if self.has_overflowed() {
            let has_tensors = self.events().any(|event| matches!(event.what, What::Made { .. }));
            return Ok(Recorded::TooMuch { has_tensors });
        }
        let header = Header {
            format: FORMAT,
            events: self.events().count(),
            pytorch_settings: ledger.pytorch_settings.text().lines().map(String::from).collect(),
            folder: folder.into(),
            read_free_size: ledger.work(0).size_reads.get() > 0,
            worked_on: matches!(failure, Some((_, true))),
            refused: failure.map(|(refused, _)| refused),
        };
        let stacks = Namer::with(cells.clone()).all_stacks(&self.stacks);
        write(path, &header, &stacks, self.events())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Recorded::File(path.file_name().unwrap_or_default().to_string_lossy().into()))
    }
}

impl Deref for SharedLog {
    type Target = EventLog;

    fn deref(&self) -> &EventLog {
        &self.log
    }
}

/// The path of a failure's recording, for a trial that would keep that of a pass at `path`.
pub fn failure_beside(path: &Path) -> PathBuf {
    path.with_extension("").with_extension("failed.gz")
}

fn write(
    path: &Path,
    header: &Header,
    stacks: &Stacks,
    events: impl Iterator<Item = Event>,
) -> Result<()> {
    let mut file = BufWriter::new(GzEncoder::new(File::create(path)?, Compression::new(2)));
    writeln!(file, "{}\n{}", serde_json::to_string(header)?, serde_json::to_string(stacks)?)?;
    for event in events {
        file.write_all(event.to_words().map(u64::to_le_bytes).as_flattened())?;
    }
    file.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(())
}

impl Recording {
    /// Reads the recording of a run that passed.
    pub fn read(path: &Path) -> Result<Self> {
        let recording = Self::read_either(path)?;
        ensure!(recording.header.refused.is_none(), "it is of a run that ran out of memory");
        Ok(recording)
    }

    /// Reads the recording of a run that ran out of memory.
    pub fn read_failure(path: &Path) -> Result<Self> {
        let recording = Self::read_either(path)?;
        ensure!(recording.header.refused.is_some(), "it is not of a run that ran out of memory");
        Ok(recording)
    }

    /// Reads a recording's file. Fails unless all of it is there, and as it was written.
    fn read_either(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(GzDecoder::new(File::open(path)?));
        let header @ Header { format, events: count, .. } = read_line(&mut file, LONGEST_HEADER)?;
        ensure!(format <= FORMAT, "its format, {format}, needs a newer minvram");
        ensure!(count <= MOST_EVENTS, "it has more than {MOST_EVENTS} events");
        let stacks = (format > 1).then(|| read_line(&mut file, LONGEST_STACKS)).transpose()?;
        let mut events = Vec::with_capacity(count);
        for _ in 0..count {
            let mut bytes = [[0; 8]; 4];
            file.read_exact(bytes.as_flattened_mut())?;
            let words: Words = bytes.map(u64::from_le_bytes);
            events.push(Event::from_words(words).context("it has an unknown kind of event")?);
        }
        // Only a read past the end checks the checksum.
        ensure!(file.fill_buf()?.is_empty(), "it has more events than its first line says");
        Ok(Self { header, stacks, events })
    }
}

/// Reads a line of JSON, of at most `longest` bytes.
fn read_line<T: DeserializeOwned>(file: &mut impl BufRead, longest: u64) -> Result<T> {
    let mut line = String::new();
    file.take(longest).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
