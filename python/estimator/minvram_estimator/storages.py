"""Marks storages as on the GPU or as made up, and makes storages that take no host memory.

The marks are attributes of a storage's Python object, which PyTorch keeps for as long as the storage lives.
"""

from __future__ import annotations

import mmap
from typing import Any

import torch

from .memory import Block

# From this size on, a storage that is not computed gets pages that are never touched.
LEAST_HOLLOW_BYTES = 1 << 18
# Linux's flag for pages that need no promise of memory. Python names it only from 3.13.
MAP_NORESERVE = 0x4000

# It is off only while the weights of a quantised model are loaded.
takes_blocks = True
storage_of = torch._C.TensorBase.untyped_storage
has_storage = torch._C._has_storage

# A storage on the GPU has `is_on_gpu`, and a `block` unless it is empty.
torch.UntypedStorage.is_on_gpu = False
torch.UntypedStorage.block = None
torch.UntypedStorage.counted_bytes = 0
torch.UntypedStorage.is_made_up = False
torch.UntypedStorage.is_hollow = False
# What each element of a hollow storage stands for, although it reads as zero.
torch.UntypedStorage.stands_for = 0


def is_on_gpu(tensor: torch.Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return bool(has_storage(tensor) and storage_of(tensor).is_on_gpu)


def is_made_up(tensor: torch.Tensor) -> bool:
    return bool(has_storage(tensor) and storage_of(tensor).is_made_up)


def put_on_gpu(storage: Any) -> None:
    """Gives `storage` a block of its present size, unless it has one that is large enough."""
    size = storage.nbytes()
    storage.is_on_gpu = True
    if size > storage.counted_bytes:
        storage.counted_bytes = size
        storage.block = Block(size) if takes_blocks else None


def blank(size: int) -> Any:
    """A storage of `size` bytes that reads as zeros."""
    if size < LEAST_HOLLOW_BYTES:
        return storage_of(torch.zeros(size, dtype=torch.uint8, device="cpu"))
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    storage = storage_of(torch.frombuffer(pages, dtype=torch.uint8))
    storage.is_hollow = True
    return storage
