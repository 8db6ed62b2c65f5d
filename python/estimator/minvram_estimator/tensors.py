"""Lets a tensor say that it is on the GPU, and move there and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.utils._device
from torch.overrides import (
    TorchFunctionMode,
    handle_torch_function,
    has_torch_function_unary,
)

from . import limits, lower_bounds
from .memory import thread
from .storages import blank, is_on_gpu, put_on_gpu

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
Plain = torch._C.TensorBase
# These fill a tensor out of sight of `operations.py`, so they make it on the host, and it is then moved.
FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray, torch.Tensor.new_tensor}
LEGACY_TYPES = ["Float", "Half", "BFloat16", "Double", "Long", "Int", "Byte", "Bool"]


def as_device(given: Any) -> torch.device:
    """The device that a program means by `given`. A build for the CPU cannot read a bare number."""
    with torch._C.DisableTorchFunction():
        device = torch.device("cuda", given) if isinstance(given, int) else torch.device(given)
    if device.type == "cuda":
        limits.require_the_first_gpu(device)
    return device


@contextmanager
def placing(wants_gpu: bool) -> Iterator[None]:
    """Within it, each new tensor is on the GPU, or else on the host."""
    before, thread.wants_gpu = thread.wants_gpu, wants_gpu
    try:
        yield
    finally:
        thread.wants_gpu = before


class DeviceArguments(TorchFunctionMode):  # type: ignore[misc]
    """Takes the GPU out of each call's `device`, before PyTorch looks for a real one."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function is torch.device:
            is_a_number = len(arguments) == 1 and isinstance(arguments[0], int)
            return function("cuda", arguments[0]) if is_a_number else function(*arguments, **(options or {}))
        if function is torch._C._nn._parse_to:
            return parse_to(*arguments, **(options or {}))
        given = options.get("device") if options else None
        if function in FROM_DATA:
            return from_data(function, arguments, dict(options or {}))
        if given is None or function is move:
            return function(*arguments, **(options or {}))
        device = as_device(given)
        if device.type not in ("cuda", "cpu"):
            return function(*arguments, **options)
        with placing(device.type == "cuda"):
            return function(*arguments, **{**options, "device": CPU})


def parse_to(*arguments: Any, **options: Any) -> Any:
    """Reads the arguments of `Module.to`, which may name the GPU by a bare number or by a tensor on it."""
    if arguments and isinstance(arguments[0], torch.Tensor):
        arguments = (arguments[0].device, arguments[0].dtype, *arguments[1:])
    elif arguments and isinstance(arguments[0], int):
        arguments = (as_device(arguments[0]), *arguments[1:])
    elif isinstance(options.get("device"), int):
        options["device"] = as_device(options["device"])
    return torch._C._nn._parse_to(*arguments, **options)


def from_data(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
    first, given = arguments[0] if arguments else None, options.get("device")
    options.pop("pin_memory", None)
    if given is None:
        is_own = function is torch.Tensor.new_tensor or torch.utils._device.CURRENT_DEVICE is None
        given = first.device if is_own and isinstance(first, torch.Tensor) else torch.utils._device.CURRENT_DEVICE
    if given is None or as_device(given).type not in ("cuda", "cpu"):
        return function(*arguments, **options)
    needs_gradients = options.pop("requires_grad", False)
    made = move(function(*arguments, **{**options, "device": CPU}), given)
    return made.requires_grad_() if needs_gradients else made


def move(tensor: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    """`Tensor.to`."""
    if type(tensor) is not torch.Tensor and torch._C._is_torch_function_enabled() and has_torch_function_unary(tensor):
        return handle_torch_function(move, (tensor,), tensor, *arguments, **options)
    with torch._C.DisableTorchFunction():
        return move_plain(tensor, *arguments, **options)


def move_plain(tensor: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    if arguments and isinstance(arguments[0], torch.Tensor):
        arguments = (arguments[0].device, arguments[0].dtype, *arguments[1:])
    if arguments and not isinstance(arguments[0], torch.dtype):
        options["device"], arguments = arguments[0], arguments[1:]
        options.update(zip(("dtype", "non_blocking", "copy"), arguments))
        arguments = ()
    device = None if options.get("device") is None else as_device(options["device"])
    if device is None or device.type not in ("cuda", "cpu"):
        return Plain.to(tensor, *arguments, **options)
    wants_gpu = device.type == "cuda"
    options.update(device=CPU, copy=options.get("copy", False) or wants_gpu != is_on_gpu(tensor))
    with placing(wants_gpu):
        return Plain.to(tensor, *arguments, **options)


def name_of_type(kind: Any) -> str:
    """A name such as `torch.cuda.FloatTensor`, for that class or that name."""
    return kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"


def type_of(tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """`Tensor.type`, whose names of types also say where a tensor is."""
    if dtype is None:
        with torch._C.DisableTorchFunction():
            name = Plain.type(tensor)
        return name.replace("torch.", "torch.cuda.") if is_on_gpu(tensor) else name
    if isinstance(dtype, torch.dtype):
        return move(tensor, dtype)
    name = name_of_type(dtype)
    on_host = getattr(torch, name.rpartition(".")[2])
    return move(tensor, GPU if ".cuda." in name else CPU, on_host.dtype)


def reading(method: Any) -> Any:
    """`tolist` or `numpy`, with which numbers leave PyTorch."""

    def read(tensor: torch.Tensor, **options: Any) -> Any:
        lower_bounds.see_read(tensor)
        with torch._C.DisableTorchFunction():
            return method(tensor, **options)

    return read


def new(tensor: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    """`Tensor.new`, which fills its result out of sight of `operations.py`."""
    device = options.pop("device", tensor.device)
    with torch._C.DisableTorchFunction():
        made = Plain.new(tensor, *arguments, **options)
    return move(made, device)


def set_default_type(usual: Any, kind: Any) -> None:
    """`torch.set_default_tensor_type`, whose types also name a device."""
    name = name_of_type(kind)
    usual(name.replace(".cuda.", "."))
    torch.set_default_device(GPU if ".cuda." in name else None)


def legacy_type(name: str) -> type:
    """A class such as `torch.cuda.FloatTensor`."""

    class Legacy(type):
        def __call__(cls, *arguments: Any, **_: Any) -> Any:
            return move(getattr(torch, name)(*arguments), GPU)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, getattr(torch, name)) and is_on_gpu(value)

    return Legacy(name, (), {"__module__": "torch.cuda"})


def on_gpu_or(answer: Any, usual: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda tensor: answer if is_on_gpu(tensor) else usual(tensor)


def clone_storage(storage: Any) -> Any:
    """`copy.deepcopy` of a tensor calls this. A copy of all its bytes would take as much host memory."""
    with torch._C._DisableTorchDispatch():
        copy = blank(storage.nbytes())
        if not storage.is_hollow and not (storage.is_on_gpu and storage.is_made_up):
            copy.copy_(storage)
    copy.is_made_up = storage.is_made_up
    if storage.is_on_gpu:
        put_on_gpu(copy)
    return copy


def restore_storage(storage: Any, location: str) -> Any:
    """Where `torch.load` puts a storage that is for the GPU."""
    if not location.startswith("cuda"):
        return None
    as_device(location)
    put_on_gpu(storage)
    return storage


def install() -> None:
    tensor, clone_elsewhere = torch.Tensor, torch.UntypedStorage.clone
    tensor.device = property(on_gpu_or(GPU, Plain.device.__get__))
    tensor.is_cuda = property(is_on_gpu)
    tensor.is_cpu = property(on_gpu_or(False, Plain.is_cpu.__get__))
    tensor.get_device = on_gpu_or(0, Plain.get_device)
    tensor.to, tensor.type = move, type_of
    tensor.type_as = lambda self, other: move(self, other)
    tensor.cpu = lambda self, **options: move(self, CPU, **options)
    tensor.cuda = lambda self, device=None, non_blocking=False, **options: move(
        self, GPU if device is None else device, **options
    )
    tensor.tolist, tensor.numpy, tensor.new = reading(Plain.tolist), reading(Plain.numpy), new
    tensor.pin_memory = lambda self, device=None: self
    tensor.is_pinned = lambda self, device=None: False
    tensor.record_stream = lambda self, stream: None
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods += [move, tensor.cpu, tensor.cuda]
    torch.set_default_tensor_type = partial(set_default_type, torch.set_default_tensor_type)
    # `DataParallel` sends its input to its one GPU with this, and needs no stream for that.
    torch.nn.parallel._functions._get_stream = lambda device: None
    torch._C._scatter = lambda input, *others: [move(input, GPU)]
    torch.UntypedStorage.clone = lambda self: (
        clone_storage(self) if self.device.type == "cpu" else clone_elsewhere(self)
    )
    torch.serialization.register_package(5, lambda storage: "cuda:0" if storage.is_on_gpu else None, restore_storage)
    for name in LEGACY_TYPES:
        setattr(torch.cuda, f"{name}Tensor", legacy_type(f"{name}Tensor"))
