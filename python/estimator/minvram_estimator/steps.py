"""Writes this process's steps, a line of JSON each. `Step` in `src/recording/steps.rs` describes them."""

from __future__ import annotations

import atexit
import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

from .settings import STEPS_FOLDER

LINES_AT_ONCE = 4096

_lines: list[str] = []
_noted: set[str] = set()
_has_told_of_a_tensor = False
# A free can come from the garbage collector in the middle of a write, on the same thread.
_writing = threading.RLock()
_exit_at_once = os._exit


def add(kind: str, value: Any = None) -> None:
    add_line(json.dumps({kind: value}))


def add_line(line: str) -> None:
    _lines.append(line)


def note(kind: str, value: Any = None) -> None:
    """Tells the reader of the answer something. Only the first note of each kind is kept."""
    if kind not in _noted:
        _noted.add(kind)
        add("note", {kind: value})


def write_if_due() -> None:
    """Writes the first tensor's step at once, so that a process that is killed is still known to have used the GPU."""
    global _has_told_of_a_tensor
    if len(_lines) >= LINES_AT_ONCE or not _has_told_of_a_tensor:
        _has_told_of_a_tensor = True
        write()


def write() -> None:
    with _writing:
        count = len(_lines)
        if count:
            with open(os.path.join(STEPS_FOLDER, str(os.getpid())), "ab") as file:
                file.write(("\n".join(_lines[:count]) + "\n").encode())
            del _lines[:count]


def finish() -> None:
    """Writes the last step, which shows that none before it was lost."""
    add("end")
    write()


def stop(code: int = 0) -> NoReturn:
    """Ends the process at once, in a way that the program cannot catch."""
    finish()
    _exit_at_once(code)


def stop_the_program(code: int) -> NoReturn:
    """Does as `stop` does, but keeps what the program has printed."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    stop(code)


def refuse(cause: str) -> NoReturn:
    """Ends the run with no estimate."""
    add("refused", cause)
    stop_the_program(1)


def start_afresh() -> None:
    global _writing, _has_told_of_a_tensor
    _writing, _has_told_of_a_tensor = threading.RLock(), False
    _lines.clear()


def install() -> None:
    atexit.register(finish)
    os._exit = stop  # type: ignore[assignment]
    os.register_at_fork(after_in_child=start_afresh)
