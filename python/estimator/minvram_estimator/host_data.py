"""Bounds the large results that are really computed on the host.

A data set that is prepared there must keep its values. But a model's weights may be converted there too, and they can be
larger than the host.
"""

from __future__ import annotations

import weakref

import torch

from .shapes import Shape
from .storages import has_storage, storage_of

MOST_BYTES = 2 << 30

_held = 0


def has_room_for(results: list[Shape]) -> bool:
    large = sum(it.elements() * it.dtype.itemsize for it in results if it.dtype.is_floating_point and it.is_large())
    return not large or _held + large <= MOST_BYTES


def count(results: list[torch.Tensor]) -> None:
    """Counts each large one until it is freed."""
    for result in results:
        if has_storage(result) and result.is_floating_point() and Shape.of(result).is_large():
            change(result.nbytes)
            weakref.finalize(storage_of(result), change, -result.nbytes)


def change(size: int) -> None:
    global _held
    _held += size
