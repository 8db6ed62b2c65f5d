"""Sees each of PyTorch's operations, and sends it on its way."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import choices, lower_bounds, memory, steps, values
from .calls import Call
from .kinds import kind_of
from .memory import thread
from .storages import is_on_gpu
from .tensors import DeviceArguments


class Operations(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is ever compiled, so PyTorch need not guard each call against that."""
        return False

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if not isinstance(operation, torch._ops.OpOverload):
            steps.refuse(f"it calls {operation.name()}, whose memory only a compiler decides")
        if any(it.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for it in types):
            # A subclass of tensors turns this into operations on plain ones, which come back here.
            return NotImplemented
        kind = kind_of(operation)
        with torch._C.DisableTorchFunction():
            if kind.is_composite:
                with self:
                    return choices.decompose(operation, arguments, options)
            if kind.shows_its_parts and is_on_gpu(arguments[0]):
                with self:
                    return operation._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments, **options)
            if kind.name == "equal" and values.must_differ(*arguments):
                return False
            if kind.makes_nothing:
                lower_bounds.see_operation(kind.name)
                return operation(*arguments, **options)
            return Call(operation, kind, arguments, options).run()


def install() -> None:
    # Only small things are computed, and on a busy machine threads make those far slower.
    torch.set_num_threads(1)
    # Zeros are no valid scale and no valid probabilities.
    torch.distributions.Distribution.set_default_validate_args(False)
    engine = torch.autograd.graph._engine_run_backward

    def run_backward_pass(*arguments: Any, **options: Any) -> Any:
        """The call of `backward()` has taken the mode for devices away, and what the pass calls back needs it."""
        was_in_backward, thread.is_in_backward = thread.is_in_backward, True
        try:
            with DeviceArguments():
                return engine(*arguments, **options)
        finally:
            thread.is_in_backward = was_in_backward
            memory.books.loops.see_turn()

    torch.autograd._engine_run_backward = run_backward_pass
