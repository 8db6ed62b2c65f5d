"""Gives made-up results the values with which a program goes on as it usually would. All others are zeros."""

from __future__ import annotations

from typing import Any

import torch

from . import stacks
from .shapes import each_tensor, most_of
from .storages import is_made_up, storage_of

aten = torch.ops.aten
# The operations that choose positions, each with the place of its `dim` among the arguments and the default for that.
CHOOSERS = {
    aten.argmax.default: (1, None),
    aten.argmin.default: (1, None),
    aten.max.dim: (1, None),
    aten.min.dim: (1, None),
    aten.topk.default: (2, -1),
    aten.sort.default: (1, -1),
    aten.sort.stable: (1, -1),
    aten.multinomial.default: (3, -1),
}
KEEPS_A_UNIFORM_VALUE = {aten.all, aten.any, aten._to_copy, aten.clone}


def repair(operation: Any, arguments: Any, options: dict[str, Any], results: list[torch.Tensor]) -> None:
    """Mends what was computed from made-up input. A program may stop at a NaN, and zeros tie everywhere."""
    for result in results:
        if result.is_floating_point() and result.element_size() > 1 and result.is_contiguous():
            result.masked_fill_(result.isnan(), 0)
    if operation in CHOOSERS and operation is not aten.multinomial.default and arguments[0].is_floating_point():
        scores, dim = arguments[0], dimension(operation, arguments, options)
        if dim is not None and scores.dim() and scores.numel():
            length = scores.shape[dim]
            rank = (
                torch.arange(length)
                - first_choices(scores, dim, results[-1].numel() * length // scores.numel(), length)
            ) % length
            chosen = operation(scores.double() - 1e-9 * rank.movedim(-1, dim), *arguments[1:], **options)
            results[-1].copy_(chosen[-1] if isinstance(chosen, tuple) else chosen)


def make_up(operation: Any, arguments: Any, options: dict[str, Any], results: list[torch.Tensor]) -> None:
    """Fills in the integers and booleans of a result that was not computed."""
    last = results[-1]
    if last.is_floating_point() or last.is_complex() or not last.numel():
        return
    if operation in CHOOSERS:
        dim = dimension(operation, arguments, options)
        if dim is not None and last.numel() <= 1 << 22 and arguments[0].dim():
            length = arguments[0].shape[dim]
            count = last.numel() * length // arguments[0].numel()
            chosen = (first_choices(arguments[0], dim, count, length) + torch.arange(count)) % length
            last.copy_(chosen.movedim(-1, dim).reshape(last.shape))
    elif torch.Tag.pointwise in operation.tags or operation.overloadpacket in KEEPS_A_UNIFORM_VALUE:
        # One element stands for all. This is how `isfinite().all()` comes out true.
        sample = operation(*each_tensor(arguments, one_element), **options)
        value, storage = sample.item() if isinstance(sample, torch.Tensor) else 0, storage_of(last)
        storage.stands_for = value
        # Later operations really read a result of this size.
        if value and last.numel() <= most_of(last.dtype):
            last.fill_(value)


def must_differ(left: torch.Tensor, right: torch.Tensor) -> bool:
    """Whether two made-up tensors must not look equal. A loader would tie such weights, and so leave one out."""
    are_apart = is_made_up(left) and is_made_up(right) and storage_of(left) is not storage_of(right)
    return are_apart and left.is_floating_point() and not stacks.is_called_by_the_user()


def as_read(number: Any, is_made_up: bool) -> Any:
    """What `.item()` gives. The user's code may divide by a loss, take its logarithm, or stop once it is small."""
    return (
        0.5 if is_made_up and isinstance(number, float) and number == 0 and stacks.is_called_by_the_user() else number
    )


def first_choices(scores: torch.Tensor, dim: int, count: int, length: int) -> torch.Tensor:
    """For each row of `scores`, the first of the `count` positions that it chooses among `length`.

    They start far from the tokens that end a text, also in a row that joins several beams. Each row goes on where the
    last one ended, so that a mixture's experts all get work.
    """
    rows = scores.movedim(dim, -1).shape[:-1]
    return (length * 382 // 1000 + count * torch.arange(rows.numel())).view(*rows, 1)


def dimension(operation: Any, arguments: Any, options: dict[str, Any]) -> int | None:
    place, default = CHOOSERS[operation]
    dim: int | None = arguments[place] if len(arguments) > place else options.get("dim", default)
    return 0 if dim is None and arguments[0].dim() == 1 else dim


def one_element(tensor: torch.Tensor) -> torch.Tensor:
    storage = storage_of(tensor)
    if tensor.numel() > most_of(tensor.dtype) or not tensor.numel():
        return torch.full([1] * tensor.dim(), storage.stands_for).to(tensor.dtype)
    return tensor.as_strided([1] * tensor.dim(), [1] * tensor.dim())
