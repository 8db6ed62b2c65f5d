//! Works out what a program went without, from the requests that were refused and never made good.

use super::{Frame, Language, Namer, Site};
use crate::io::size::{Mib, held_mib};
use crate::io::words::counted;
use crate::ledger::{Ledger, SIZE_BITS, StackId, StackTable, UnmetRequest};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::fmt::{self, Display};

/// The memory that a program asked for and never got. It reads as "3000 MiB at infer.py:7 in main".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// How many requests it went without.
    pub requests: u64,
    /// The size of the first request. It is `None` for one that has no size, as for a context or a
    /// kernel.
    pub mib: Option<Mib>,
    /// Where the first request was made, in words. It is `None` if there is no stack.
    pub site: Option<String>,
}

/// The requests with one stack that a program went without.
pub struct Refused {
    pub stack: StackId,
    /// Where the requests were made, or `None` if there is no stack.
    pub site: Option<Site>,
    /// The size of each in bytes, or zero if it has none.
    pub sizes: Vec<u64>,
}

/// One request that was refused, as the recording of a failure keeps it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// How many of the recording's events came before it.
    pub events: usize,
    /// Its size, or zero if it has none, as for a context or a kernel.
    pub bytes: u64,
    pub stack: StackId,
    /// The GPU's index, if that is known.
    pub gpu: Option<u32>,
}

impl Refusal {
    /// Its size, if it has one.
    pub fn mib(&self) -> Option<Mib> {
        (self.bytes > 0).then(|| held_mib(self.bytes.min(1 << SIZE_BITS)))
    }

    /// The first and the last of `ledger`'s requests that were `needed`. If none was, a library's
    /// optional requests stand in, since a program can also die for lack of every workspace.
    pub fn first_and_last(ledger: &Ledger, needed: &[Refused]) -> Vec<Self> {
        let needed: HashSet<_> = needed.iter().map(|each| each.stack).collect();
        let placed = ledger.unmet.all().filter(|request| request.events > 0);
        let all = placed.filter(|it| needed.is_empty() || needed.contains(&it.stack));
        let ends = all.minmax_by_key(|request| request.events).into_option();
        let refusal = |UnmetRequest { bytes, stack, events, gpu }| Self {
            events: events as usize,
            bytes,
            stack,
            gpu: gpu.map(u32::from),
        };
        ends.into_iter().flat_map(<[_; 2]>::from).map(refusal).dedup().collect()
    }
}

impl Namer {
    /// What the programs of `ledger` have gone without so far, the earliest first. `stacks` are those
    /// of their requests, and `folder` is where the command started.
    pub fn refused(
        &mut self,
        ledger: &Ledger,
        stacks: Option<&StackTable>,
        folder: &str,
    ) -> Vec<Refused> {
        let unmet = ledger.unmet.all().collect_vec();
        let mut sizes = unmet.iter().map(|request| (request.stack, request.bytes)).into_group_map();
        let name = |stack| {
            let named = stacks.map(|table| self.one_stack(table, stack)).unwrap_or_default();
            let frames = named.frames(1);
            let site = (!frames.is_empty()).then(|| Site::of_frames(&frames, folder));
            (!is_optional(&frames)).then_some(Refused { stack, site, sizes: sizes.remove(&stack)? })
        };
        unmet.iter().map(|request| request.stack).unique().filter_map(name).collect()
    }
}

impl Loss {
    /// Sums up `refused`. `None` if there is nothing in it.
    pub fn of(refused: &[Refused]) -> Option<Self> {
        let first = refused.first()?;
        Some(Self {
            requests: refused.iter().map(|each| each.sizes.len() as u64).sum(),
            mib: first.sizes.first().filter(|&&bytes| bytes > 0).copied().map(held_mib),
            site: first.site.as_ref().map(Site::words),
        })
    }
}

/// Whether a library made the request for itself, and gets by without it: the program never learns
/// of that. `frames` go outwards.
fn is_optional(frames: &[Frame]) -> bool {
    let native = frames.iter().filter(|frame| frame.language == Language::Native).collect_vec();
    let has = |names: &[&str]| {
        native.iter().any(|frame| names.iter().any(|name| frame.function.contains(name)))
    };
    let is_in = |start| native.iter().any(|frame| frame.file_name().starts_with(start));
    // PyTorch tries cuDNN's algorithms until it gets one's workspace, which is no tensor.
    let is_for_a_convolution = has(&[
        "at::native::cudnn_convolution",
        "at::native::convolution_backward",
        "run_conv_plan",
    ]) && !has(&["empty", "resize"]);
    // These libraries take a slower way, but cannot do without their handles.
    let is_a_librarys_own = (is_in("libcudnn") || is_in("libcublas")) && !has(&["Create"]);
    // The pools of JAX, TensorFlow and ONNX Runtime ask for more than they need, and settle for less.
    let is_for_a_pool = has(&["BFCAllocator::", "BFCArena::"]);
    // XLA drops a kernel from its tuning if there is no room to try it.
    let is_for_tuning = has(&["RedzoneAllocator::", "Autotuner"]);
    is_for_a_convolution || is_a_librarys_own || is_for_a_pool || is_for_tuning
}

impl Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.mib {
            Some(mib) => write!(out, "{mib} MiB")?,
            None => out.write_str("memory")?,
        }
        self.site.iter().try_for_each(|site| write!(out, " at {site}"))?;
        match self.requests.saturating_sub(1) {
            0 => Ok(()),
            more => write!(out, " and {}", counted(more, "later request")),
        }
    }
}
