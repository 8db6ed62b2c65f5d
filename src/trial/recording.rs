//! A control's recording: the log in memory that its processes write to, and the file that keeps it.
//!
//! The file is gzip, whose checksum shows any damage. In it are a line of JSON, and then each event
//! as four little-endian words.

use crate::ledger::{Event, EventLog, Ledger, MOST_EVENTS, Mapping, What, Words};
use crate::system::memory_file::MemoryFile;
use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

/// The format that this version writes, and the newest that it reads.
const FORMAT: u32 = 1;
const LONGEST_HEADER: u64 = 1 << 16;

/// What a trial left in the way of a recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Recorded {
    /// It was not asked to record, or PyTorch's caching allocator made no tensor.
    #[default]
    Nothing,
    /// It had more than [`MOST_EVENTS`].
    TooMuch,
    /// The name of the file, which is beside the trial's log.
    File(String),
}

/// A recording as it is read back.
pub struct Recording {
    /// The values that PyTorch's allocator variables had.
    pub pytorch_settings: Vec<String>,
    pub events: Vec<Event>,
}

/// The file's first line.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    events: usize,
    pytorch_settings: Vec<String>,
}

/// The log of a trial that is running.
pub struct Recorder {
    _memory: MemoryFile,
    log: Mapping<EventLog>,
}

impl Recorder {
    /// Makes an empty log, and names it in `ledger`. `None` where a limit on file size or address
    /// space leaves no room for one: a search needs no recording.
    pub fn start(ledger: &Ledger) -> Option<Self> {
        let memory = MemoryFile::new("minvram-events").ok()?;
        memory.file.set_len(size_of::<EventLog>() as u64).ok()?;
        let log = Mapping::new(&memory.file).ok()?;
        ledger.event_log.add(memory.path.to_str()?);
        Some(Self { _memory: memory, log })
    }

    /// Writes the log to `path`, if it has tensors and is whole. Every process must be gone.
    pub fn save(self, ledger: &Ledger, path: &Path) -> Result<Recorded> {
        let events = self.log.events();
        if !events.clone().any(|event| matches!(event.what, What::Made { .. })) {
            return Ok(Recorded::Nothing);
        }
        if self.log.has_overflowed() {
            return Ok(Recorded::TooMuch);
        }
        let settings = ledger.pytorch_settings.text().lines().map(String::from).collect();
        write(path, settings, events)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Recorded::File(path.file_name().unwrap_or_default().to_string_lossy().into()))
    }
}

/// Writes a recording's file.
pub fn write(
    path: &Path,
    pytorch_settings: Vec<String>,
    events: impl Iterator<Item = Event> + Clone,
) -> Result<()> {
    let header = Header { format: FORMAT, events: events.clone().count(), pytorch_settings };
    let mut file = BufWriter::new(GzEncoder::new(File::create(path)?, Compression::new(2)));
    writeln!(file, "{}", serde_json::to_string(&header)?)?;
    for event in events {
        file.write_all(event.to_words().map(u64::to_le_bytes).as_flattened())?;
    }
    file.into_inner().map_err(|error| error.into_error())?.finish()?;
    Ok(())
}

impl Recording {
    /// Reads a recording's file. Fails unless all of it is there, and as it was written.
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(GzDecoder::new(File::open(path)?));
        let mut line = String::new();
        file.by_ref().take(LONGEST_HEADER).read_line(&mut line)?;
        let Header { format, events: count, pytorch_settings } = serde_json::from_str(&line)?;
        ensure!(format <= FORMAT, "its format, {format}, needs a newer minvram");
        ensure!(count <= MOST_EVENTS, "it has more than {MOST_EVENTS} events");
        let mut events = Vec::with_capacity(count);
        for _ in 0..count {
            let mut bytes = [[0; 8]; 4];
            file.read_exact(bytes.as_flattened_mut())?;
            let words: Words = bytes.map(u64::from_le_bytes);
            events.push(Event::from_words(words).context("it has an unknown kind of event")?);
        }
        // Only a read past the end checks the checksum.
        ensure!(file.fill_buf()?.is_empty(), "it has more events than its first line says");
        Ok(Self { pytorch_settings, events })
    }
}
