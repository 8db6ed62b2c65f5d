"""What CUDA and its libraries take as a program first uses them. The sizes were measured on an H100, with CUDA 13."""

from __future__ import annotations

import os
import re
import threading

from . import memory, stacks
from .memory import Block, thread
from .settings import CAPABILITY, MIB

# What the driver takes for the first kernel, and for all that a usual program loads.
FIRST_KERNELS, USUAL_KERNELS = 2 * MIB, 94 * MIB
# What each library takes for its first handle, and for each further one. A thread has a handle of its own.
HANDLES = {"libcublas.so": (66 * MIB, 64 * MIB), "libcudnn.so": (10 * MIB, 8 * MIB)}
LT_WORKSPACE = MIB
# PyTorch makes all its streams when the program asks for the first.
STREAMS = 70 * MIB

RUNS_NO_KERNEL = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_to_copy",
    "copy_",
    "clone",
}
PRODUCTS = {
    "mm",
    "addmm",
    "addmm_",
    "bmm",
    "baddbmm",
    "baddbmm_",
    "addbmm",
    "mv",
    "addmv",
    "dot",
    "_addmm_activation",
    "_int_mm",
    "_scaled_mm",
    "_cdist_forward",
    "_euclidean_dist",
}
ON_CUDNN = {"convolution", "convolution_backward", "_convolution"}
THE_WORKSPACE = stacks.native("at::cuda::getNewWorkspace", "libtorch_cuda.so")


def workspace_size() -> int:
    """The size of the workspace that PyTorch gives cuBLAS for each handle and stream."""
    chosen = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
    usual = 32 * MIB if CAPABILITY >= (9, 0) else 8 * MIB + (128 << 10)
    return sum(int(kib) * int(count) << 10 for kib, count in chosen) if chosen else usual


def is_new(*what: object) -> bool:
    taken = memory.books.taken_once
    return what not in taken and taken.setdefault(what, None) is None


def handle() -> object:
    """Tells one thread's handles from another's. A real backward pass has a thread of its own."""
    return "backward" if thread.is_in_backward else threading.get_ident()


def use_library(name: str) -> None:
    if is_new(name, handle()):
        first, further = HANDLES[name]
        memory.take_outside(first if is_new(name) else further, name)


def use_cublas(with_a_bias: bool = False) -> None:
    use_library("libcublas.so")
    for kind, size in [("usual", workspace_size()), *([("lt", LT_WORKSPACE)] * with_a_bias)]:
        if size and is_new(kind, handle(), thread.stream):
            memory.books.taken_once[kind, handle(), thread.stream] = Block(size, THE_WORKSPACE)


def use_streams() -> None:
    if is_new("streams"):
        memory.take_outside(STREAMS)


def see(name: str) -> None:
    """Takes what the operation `name` needs, if it is the first to."""
    if is_new("context"):
        memory.take_outside(FIRST_KERNELS)
    if name not in RUNS_NO_KERNEL and is_new("kernels"):
        memory.take_outside(USUAL_KERNELS - FIRST_KERNELS)
    if name in PRODUCTS:
        use_cublas(with_a_bias=name in ("addmm", "_addmm_activation"))
    elif name in ON_CUDNN:
        use_library("libcudnn.so")
