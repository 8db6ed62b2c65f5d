"""`LSTM`, `GRU` and `RNN` as cuDNN runs them: all layers and steps in one call, with two buffers of its own."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import overheads
from .memory import Block
from .settings import MIB
from .shapes import made_up_like

aten = torch.ops.aten
# How many numbers each kind keeps for the backward pass, for each unit of each layer and step.
KEPT = {"lstm": 5, "gru": 6, "rnn_tanh": 1, "rnn_relu": 1}
# The workspace is only roughly known: in seven recordings it was this much, and one and a half times the weights.
LEAST_WORKSPACE = 160 * MIB


class Layers(NamedTuple):
    kept: int
    depth: int
    directions: int
    is_training: bool
    states: int


def run(kept: int, is_packed: bool, input: Tensor, *arguments: Any) -> Any:
    state, weights, _, depth, _, is_training, is_two_way, *is_batch_first = arguments[is_packed:]
    states = list(state) if isinstance(state, (list, tuple)) else [state]
    tensors = [input.transpose(0, 1) if any(is_batch_first) else input, *states, *weights]
    if torch.is_autocast_enabled("cuda"):
        tensors = [it.half() for it in tensors]
    output, *last_states = Recurrence.apply(Layers(kept, depth, 1 + is_two_way, is_training, len(states)), *tensors)
    return output.transpose(0, 1) if any(is_batch_first) else output, *last_states


class Recurrence(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, layers: Layers, input: Tensor, *others: Tensor) -> Any:
        overheads.use_library("libcudnn.so")
        states, weights, packed = others[: layers.states], others[layers.states :], input.contiguous()
        output = made_up_like(input, (*input.shape[:-1], layers.directions * states[0].size(-1)))
        last_states = [made_up_like(state, state.shape) for state in states]
        context.workspace = LEAST_WORKSPACE + 3 * sum(it.nbytes for it in weights) // 2
        workspace = Block(context.workspace)
        # Without training, one layer's gates are enough.
        numbers = layers.kept * layers.depth + layers.depth - 1 if layers.is_training else layers.kept
        context.save_for_backward(made_up_like(output, (numbers, output.numel())), output, input, *others)
        del workspace, packed
        return output, *last_states

    @staticmethod
    def backward(context: Any, upstream: Tensor, *_: Tensor) -> Any:
        overheads.use_library("libcudnn.so")
        _, _, *inputs = context.saved_tensors
        copies = inputs[0].contiguous(), upstream.contiguous()
        gradients = [made_up_like(it, it.shape) for it in inputs]
        Block(context.workspace)
        del copies
        return None, *gradients


OPERATIONS = {
    getattr(getattr(aten, name), form): partial(run, kept, form == "data")
    for name, kept in KEPT.items()
    for form in ("input", "data")
}


def install() -> None:
    # It only moves the weights into one block, with a call that needs cuDNN.
    torch.nn.RNNBase.flatten_parameters = lambda layers: None
