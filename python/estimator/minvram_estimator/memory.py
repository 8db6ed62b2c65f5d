"""Keeps the books of the GPU that is not there: its blocks, and what is held outside PyTorch's allocator."""

from __future__ import annotations

import itertools
import os
import threading
import time

import torch

from . import stacks, steps
from .loops import Loops
from .settings import CONTEXT_BYTES
from .stacks import Frame

SMALLEST_BLOCK = 512
CLOCK_STEP_SECONDS = 0.01
THE_ENGINE = stacks.native("torch::autograd::Engine::evaluate_function")


class ThreadState(threading.local):
    stream = 0
    # The private pool of the graph that is being captured, or zero.
    graph_pool = 0
    is_in_backward = False
    # Whether PyTorch would add in place here, if no mode were watching.
    adds_in_place = False
    # Where the call in hand has asked for its result: `True` for the GPU. `None` if it has not said.
    wants_gpu: bool | None = None


class Books:
    """What one process holds."""

    def __init__(self) -> None:
        self.allocated = self.most_allocated = self.reserved = self.most_reserved = self.outside = 0
        self.numbers = itertools.count(1)
        self.loops = Loops()
        # What is taken only once, such as a handle, with any block that it keeps.
        self.taken_once: dict[tuple[object, ...], Block | None] = {}
        self.began = self.clock = time.monotonic()


thread, books = ThreadState(), Books()


class Block:
    """Some memory from PyTorch's allocator. It is freed when the last reference to this object goes."""

    def __init__(self, size: int, asker: Frame | None = None, is_optional: bool = False) -> None:
        self.books, self.size = books, -(-size // SMALLEST_BLOCK) * SMALLEST_BLOCK
        self.number = next(books.numbers)
        begin()
        stack = stacks.current(native_frames() + ((asker,) if asker else ()))
        kind = "make_if_there_is_room" if is_optional else "make"
        steps.add_line(f'{{"{kind}":[{self.number},{size},{thread.stream},{thread.graph_pool},{stack}]}}')
        books.allocated += self.size
        books.most_allocated = max(books.most_allocated, books.allocated)
        books.reserved = max(books.reserved, books.allocated)
        books.most_reserved = max(books.most_reserved, books.reserved)
        books.loops.see_tensor(stack, books.allocated)
        now = time.monotonic()
        if now > books.clock + CLOCK_STEP_SECONDS:
            books.clock = now
            steps.add("clock", int(1000 * (now - books.began)))
        steps.write_if_due()

    def __del__(self, add_line=steps.add_line) -> None:  # type: ignore[no-untyped-def]
        # A forked child has copies of its parent's blocks, and books of its own.
        if self.books is books:
            books.allocated -= self.size
            add_line(f'{{"free":{self.number}}}')


def native_frames() -> tuple[Frame, ...]:
    """The frames that a real GPU's recording would have under the Python ones."""
    node = torch._C._current_autograd_node() if thread.is_in_backward else None
    if node is not None:
        return (THE_ENGINE, stacks.native(f"torch::autograd::generated::{node.name()}::apply"))
    return (stacks.AUTOGRAD_IS_ON,) if torch.is_grad_enabled() else ()


def begin() -> None:
    """Makes the context, if there is none yet."""
    if not books.outside:
        settings = [
            os.environ[name] for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF") if name in os.environ
        ]
        steps.add("begin", {"pytorch": str(torch.__version__), "allocator": next(iter(settings), "")})
        books.outside = CONTEXT_BYTES


def take_outside(size: int, library: str = "") -> None:
    """Counts memory that the driver takes for kernels, or that a `library` of CUDA's takes for itself."""
    begin()
    books.outside += size
    if library:
        steps.add("library", [size, stacks.current((stacks.native("", library),))])
    else:
        steps.add("kernels", size)


def empty_cache() -> None:
    if books.outside:
        books.reserved = books.allocated
        steps.add("empty_cache")


def start_afresh() -> None:
    global books
    books = Books()


os.register_at_fork(after_in_child=start_afresh)
