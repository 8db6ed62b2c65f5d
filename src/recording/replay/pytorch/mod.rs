//! PyTorch's caching allocator, as its documentation describes it and as recordings show it.
//!
//! It takes *segments* from the driver, cuts *blocks* from them, and keeps freed blocks for later.
//! Each stream has a *pool* for small tensors and one for large ones, and so has each CUDA graph.
//!
//! | file | job |
//! | --- | --- |
//! | `settings.rs` | its options, and how it rounds |
//! | `blocks.rs` | cuts and joins blocks, and keeps each pool's unused ones in order |
//! | `state.rs` | what one allocator holds: its blocks, and the tensors in them |
//! | `expandable.rs` | maps and unmaps the pages of `expandable_segments` |
//! | `ceiling.rs` | finds a cap from which no tensor can be refused |
//! | `allocator.rs` | chooses a block, grows, and gives memory back |
//! | `owners.rs` | works out which pool each recorded tensor came from |
//! | `follow.rs` | makes a script of a recording, and checks the model against it |
//! | `planned.rs` | makes a script of an estimate's steps |
//! | `writer.rs` | writes the steps for both |

mod allocator;
mod blocks;
mod ceiling;
mod expandable;
mod follow;
mod owners;
mod planned;
mod settings;
mod state;
mod writer;

pub use follow::script;
pub use planned::{PlannedScript, PlannedTensor};
#[cfg(test)]
pub use {blocks::PoolId, settings::AllocatorSettings, settings::rounded, state::CachingAllocator};
