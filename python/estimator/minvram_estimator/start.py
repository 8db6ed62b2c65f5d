"""Sets the estimator up: a little in every Python process, and the rest once PyTorch is imported."""

from __future__ import annotations

import atexit
import threading
from typing import Any

from . import checkpoints, limits, overlay, steps
from .imports import after_import

OLDEST_PYTORCH = "2.6"


def before_the_program() -> None:
    overlay.install()
    checkpoints.install()
    steps.install()
    limits.install()
    after_import("torch", with_pytorch)


def with_pytorch(torch: Any) -> None:
    if torch.__version__ < f"{OLDEST_PYTORCH}.0.dev0":
        steps.refuse(f"it has PyTorch {torch.__version__}, and an estimate needs {OLDEST_PYTORCH} or later")
    from . import autocast, choices, device, operations, recurrent, streams, tensors

    for part in (streams, device, tensors, operations, choices, recurrent, autocast):
        part.install()

    def enter_modes() -> None:
        torch._C._push_on_torch_function_stack(tensors.DeviceArguments())
        torch._C._push_on_torch_dispatch_stack(operations.Operations())

    def leave_modes() -> None:
        while torch._C._len_torch_function_stack():
            torch._C._pop_torch_function_stack()
        while torch._C._len_torch_dispatch_stack():
            torch._C._pop_torch_dispatch_stack(None)

    # PyTorch's modes hold for one thread, so each new thread enters its own.
    run_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def run_thread_in_modes(thread: threading.Thread) -> None:
        enter_modes()
        try:
            run_thread(thread)
        finally:
            leave_modes()

    threading.Thread._bootstrap_inner = run_thread_in_modes  # type: ignore[attr-defined]
    enter_modes()
    atexit.register(leave_modes)
