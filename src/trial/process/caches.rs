//! Gives a trial empty compile and tuning caches, for `--cold`.

use super::Program;
use crate::scenario::Values;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// The variables that move such a cache. Those whose folder holds downloads too are left alone.
const VARIABLES: [&str; 15] = [
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "DG_JIT_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "SGLANG_CACHE_DIR",
    "SGLANG_DG_CACHE_DIR",
    "SGLANG_JIT_CACHE_DIR",
    "TILELANG_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
    "VLLM_CACHE_ROOT",
    "VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR",
    "WARP_CACHE_PATH",
];
/// Setting this variable switches JAX's cache on, so the cache is moved only if it is set already.
const JAX_VARIABLE: &str = "JAX_COMPILATION_CACHE_DIR";

/// Makes a folder for each cache in the trial's `scratch`. Returns each with its variable.
pub fn empty_caches(program: &Program, scratch: &Path) -> Result<Vec<(&'static str, PathBuf)>> {
    let make = |variable: &'static str| {
        let folder = scratch.join(".caches").join(variable.to_lowercase());
        std::fs::create_dir_all(&folder).context("cannot make an empty cache for --cold")?;
        Ok((variable, folder))
    };
    let jax = program.variable(JAX_VARIABLE, &Values::new()).map(|_| JAX_VARIABLE);
    VARIABLES.into_iter().chain(jax).map(make).collect()
}
