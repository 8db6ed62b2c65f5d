"""Sets the estimator up: a little in every Python process, and the rest once PyTorch is imported."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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

    @contextmanager
    def in_modes() -> Iterator[None]:
        """PyTorch's modes hold for one thread. This keeps them alive, or 2.6 would use one after it is freed."""
        modes = tensors.DeviceArguments(), operations.Operations()
        torch._C._push_on_torch_function_stack(modes[0])
        torch._C._push_on_torch_dispatch_stack(modes[1])
        try:
            yield
        finally:
            while torch._C._len_torch_function_stack():
                torch._C._pop_torch_function_stack()
            while torch._C._len_torch_dispatch_stack():
                torch._C._pop_torch_dispatch_stack(None)

    threading.Thread._bootstrap_inner = in_modes()(threading.Thread._bootstrap_inner)  # type: ignore[attr-defined]
    until_the_end = ExitStack()
    until_the_end.enter_context(in_modes())
    atexit.register(until_the_end.close)
