"""Numbers the stacks that ask for memory, in the form that a recording on a real GPU has."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from types import CodeType, FrameType

from . import steps

OWN_FOLDER = os.path.dirname(__file__)
INSTALLED = ("/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3.")
# A real backward pass has a thread of its own, so its stacks end where it starts.
STARTS_THE_ENGINE = "_engine_run_backward"
# A function of PyTorch's calls this, and the mode then calls that function again. A real stack has it only once.
PASSES_TO_A_MODE = "handle_torch_function"

# A frame's language, file, function and line.
Frame = tuple[str, str, str, int]
AUTOGRAD_IS_ON: Frame = ("autograd", "", "", 0)

_by_frame: dict[tuple[int, Frame], int] = {}
_by_position: dict[tuple[object, ...], int] = {}
# Stacks are told apart by the identities of code objects, so those must stay alive.
_kept: set[CodeType] = set()
_numbering = threading.RLock()


def native(function: str, library: str = "libtorch_cpu.so") -> Frame:
    return ("native", library, function, 0)


def python_frames() -> Iterator[FrameType]:
    """The frames of the program and its packages, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != STARTS_THE_ENGINE:
        if frame.f_code.co_name == PASSES_TO_A_MODE and frame.f_back:
            frame = frame.f_back
        elif not frame.f_code.co_filename.startswith(OWN_FOLDER):
            yield frame
        frame = frame.f_back


def current(innermost: tuple[Frame, ...] = ()) -> int:
    """The number of the present stack, with `innermost` under its Python frames. Those go inwards."""
    position: list[object] = [innermost]
    frame: FrameType | None = sys._getframe(1)
    while frame:
        position += (id(frame.f_code), frame.f_lasti)
        frame = frame.f_back
    key = tuple(position)
    if key not in _by_position:
        frames = list(python_frames())[::-1]
        _kept.update(frame.f_code for frame in frames)
        named = [("python", frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 0) for frame in frames]
        _by_position[key] = number([*named, *innermost])
    return _by_position[key]


def number(frames: list[Frame]) -> int:
    """The number of the stack with these `frames`, which go inwards. It writes those that are new."""
    stack = 0
    with _numbering:
        for frame in frames:
            if (stack, frame) not in _by_frame:
                language, file, function, line = frame
                steps.add("frame", [stack, language, as_text(file), function, line])
                _by_frame[stack, frame] = len(_by_frame) + 1
            stack = _by_frame[stack, frame]
    return stack


def as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


@cache
def is_the_users(path: str) -> bool:
    """Whether this file is neither Python's, nor a package's, nor minvram's. The model runner's paths start with /proc."""
    return not path.startswith(("<frozen", "/proc/", OWN_FOLDER)) and not any(part in path for part in INSTALLED)


def is_called_by_the_user() -> bool:
    """Whether the call in hand comes straight from the user's own code."""
    frame = next(python_frames(), None)
    return frame is not None and is_the_users(frame.f_code.co_filename)


def start_afresh() -> None:
    global _numbering
    _numbering = threading.RLock()
    _by_frame.clear()
    _by_position.clear()


os.register_at_fork(after_in_child=start_afresh)
