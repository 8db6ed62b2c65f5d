"""`scaled_dot_product_attention` as CUDA runs it: in a fused kernel where one will do, and else in plain operations."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import overheads
from .memory import Block, thread
from .settings import CAPABILITY
from .shapes import made_up_like

# From PyTorch 2.9, cuDNN's kernel comes first on these cards.
PREFERS_CUDNN = torch.__version__ >= "2.9" and CAPABILITY[0] in (9, 10)
# The efficient kernel wants each row of a mask to start at a multiple of this.
MASK_ALIGNMENT = 8


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    is_grouped = bool(options.get("enable_gqa")) and query.dim() > 2 and query.size(-3) != key.size(-3)
    kernel = choose_kernel(query, key, value, mask, is_grouped)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, query.new_full((), -torch.inf))
    if kernel is None:
        thread.adds_in_place = True
        try:
            return torch._scaled_dot_product_attention_math(query, key, value, mask, dropout, is_causal, **options)[0]
        finally:
            thread.adds_in_place = False
    if kernel == "efficient" and mask is not None and any(step % MASK_ALIGNMENT for step in mask.stride()[:-1]):
        length = mask.size(-1)
        mask = torch.constant_pad_nd(mask, [0, MASK_ALIGNMENT - length % MASK_ALIGNMENT])[..., :length]
    width = value.size(-1)
    if kernel == "flash" and width % 8:
        query, key, value = (torch.constant_pad_nd(it, [0, -width % 8]) for it in (query, key, value))
    if mask is not None:
        mask = mask.expand(*query.shape[:-1], key.size(-2))
    return FusedAttention.apply(kernel, query, key, value, mask)[..., :width]


def choose_kernel(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_grouped: bool) -> str | None:
    """The name of the first fused kernel that takes this input, by the checks in PyTorch's `sdp_utils.cpp`."""
    inputs, switches, width = (query, key, value), torch.backends.cuda, query.size(-1)
    is_plain = all(
        it.dim() == 4 and it.numel() and it.size(0) == query.size(0) and it.dtype == query.dtype for it in inputs
    )
    has_dense_rows = all(it.stride(-1) == 1 for it in (*inputs, mask) if it is not None)
    if not (is_plain and has_dense_rows and (is_grouped or query.size(1) == key.size(1))):
        return None
    is_half, is_recent = query.dtype in (torch.float16, torch.bfloat16), CAPABILITY >= (8, 0)
    alignment = 8 if is_half else 4
    is_aligned = width % alignment == 0 and value.size(-1) % alignment == 0
    learns_the_mask = mask is not None and mask.requires_grad
    takes_it = {
        "cudnn": PREFERS_CUDNN and is_half and is_aligned and width <= 256 and not learns_the_mask,
        "flash": is_recent and is_half and mask is None and width == value.size(-1) and width <= 256,
        "efficient": is_aligned
        and not is_grouped
        and query.dtype in (torch.float32, torch.float16, *[torch.bfloat16] * is_recent),
    }
    is_on = {
        "cudnn": switches.cudnn_sdp_enabled,
        "flash": switches.flash_sdp_enabled,
        "efficient": switches.mem_efficient_sdp_enabled,
    }
    return next((name for name in takes_it if takes_it[name] and is_on[name]()), None)


def by_position(tensor: Tensor, shape: Any) -> Tensor:
    """A new tensor of `shape`, in which all the heads of one position lie together."""
    batch, heads, length, width = shape
    return made_up_like(tensor, (batch, length, heads, width)).transpose(1, 2)


class FusedAttention(torch.autograd.Function):  # type: ignore[misc]
    """Takes and keeps what a fused kernel does. It never has the whole matrix of scores."""

    @staticmethod
    def forward(context: Any, kernel: str, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        (batch, heads, length, _), width = query.shape, value.size(-1)
        shape = batch, heads, length, width
        output = (
            by_position(query, shape)
            if kernel == "efficient" or query.stride(1) < query.stride(2)
            else made_up_like(query, shape)
        )
        if kernel == "efficient" and width > 128 and query.dtype != torch.float32:
            # So wide a head is summed in memory, in 32 bits.
            Block(2 * output.nbytes)
        if kernel == "cudnn":
            overheads.use_library("libcudnn.so")
        if kernel == "flash" or any(context.needs_input_grad):
            context.save_for_backward(
                query, key, value, mask, output, made_up_like(query, (batch, heads, length), torch.float32)
            )
        context.kernel = kernel
        return output

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> Any:
        query, key, value, mask, _, sums = context.saved_tensors
        is_efficient = context.kernel == "efficient"
        packed = upstream.transpose(1, 2).contiguous() if is_efficient else None
        gradients = [by_position(it, it.shape) if is_efficient else torch.empty_like(it) for it in (query, key, value)]
        of_mask = made_up_like(mask, mask.shape) if context.needs_input_grad[4] else None
        if context.kernel == "cudnn":
            overheads.use_library("libcudnn.so")
        # The query's gradient is summed in 32 bits. Grouped keys and values first get one for each of its heads.
        for_each_head = (
            (key.nbytes + value.nbytes) * query.size(1) // key.size(1) if query.size(1) != key.size(1) else 0
        )
        # The efficient kernel sums wide keys and values in memory too.
        in_32_bits = query.numel() + (key.numel() + value.numel()) * (
            is_efficient and key.size(-1) > 128 and key.dtype != torch.float32
        )
        Block(4 * in_32_bits + sums.nbytes + for_each_head)
        del packed
        return None, *gradients, of_mask
