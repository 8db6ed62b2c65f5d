"""Counts the tensors of a model on the CPU. minvram reads each new peak, and stops the run at its cap."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# The start of a line that has a new peak in bytes. `src/models/transformers/host_memory.rs` reads it.
PEAK = "minvram-peak "


class HostMemory(TorchDispatchMode):  # type: ignore[misc]
    """Counts the result of every operation while it is entered. It cannot see an operation's own scratch memory."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.held = self.peak = 0
        self.change(sum(tensor.nbytes for tensor in itertools.chain(model.parameters(), model.buffers())))

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = operation(*arguments, **(options or {}))
        # A view, or a result in place, has the storage of an argument.
        given = storages((arguments, options))
        for key, storage in storages(result).items():
            if key not in given:
                self.change(storage.nbytes())
                weakref.finalize(storage, self.change, -storage.nbytes())
        return result

    def change(self, size: int) -> None:
        self.held += size
        if self.held > self.peak:
            self.peak = self.held
            print(f"{PEAK}{self.peak}", flush=True)


def storages(values: Any) -> dict[int, Any]:
    """The storage of each tensor within `values`, by its identity."""
    each = (value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor))
    return {id(storage): storage for storage in each}
