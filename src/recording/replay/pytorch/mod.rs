//! PyTorch's caching allocator, as its documentation describes it and as recordings show it.
//!
//! It takes *segments* from the driver, cuts *blocks* from them, and keeps freed blocks for later.
//! Each stream has a *pool* for small tensors and one for large ones, and so has each CUDA graph.
//!
//! | file | job |
//! | --- | --- |
//! | `settings.rs` | its options, and how it rounds |
//! | `blocks.rs` | cuts and joins blocks, and keeps each pool's unused ones in order |
//! | `allocator.rs` | chooses a block, grows, and gives memory back |
//! | `expandable.rs` | the same for `expandable_segments`, which grow and shrink by pages |
//! | `ceiling.rs` | finds a cap from which no tensor can be refused |
//! | `events.rs` | makes a script of a recording, and checks the model against it |
//! | `owners.rs` | works out which pool each recorded tensor came from |

mod allocator;
mod blocks;
mod ceiling;
mod events;
mod expandable;
mod owners;
mod settings;

pub use events::script;
#[cfg(test)]
pub use {allocator::Caching, blocks::PoolId, settings::Settings, settings::rounded};
