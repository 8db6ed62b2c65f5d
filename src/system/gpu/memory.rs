//! Device memory that minvram itself holds.

use super::{Card, driver_error};
use anyhow::Result;
use cudarc::driver::{CudaContext, result, sys};
use std::sync::Arc;

/// A context and a stack of plain allocations. Dropping it gives all of them back.
pub struct DeviceMemory {
    /// The address and size of each block, oldest first.
    blocks: Vec<(sys::CUdeviceptr, u64)>,
    context: Arc<CudaContext>,
}

impl DeviceMemory {
    /// Makes a context on `card`, with no blocks yet.
    pub fn on(card: &Card) -> Result<Self> {
        let context = CudaContext::new(card.ordinal).map_err(driver_error)?;
        Ok(Self { blocks: Vec::new(), context })
    }

    /// The size of all its blocks, without the context.
    pub fn held_bytes(&self) -> u64 {
        self.blocks.iter().map(|&(_, bytes)| bytes).sum()
    }

    /// The card's free memory, as CUDA reports it.
    pub fn free_bytes(&self) -> Result<u64> {
        self.context.bind_to_thread().map_err(driver_error)?;
        Ok(result::mem_get_info().map_err(driver_error)?.0 as u64)
    }

    /// Allocates one more block. It avoids cudarc's `alloc`, which takes from a pool that rounds
    /// sizes and keeps what is freed.
    pub fn push(&mut self, bytes: u64) -> Result<()> {
        self.context.bind_to_thread().map_err(driver_error)?;
        // SAFETY: the memory is never read.
        let address = unsafe { result::malloc_sync(bytes as usize) }.map_err(driver_error)?;
        self.blocks.push((address, bytes));
        Ok(())
    }

    /// Frees the newest block. `false` if there was none.
    pub fn pop(&mut self) -> Result<bool> {
        let Some((address, _)) = self.blocks.pop() else {
            return Ok(false);
        };
        self.context.bind_to_thread().map_err(driver_error)?;
        // SAFETY: `push` allocated it, it has left the stack, and no kernel uses it.
        unsafe { result::free_sync(address) }.map_err(driver_error)?;
        Ok(true)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // After an error, releasing the context frees the rest.
        while let Ok(true) = self.pop() {}
    }
}
