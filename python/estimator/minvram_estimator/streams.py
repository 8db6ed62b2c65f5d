"""Streams, events and graphs. Each stream and each graph has pools of its own in PyTorch's allocator."""

from __future__ import annotations

import itertools
import time
from typing import Any

import torch

from . import overheads
from .memory import thread
from .tensors import GPU

# PyTorch hands out so many streams, and then the same ones again.
STREAMS = 32

_streams, _pools = itertools.cycle(range(1, STREAMS + 1)), itertools.count(1)


class Event:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.time = 0.0

    def record(self, stream: Any = None) -> None:
        self.time = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        return 1000 * (end.time - self.time)

    def query(self) -> bool:
        return True

    def wait(self, stream: Any = None) -> None:
        """All work is done at once, so there is never any to wait for."""

    synchronize = wait


class Stream:
    device, device_index, priority = GPU, 0, 0

    def __init__(self, device: Any = None, priority: int = 0, *, stream_id: int | None = None) -> None:
        if stream_id is None:
            overheads.use_streams()
        self.stream_id = self.cuda_stream = next(_streams) if stream_id is None else stream_id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.stream_id == self.stream_id

    def __hash__(self) -> int:
        return self.stream_id

    def __enter__(self) -> Stream:  # noqa: PYI034 - Python 3.9 has no Self
        self.before, thread.stream = thread.stream, self.stream_id
        return self

    def __exit__(self, *error: object) -> None:
        thread.stream = self.before

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def is_capturing(self) -> bool:
        return bool(thread.graph_pool)

    query = Event.query
    wait_event = wait_stream = synchronize = Event.wait


class CUDAGraph:
    """Its tensors are made while it is captured, so a replay has nothing to do."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.handle = new_pool()

    def capture_begin(self, pool: tuple[int, int] | None = None, **options: Any) -> None:
        self.handle = pool or self.handle
        thread.graph_pool = self.handle[1]

    def capture_end(self) -> None:
        thread.graph_pool = 0

    def pool(self) -> tuple[int, int]:
        return self.handle

    replay = reset = register_generator_state = Event.wait


def new_pool() -> tuple[int, int]:
    return 0, next(_pools)


def set_stream(stream: Stream | None) -> None:
    thread.stream = thread.stream if stream is None else stream.stream_id


def install() -> None:
    cuda = torch.cuda
    cuda.Stream, cuda.Event, cuda.set_stream = Stream, Event, set_stream
    cuda.current_stream = lambda device=None: Stream(stream_id=thread.stream)
    cuda.default_stream = lambda device=None: Stream(stream_id=0)
    for module in (cuda, cuda.graphs):
        module.CUDAGraph, module.graph_pool_handle = CUDAGraph, new_pool
        module.is_current_stream_capturing = lambda: bool(thread.graph_pool)
    torch._C._host_emptyCache = lambda: None
