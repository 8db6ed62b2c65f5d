"""Works out the shapes of an operation's results without computing them, by running it on PyTorch's meta device."""

from __future__ import annotations

import gc
import sys
from typing import Any, NamedTuple

import torch

from .storages import blank, storage_of

# Most of PyTorch's meta kernels are slow Python, so their answers are remembered, up to this many.
MOST_REMEMBERED = 50_000
META = torch.device("meta")
# Where each has its input and its weight. cuDNN gives its results their layout, and the meta device does not.
CONVOLUTIONS = {
    torch.ops.aten.convolution.default: slice(0, 2),
    torch.ops.aten.convolution_backward.default: slice(1, 3),
}


def most_of(dtype: torch.dtype) -> int:
    """The most elements of this type that are computed."""
    return 1 << 16 if dtype.is_floating_point or dtype.is_complex else 1 << 24


class Shape(NamedTuple):
    """A tensor's layout, with no memory."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @staticmethod
    def of(tensor: torch.Tensor) -> Shape:
        return Shape(tensor.size(), tensor.stride(), tensor.dtype)

    def elements(self) -> int:
        """How many elements its storage needs."""
        return 0 if 0 in self.sizes else 1 + sum((size - 1) * step for size, step in zip(self.sizes, self.strides))

    def is_large(self) -> bool:
        return self.elements() > most_of(self.dtype)

    def blank_tensor(self) -> torch.Tensor:
        storage = blank(self.elements() * self.dtype.itemsize)
        storage.is_made_up = True
        return torch.empty(0, dtype=self.dtype, device="cpu").set_(storage, 0, self.sizes, self.strides)


_remembered: dict[Any, Any] = {}
# A meta kernel may import a module. That can leave a cycle with our frames in it, and so with the program's tensors.
_has_garbage = False


def of_results(operation: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The results, with a `Shape` for each tensor. `NotImplemented` if only the values can tell, or the call is wrong."""
    global _has_garbage
    if _has_garbage:
        _has_garbage = False
        gc.collect()
    key = (operation, signature(arguments), signature(tuple(options.items())), torch.get_default_dtype())
    if key not in _remembered:
        if len(_remembered) > MOST_REMEMBERED:
            _remembered.clear()
        on_meta = {name: META if name == "device" else to_meta(value) for name, value in options.items()}
        on_meta.pop("generator", None)
        modules = len(sys.modules)
        try:
            results = operation(*to_meta(arguments), **on_meta)
        except Exception:  # noqa: BLE001 - the real operation raises the error that the program should see
            return NotImplemented
        finally:
            _has_garbage = len(sys.modules) != modules
        if operation in CONVOLUTIONS:
            layout = layout_of(*arguments[CONVOLUTIONS[operation]])
            results = each_tensor(results, lambda it: it.contiguous(memory_format=layout) if it.dim() > 3 else it)
        _remembered[key] = each_tensor(results, Shape.of)
    return _remembered[key]


def signature(value: Any) -> Any:
    """All of `value` that can decide a result's shape, as a key."""
    if isinstance(value, torch.Tensor):
        return value.size(), value.stride(), value.dtype
    if isinstance(value, (list, tuple)):
        return tuple([signature(each) for each in value])
    # To Python 1, 1.0 and True are equal, and to PyTorch they have different types.
    return None if isinstance(value, torch.Generator) else (type(value), value)


def to_meta(value: Any) -> Any:
    return each_tensor(value, lambda it: torch.empty_strided(it.size(), it.stride(), dtype=it.dtype, device=META))


def each_tensor(value: Any, change: Any, kind: type = torch.Tensor) -> Any:
    """`value`, with `change` applied to each tensor, or other `kind`, within it."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, (list, tuple)):
        changed = [each_tensor(each, change, kind) for each in value]
        return changed if isinstance(value, list) else tuple(changed)
    return value


def all_within(value: Any, kind: type = torch.Tensor) -> list[Any]:
    """The tensors, or other `kind`, within `value`."""
    if isinstance(value, kind):
        return [value]
    found = []
    if isinstance(value, (list, tuple)):
        for each in value:
            if isinstance(each, kind):
                found.append(each)
            elif isinstance(each, (list, tuple)):
                found += all_within(each, kind)
    return found


def layout_of(*tensors: torch.Tensor) -> torch.memory_format:
    """The layout that a kernel for images works in: channels last, if any of its input is."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensors[0].dim())
    is_last = layout and any(it.stride(1) == 1 < it.size(1) and not it.is_contiguous() for it in tensors)
    return layout if is_last else torch.contiguous_format


def made_up_like(tensor: torch.Tensor, sizes: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A new tensor of these `sizes` where `tensor` is, for a result that no operation computes."""
    result = tensor.new_empty(sizes, dtype=dtype)
    storage_of(result).is_made_up = True
    return result


def give_shape(tensor: torch.Tensor, shape: Shape) -> None:
    """Resizes `tensor`, as an operation does with its `out`."""
    if tensor.size() != shape.sizes:
        tensor.set_(storage_of(shape.blank_tensor()), 0, shape.sizes, shape.strides)
