//! Makes a script of an estimate's steps, which no real allocator has seen.

use super::owners::PoolOwner;
use super::settings::{AllocatorSettings, Ties, rounded};
use super::state::CachingAllocator;
use super::writer::{StepWriter, Wish};
use crate::ledger::StackId;
use crate::recording::replay::script::{Allocator, ProcessStep, ReplayScript, ScriptOrigin};
use serde::Deserialize;
use std::collections::HashMap;

/// The script of one process that ran with no GPU, as far as it has been read. Each step is given the
/// position of the event that it goes with.
pub struct PlannedScript {
    writer: StepWriter,
    /// The number of each pair of pools, by its stream and its graph's pool.
    pools: HashMap<(u16, u32), u32>,
}

/// A tensor of an estimate, whose steps have its fields as an array.
#[derive(Clone, Copy, Deserialize)]
pub struct PlannedTensor {
    pub number: u64,
    pub bytes: u64,
    pub stream: u16,
    /// The pool of the CUDA graph that it is captured in, or zero.
    pub graph_pool: u32,
    pub stack: StackId,
}

impl PlannedScript {
    /// Starts a script for this version of `pytorch`, whose allocator's variable has these `settings`.
    pub fn new(pytorch: &str, settings: &str) -> Self {
        let ties = match Vec::from_iter(pytorch.split('.').map_while(|it| it.parse::<u32>().ok()))[..]
        {
            [2, ..=11, ..] => Ties::LowerAddress,
            [2, 12, ..] => Ties::OlderBlock,
            _ => Ties::OlderSegment,
        };
        let settings = AllocatorSettings { ties, ..AllocatorSettings::parse(settings) };
        Self { writer: StepWriter::new(settings), pools: HashMap::new() }
    }

    /// Makes `tensor`. `None` if there already is one with its number.
    pub fn make(&mut self, event: u32, tensor: PlannedTensor, is_optional: bool) -> Option<()> {
        let PlannedTensor { number, bytes, stream, graph_pool, .. } = tensor;
        let next = self.pools.len() as u32;
        let pools = *self.pools.entry((stream, graph_pool)).or_insert(next);
        let owner = PoolOwner { number: pools, is_private: graph_pool > 0 };
        self.at(event)
            .make(number, Wish { size: rounded(bytes, 0), owner, segment_address: 0, is_optional })
            .map(drop)
    }

    pub fn free(&mut self, event: u32, number: u64) -> Option<()> {
        self.at(event).free(number)
    }

    pub fn empty_cache(&mut self, event: u32) {
        self.at(event).empty_cache();
    }

    pub fn grow_outside(&mut self, event: u32, bytes: u64) {
        let outside = self.writer.outside + bytes;
        self.at(event).set_outside(outside);
    }

    /// All that the process would now hold with no cap.
    pub fn level(&self) -> u64 {
        self.writer.outside + self.writer.model.reserved()
    }

    fn at(&mut self, event: u32) -> &mut StepWriter {
        self.writer.position = event;
        &mut self.writer
    }

    /// The whole script, as that of the process `pid`.
    pub fn finish(self, pid: u32) -> (ReplayScript<CachingAllocator>, ScriptOrigin) {
        let StepWriter { model, steps, .. } = self.writer;
        let step = |(event, operation)| (event, ProcessStep { process: 0, operation });
        let (events, steps) = steps.into_iter().map(step).unzip();
        let allocators = vec![CachingAllocator::new(model.settings)];
        (ReplayScript { allocators, steps }, ScriptOrigin { pids: vec![pid], events })
    }
}
