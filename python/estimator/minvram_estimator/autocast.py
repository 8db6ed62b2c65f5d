"""CUDA's autocast. PyTorch takes our tensors for the CPU's, so its autocast for the CPU is given CUDA's rules."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from .choices import override
from .shapes import all_within, each_tensor
from .storages import is_on_gpu

# PyTorch can list the operations that CUDA's autocast changes, but not how. Those not named here run in 32 bits.
IN_16_BITS = {
    "_convolution",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_tbc",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convolution",
    "cudnn_convolution",
    "cudnn_convolution_transpose",
    "prelu",
    "addmm",
    "addmv",
    "addr",
    "matmul",
    "einsum",
    "mm",
    "mv",
    "linalg_vecdot",
    "linear",
    "addbmm",
    "baddbmm",
    "bmm",
    "chain_matmul",
    "linalg_multi_dot",
    "_thnn_fused_lstm_cell",
    "_thnn_fused_gru_cell",
    "lstm_cell",
    "gru_cell",
    "rnn_tanh_cell",
    "rnn_relu_cell",
    "_scaled_dot_product_flash_attention",
    "scaled_dot_product_attention",
}
IN_THE_WIDEST = {
    "addcdiv",
    "addcmul",
    "atan2",
    "bilinear",
    "cross",
    "dot",
    "vdot",
    "grid_sampler",
    "index_put",
    "tensordot",
    "scatter_add",
}
# These are asked for a result in 32 bits, and so need no copy of their input.
GIVE_32_BITS = {
    "prod",
    "softmax",
    "log_softmax",
    "cumprod",
    "cumsum",
    "linalg_vector_norm",
    "linalg_matrix_norm",
    "sum",
}
FORBIDDEN = {"binary_cross_entropy"}

CPU_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
# Each weight's copy in 16 bits, by the weight's identity, until the outermost `autocast` ends.
_copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}


def is_cast(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and is_on_gpu(tensor)


def cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if not is_cast(tensor) or tensor.dtype == dtype:
        return tensor
    is_a_weight = tensor.dtype == torch.float32 and tensor.requires_grad and tensor.is_leaf and not tensor._is_view()
    if not (is_a_weight and torch.is_autocast_cache_enabled()):
        return tensor.to(dtype)
    if id(tensor) not in _copies:
        # A copy that is made under `no_grad` may be used again outside it.
        with torch.set_grad_enabled(not torch.is_inference_mode_enabled()):
            _copies[id(tensor)] = tensor, tensor.to(dtype)
    return _copies[id(tensor)][1]


def run(operation: Any, *arguments: Any, **options: Any) -> Any:
    name = operation.overloadpacket.__name__
    with torch._C._ExcludeDispatchKeyGuard(CPU_AUTOCAST), torch._C.DisableTorchFunction():
        types = {it.dtype for it in all_within(arguments) if is_cast(it)}
        if not types or name in FORBIDDEN:
            return operation(*arguments, **options)
        if name in GIVE_32_BITS:
            names = [argument.name for argument in operation._schema.arguments]
            if "dtype" not in names[: len(arguments)] and options.get("dtype") is None:
                options["dtype"] = torch.float32
            return operation(*arguments, **options)
        is_low = name in IN_16_BITS or (name in IN_THE_WIDEST and torch.float32 not in types)
        change = partial(cast, dtype=torch.get_autocast_dtype("cuda") if is_low else torch.float32)
        # The last argument is cast first, as C++ does it.
        return operation(*each_tensor(arguments[::-1], change)[::-1], **options)


def install() -> None:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = full_name.partition("::")
        packet, _, overload = name.partition(".")
        if namespace == "aten" and has_kernel(full_name, "AutocastCUDA"):
            override(name, partial(run, getattr(getattr(torch.ops.aten, packet), overload or "default")), "AutocastCPU")
        elif namespace == "aten" and has_kernel(full_name, "AutocastCPU"):
            override(name, torch.library.fallthrough_kernel, "AutocastCPU")

    enable, clear = torch.set_autocast_enabled, torch.clear_autocast_cache

    def set_enabled(*arguments: Any) -> None:
        device, is_enabled = arguments if len(arguments) == 2 else ("cuda", *arguments)
        for each in {"cuda": ("cuda", "cpu"), "cpu": ()}.get(device, (device,)):
            enable(each, is_enabled)

    def clear_copies() -> None:
        _copies.clear()
        clear()

    torch.set_autocast_enabled, torch.clear_autocast_cache = set_enabled, clear_copies
