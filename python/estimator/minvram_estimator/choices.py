"""Takes the way that CUDA does, in operations that PyTorch builds from others according to the device."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from . import attention, recurrent
from .storages import is_on_gpu

aten = torch.ops.aten
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# It must stay alive for its kernels to stay.
_library = torch.library.Library("aten", "IMPL")


def dropout(input: torch.Tensor, p: float, train: bool) -> Any:
    """One kernel, which keeps a mask of bytes. The CPU keeps one of floats."""
    return torch.native_dropout(input, p, train)[0] if train and 0 < p < 1 and input.numel() else NotImplemented


def softmax(fused: Any, input: torch.Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    """It goes from `float16` to 32 bits with no copy of its input."""
    return fused(input, dim, True) if (input.dtype, dtype) == (torch.float16, torch.float32) else NotImplemented


def linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """It adds the bias in place, which PyTorch never does while a mode is watching."""
    if bias is None or input.dim() == 2 or input.is_contiguous():
        return NotImplemented
    return torch.matmul(input, weight.t()).add_(bias)


def group_norm(input: torch.Tensor, *others: Any) -> Any:
    """Only the CPU has a kernel for images whose channels come last."""
    return NotImplemented if input.is_contiguous() else torch.group_norm(input.contiguous(), *others)


def rms_norm(
    input: torch.Tensor, shape: list[int], weight: torch.Tensor | None = None, eps: float | None = None
) -> Any:
    """From PyTorch 2.9 it is one kernel, which takes and keeps what that of a layer norm does."""
    is_fused = hasattr(aten, "_fused_rms_norm_backward") and (weight is None or weight.dtype == input.dtype)
    return torch.native_layer_norm(input, shape, weight, None, eps or 1e-6)[0] if is_fused else NotImplemented


# Each is given an operation's arguments, and returns `NotImplemented` where CUDA does as the CPU does.
ON_CUDA: dict[Any, Callable[..., Any]] = {
    aten.dropout.default: dropout,
    aten.softmax.int: partial(softmax, torch._softmax),
    aten.log_softmax.int: partial(softmax, torch._log_softmax),
    aten.linear.default: linear,
    aten.group_norm.default: group_norm,
    aten.rms_norm.default: rms_norm,
    aten.scaled_dot_product_attention.default: attention.attend,
    **recurrent.OPERATIONS,
}


def decompose(operation: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Runs an operation that is built from others."""
    with torch._C.DisableTorchFunction():
        is_different = operation in ON_CUDA and is_on_gpu(arguments[0])
        result = ON_CUDA[operation](*arguments, **options) if is_different else NotImplemented
        return operation._op_dk(COMPOSITE, *arguments, **options) if result is NotImplemented else result


def compute_as_cuda_would(operation: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Computes an operation, and also one whose input only CUDA takes."""
    if operation is aten.histc.default and not arguments[0].is_floating_point():
        return operation(arguments[0].double(), *arguments[1:], **options).to(arguments[0].dtype)
    return operation(*arguments, **options)


def override(name: str, kernel: Any, key: str) -> None:
    with unheard():
        _library.impl(name, kernel, key)


@contextmanager
def unheard() -> Iterator[None]:
    """PyTorch's C++ warns of a kernel that is replaced, straight to standard error."""
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


def install() -> None:
    for operation in ON_CUDA:
        override(
            operation,
            lambda *arguments, operation=operation, **options: decompose(operation, arguments, options),
            "AutogradCPU",
        )
