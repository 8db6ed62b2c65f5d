"""Answers `torch.cuda` and `torch.accelerator` as one card would."""

from __future__ import annotations

from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import torch

from . import limits, memory, stacks, steps
from .settings import CAPABILITY, CARD_BYTES, CARD_NAME, PROCESSORS
from .tensors import GPU, as_device

# transformers and diffusers ask this only to reserve the weights' size in one piece.
ASKS_IN_PASSING = ("caching_allocator_warmup", "_caching_allocator_warmup")
PROPERTIES = SimpleNamespace(
    name=CARD_NAME,
    major=CAPABILITY[0],
    minor=CAPABILITY[1],
    total_memory=CARD_BYTES,
    multi_processor_count=PROCESSORS,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    warp_size=32,
    L2_cache_size=0,
    is_integrated=0,
    is_multi_gpu_board=0,
    gcnArchName=CARD_NAME,
    uuid="00000000-0000-0000-0000-000000000000",
)
PlainGenerator = torch.Generator


class AnyGenerator(type(PlainGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return PlainGenerator in type(value).__mro__


class Generator(PlainGenerator, metaclass=AnyGenerator):  # type: ignore[misc,valid-type]
    """A generator of the CPU that may say that it is the GPU's."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls) if as_device(device).type == "cuda" else PlainGenerator(device)

    def __init__(self, device: Any = "cpu") -> None:
        pass

    @property
    def device(self) -> torch.device:
        return GPU


def free_and_total(device: Any = None) -> tuple[int, int]:
    if not any(frame.f_code.co_name in ASKS_IN_PASSING for frame in stacks.python_frames()):
        steps.note("read_free_size", stacks.current())
    memory.begin()
    return max(0, CARD_BYTES - memory.books.outside - memory.books.reserved), CARD_BYTES


def statistics(device: Any = None) -> dict[str, Any]:
    """The allocator's figures. What it has reserved is taken to be the most that it has needed at once."""
    books = memory.books
    in_use, reserved = (books.allocated, books.most_allocated), (books.reserved, books.most_reserved)
    figures = {"allocated": in_use, "active": in_use, "requested": in_use, "reserved": reserved}
    return {f"{name}_bytes": {"all": {"current": now, "peak": most}} for name, (now, most) in figures.items()}


def flat_statistics(device: Any = None) -> dict[str, int]:
    each = ((f"{name}.all.{when}", size) for name, pools in statistics().items() for when, size in pools["all"].items())
    return defaultdict(int, each)


def reset_peaks(device: Any = None) -> None:
    memory.books.most_allocated, memory.books.most_reserved = memory.books.allocated, memory.books.reserved


def choose(index: int) -> int:
    """Makes a GPU the current one, and returns the one that was."""
    if index > 0:
        limits.require_the_first_gpu(torch.device("cuda", index))
    return 0


def always(answer: Any) -> Any:
    return lambda *arguments, **options: answer


def properties(index: int) -> SimpleNamespace:
    choose(index)
    return PROPERTIES


def install() -> None:
    nothing = always(None)
    native = {
        "getDevice": always(0),
        "setDevice": choose,
        "isInBadFork": always(False),
        "synchronize": nothing,
        "emptyCache": memory.empty_cache,
        "memoryStats": statistics,
        "resetPeakMemoryStats": reset_peaks,
        "resetAccumulatedMemoryStats": nothing,
        "setMemoryFraction": nothing,
        "getAllocatorBackend": always("native"),
        "ipc_collect": nothing,
        "clearCublasWorkspaces": nothing,
    }
    for name, function in native.items():
        setattr(torch._C, f"_cuda_{name}", function)
    own = {
        "_initialized": True,
        "_is_in_bad_fork": always(False),
        "_exchange_device": choose,
        "_maybe_exchange_device": choose,
        "_get_device_properties": properties,
        "is_available": always(True),
        "device_count": always(1),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or CAPABILITY >= (8, 0),
        "get_arch_list": always(["sm_{}{}".format(*CAPABILITY)]),
        "default_generators": (Generator("cuda"),),
        "mem_get_info": free_and_total,
        "memory_stats": flat_statistics,
        "memory_summary": always("There is no summary in an estimate."),
        "utilization": always(0),
        "get_per_process_memory_fraction": always(1.0),
        "memory_snapshot": always([]),
        "_record_memory_history": nothing,
        "_dump_snapshot": nothing,
    }
    for name, value in own.items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
            if module is torch.cuda or hasattr(module, name):
                setattr(module, name, value)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, nothing)
    torch.cuda.profiler.start = torch.cuda.profiler.stop = nothing
    torch.Generator = Generator

    torch._C._get_accelerator = torch._C._accelerator_getAccelerator = always(torch.device("cuda"))
    same = [
        "is_available",
        "device_count",
        "synchronize",
        "empty_cache",
        "current_stream",
        "set_stream",
        "memory_stats",
    ]
    same += [
        "memory_allocated",
        "max_memory_allocated",
        "memory_reserved",
        "max_memory_reserved",
        "reset_peak_memory_stats",
    ]
    renamed = {"get_memory_info": "mem_get_info", "device_index": "device"}
    renamed |= {f"{verb}_device_{end}": f"{verb}_device" for verb in ("current", "set") for end in ("index", "idx")}
    for name, in_cuda in {**dict(zip(same, same)), **renamed}.items():
        if hasattr(torch.accelerator, name):
            setattr(torch.accelerator, name, getattr(torch.cuda, in_cuda))
