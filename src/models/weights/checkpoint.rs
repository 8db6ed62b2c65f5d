//! Reads real weights from safetensors files.

use crate::models::families::ModelFamily;
use crate::models::rules::RULES;
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Result, Shape, Tensor, bail};
use std::path::PathBuf;
use std::sync::Arc;

/// How many elements of a tensor are converted at a time.
const PIECE: usize = 16_384;

/// A model's safetensors files, mapped into memory.
pub struct Checkpoint {
    files: MmapedSafetensors,
    family: Arc<dyn ModelFamily>,
}

impl Checkpoint {
    pub fn open(paths: &[PathBuf], family: &Arc<dyn ModelFamily>) -> Result<Self> {
        // SAFETY: sound unless a file is rewritten while it is mapped. minvram never does that:
        // a download gets its name only when it is whole.
        Ok(Self { files: unsafe { MmapedSafetensors::multi(paths) }?, family: family.clone() })
    }

    /// The name under which the files hold the tensor `name`: that name, or the family's alias.
    fn stored_name(&self, name: &str) -> Option<String> {
        let mut candidates = std::iter::once(name.to_owned()).chain(self.family.alias(name));
        candidates.find(|name| self.files.get(name).is_ok())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.stored_name(name).is_some()
    }

    /// The stored name of the tensor `name`. Fails unless it exists, has this shape, and is of a
    /// floating-point type of 16 bits or more.
    pub fn find(&self, name: &str, shape: &Shape) -> Result<String> {
        let Some(stored) = self.stored_name(name) else {
            bail!("the weights have no tensor {name}");
        };
        let view = self.files.get(&stored)?;
        if view.shape() != shape.dims() {
            bail!("{stored} has the shape {:?}, but config.json asks for {shape:?}", view.shape());
        }
        if !DType::try_from(view.dtype()).is_ok_and(is_unquantised) {
            bail!(
                "{stored} is stored as {:?}; quantised safetensors are not supported",
                view.dtype()
            );
        }
        Ok(stored)
    }

    /// Loads a tensor on the host, as `dtype`. It is converted piece by piece: a whole copy in the
    /// stored type would count towards the heap, and make real weights cost more than random ones.
    pub fn load(&self, name: &str, shape: &Shape, dtype: DType) -> Result<Tensor> {
        let view = self.files.get(&self.find(name, shape)?)?;
        let stored_as = DType::try_from(view.dtype())?;
        let tensor = Tensor::zeros(shape.elem_count(), dtype, &Device::Cpu)?;
        for (index, bytes) in view.data().chunks(PIECE * stored_as.size_in_bytes()).enumerate() {
            let piece = Tensor::from_raw_buffer(
                bytes,
                stored_as,
                &[bytes.len() / stored_as.size_in_bytes()],
                &Device::Cpu,
            )?;
            tensor.slice_set(&piece.to_dtype(dtype)?, 0, index * PIECE)?;
        }
        tensor.reshape(shape)
    }
}

fn is_unquantised(dtype: DType) -> bool {
    RULES.unquantised_types.iter().any(|name| name.eq_ignore_ascii_case(dtype.as_str()))
}
