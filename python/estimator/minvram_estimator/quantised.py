"""Counts a quantised model's weights at its checkpoint's size. The model runner calls this."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import storages
from .memory import Block


def weights_of_size(size: int, load: Callable[[], Any]) -> Any:
    """The model that `load` gives, whose own weights count for nothing. Blocks of `size` bytes stand for them."""
    storages.takes_blocks = False
    try:
        model = load()
    finally:
        storages.takes_blocks = True
    # Most kernels for such weights widen one layer at a time, and so may need room for the largest.
    head = model.get_output_embeddings()
    layers = [it.weight.nbytes for it in model.modules() if isinstance(it, torch.nn.Linear) and it is not head]
    model.blocks_of_the_estimate = Block(size), Block(max(layers, default=1))
    return model
