"""Lets a backward pass add one gradient to another in place.

PyTorch does that wherever the first is no view and nothing else holds it, but never while a mode is watching. So a sum shares the first
one's block for now, and gets its own only if the first is still alive at the next operation.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch

from .memory import Block
from .storages import storage_of

# The operations that a backward pass runs in place if it can.
OPERATIONS = {"add", "index_put", "scatter", "scatter_add"}

_undecided: list[tuple[weakref.ref[Any], weakref.ref[Any]]] = []


def assume_in_place(terms: list[torch.Tensor], total: torch.Tensor) -> None:
    old, new = storage_of(terms[0]), storage_of(total)
    if old.block and not terms[0]._is_view() and old.nbytes() == new.nbytes():
        new.block, new.counted_bytes = old.block, old.counted_bytes
        _undecided.append((weakref.ref(old), weakref.ref(new)))


def settle() -> None:
    while _undecided:
        old, new = (reference() for reference in _undecided.pop())
        if old is not None and new is not None:
            new.block = Block(new.nbytes())
