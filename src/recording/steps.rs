//! Reads the steps that a program took with no GPU, which `python/estimator/` writes a line at a time.
//!
//! They become a script for the replay, and events that say who holds the memory. Those events are
//! never stored, so no file can pass an estimate off as a recording.

use super::file::{Header, Recording};
use super::replay::{PlannedScript, PlannedTensor};
use super::{Language, NotebookCells, Stacks};
use crate::ledger::{Event, MIB, MOST_EVENTS, StackId, What};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::io::BufRead;

/// The id that the one process has in the events.
pub const PID: u32 = 1;
/// No card has this much, and sums of smaller sizes cannot overflow.
const LARGEST: u64 = 1 << 44;
/// Where the blocks of CUDA's libraries are taken to lie: above every tensor's number and size.
const LIBRARIES_ADDRESS: u64 = 1 << 50;

/// One line of a process's file. Sizes are bytes.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    /// The process makes its context. It has this version of PyTorch, and these settings of its allocator.
    Begin {
        pytorch: String,
        allocator: String,
    },
    /// The next frame of the stacks: its caller, language, file, function and line.
    Frame(StackId, Language, String, String, u32),
    Make(PlannedTensor),
    MakeIfThereIsRoom(PlannedTensor),
    Free(u64),
    EmptyCache(()),
    /// The driver takes so much more for kernels.
    Kernels(u64),
    /// One of CUDA's libraries takes so much for itself.
    Library(u64, StackId),
    /// So many milliseconds have passed.
    Clock(u64),
    Note(EstimateNote),
    /// There is no estimate, for a reason that completes "since ...".
    Refused(String),
    /// No step was lost up to here.
    End(()),
}

/// Something that a reader of the estimate must know, with the stack at which it happened.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EstimateNote {
    DependsOnValues(StackId),
    Stopped(StackId),
    StoppedRising(StackId),
    Compiled(()),
    ReadFreeSize(StackId),
}

/// All that one process did with no GPU.
#[derive(Default)]
pub struct ProcessSteps {
    /// Its script. It has none if it never used the GPU.
    pub script: Option<PlannedScript>,
    pub notes: Vec<EstimateNote>,
    pub refusal: Option<String>,
    pub has_ended: bool,
    pub has_tensors: bool,
    /// The most that it would hold with no cap, and how much of that is for kernels.
    pub peak: u64,
    pub kernels: u64,
    stacks: Stacks,
    events: Vec<Event>,
    allocator: String,
    context: u64,
    level: u64,
}

impl ProcessSteps {
    /// Reads one process's file, for a card whose contexts take `context_mib`.
    pub fn read(file: impl BufRead, context_mib: u64) -> Result<Self> {
        let mut steps = Self { context: context_mib * MIB, ..Self::default() };
        for line in file.lines() {
            steps.take(serde_json::from_str(&line?).context("a step is damaged")?)?;
            ensure!(
                steps.events.len() <= MOST_EVENTS,
                "it made and freed tensors over {} million times. Estimate a shorter run",
                MOST_EVENTS / 1_000_000
            );
        }
        Ok(steps)
    }

    /// Its events and their stacks, for a command that started in `folder` and ran these `cells`.
    pub fn into_recording(self, folder: String, cells: &NotebookCells) -> Recording {
        let header = Header::of_an_estimate(self.allocator, folder);
        Recording { header, stacks: Some(self.stacks.with_named_cells(cells)), events: self.events }
    }

    fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Begin { pytorch, allocator } => {
                self.script = Some(PlannedScript::new(&pytorch, &allocator));
                self.allocator = allocator;
                self.grow_outside(self.context)?;
            }
            Step::Frame(caller, language, file, function, line) => {
                self.stacks.add(caller, language, [file, function], line);
            }
            Step::Make(tensor) => self.make(tensor, false)?,
            Step::MakeIfThereIsRoom(tensor) => self.make(tensor, true)?,
            Step::Free(number) => {
                let freed = What::Freed { address: number, reserved_mib: 0 };
                self.change(freed, |script, at| script.free(at, number))?;
            }
            Step::EmptyCache(()) => self.change(What::Released { address: 0 }, |script, at| {
                script.empty_cache(at);
                Some(())
            })?,
            Step::Kernels(bytes) => {
                self.kernels += bytes.min(LARGEST);
                self.grow_outside(bytes)?;
            }
            Step::Library(bytes, stack) => {
                let address = LIBRARIES_ADDRESS + self.events.len() as u64;
                self.add(What::Took { address, bytes, stack });
                self.grow_outside(bytes)?;
            }
            Step::Clock(ms) => self.add(What::Clock { ms }),
            Step::Note(note) => self.notes.push(note),
            Step::Refused(cause) => self.refusal = Some(cause),
            Step::End(()) => {
                self.has_ended = true;
                self.add(What::Closing);
            }
        }
        Ok(())
    }

    fn make(&mut self, tensor: PlannedTensor, is_optional: bool) -> Result<()> {
        let PlannedTensor { number: address, bytes, stream, stack, .. } = tensor;
        ensure!(bytes < LARGEST && self.level < LARGEST, "it needs more than 16 TiB");
        let (divisions, capture, reserved_mib) = (0, 0, 0);
        self.has_tensors = true;
        let made = What::Made { address, bytes, divisions, stream, capture, reserved_mib, stack };
        self.change(made, |script, at| script.make(at, tensor, is_optional))
    }

    fn grow_outside(&mut self, bytes: u64) -> Result<()> {
        let [context_mib, implicit_mib] = [self.context, self.kernels].map(|it| (it / MIB) as u32);
        self.add(What::Parts { context_mib, implicit_mib });
        let bytes = bytes.min(LARGEST);
        self.change(What::Holds { bytes: self.level + bytes }, |script, at| {
            script.grow_outside(at, bytes);
            Some(())
        })
    }

    /// Adds an event, has `step` add its step to the script, and then adds any change of the level.
    fn change(
        &mut self,
        what: What,
        step: impl FnOnce(&mut PlannedScript, u32) -> Option<()>,
    ) -> Result<()> {
        let position = self.events.len() as u32;
        let level =
            self.script.as_mut().and_then(|script| step(script, position).map(|()| script.level()));
        let level = level.context("its steps are out of order")?;
        self.add(what);
        if std::mem::replace(&mut self.level, level) != level && !matches!(what, What::Holds { .. })
        {
            self.add(What::Holds { bytes: level });
        }
        self.peak = self.peak.max(level);
        Ok(())
    }

    fn add(&mut self, what: What) {
        self.events.push(Event { pid: PID, gpu: 0, what });
    }
}
