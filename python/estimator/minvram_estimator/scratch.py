"""What CUDA's kernels take for themselves while an operation runs, besides its results. Sizes are bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .settings import PROCESSORS
from .shapes import layout_of


class Scratch(NamedTuple):
    # What is taken before the results are, and what after them.
    before: list[int]
    after: list[int] = []  # noqa: RUF012 - it is never changed
    # cuDNN's workspaces, one after another. Where there is no room for one, it takes a slower way.
    workspaces: list[int] = []  # noqa: RUF012


NOTHING = Scratch([])


def size_of(tensor: Tensor) -> int:
    return int(tensor.numel() * tensor.element_size())


def copies_of(*tensors: Tensor, layout: torch.memory_format = torch.contiguous_format) -> list[int]:
    """The copies that a kernel makes of those `tensors` that do not lie in `layout`."""
    return [size_of(it) for it in tensors if not it.is_contiguous(memory_format=layout)]


def contiguous(count: int) -> Callable[..., Scratch]:
    """The rule of a kernel that wants its first so many arguments contiguous."""
    return lambda result, *arguments, **options: Scratch(copies_of(*arguments[:count]))


def image(count: int) -> Callable[..., Scratch]:
    return lambda result, *arguments, **options: Scratch(
        [], copies_of(*arguments[:count], layout=layout_of(arguments[count - 1]))
    )


def product(result: Any, *arguments: Any, **options: Any) -> Scratch:
    """cuBLAS takes a matrix by rows or by columns, and any other is copied."""

    def is_taken(matrix: Tensor) -> bool:
        (rows, columns), (down, across) = matrix.shape[-2:], matrix.stride()[-2:]
        return bool((across == 1 and down >= columns) or (down == 1 and across >= rows) or 1 in (rows, columns))

    return Scratch([], [size_of(it) for it in arguments[-2:] if not is_taken(it)])


def convolution_workspace(input: Tensor, weight: Tensor, output: Tensor, strides: list[int], groups: int) -> int:
    """cuDNN's fast kernels work with the channels last, so it turns the input and the output round."""
    is_by_channel, is_a_product = groups > 1 and weight.size(1) == 1, {*weight.shape[2:], *strides} == {1}
    if is_by_channel or is_a_product or layout_of(input, weight) != torch.contiguous_format or not input.numel():
        return 0
    if input.dtype == torch.float32 and list(weight.shape[2:]) == list(strides):
        return 0
    if input.dtype == torch.float32:
        return size_of(input) + size_of(weight) + (0 if weight.shape[2:] == (3, 3) else size_of(output))
    # In 16 bits, the channels are padded to a multiple of eight.
    return int(size_of(input) // input.size(1) * -(-input.size(1) // 8) * 8 + size_of(weight) + size_of(output))


def convolution(result: Tensor, input: Tensor, weight: Tensor, *others: Any) -> Scratch:
    copies = copies_of(input, weight, layout=layout_of(input, weight))
    return Scratch(copies, [], [convolution_workspace(input, weight, result, others[1], others[6])])


def convolution_backward(result: Any, upstream: Tensor, input: Tensor, weight: Tensor, *others: Any) -> Scratch:
    copies = copies_of(upstream, input, weight, layout=layout_of(input, weight))
    return Scratch(
        copies, [], [convolution_workspace(input, weight, upstream, others[1], others[6])] * sum(others[7][:2])
    )


def softmax_backward(result: Tensor, upstream: Tensor, output: Tensor, *others: Any) -> Scratch:
    return Scratch([], [size_of(upstream), *copies_of(output)])


def reduction(result: Tensor, input: Tensor, dims: Any = None, *others: Any, **options: Any) -> Scratch:
    is_widened_in_passing = input.dtype in (torch.float16, torch.bfloat16) and result.dtype == torch.float32
    converted = [input.numel() * result.element_size()] * (input.dtype != result.dtype and not is_widened_in_passing)
    reduced = {dim % input.dim() for dim in dims} if dims and input.dim() else set()
    goes_across_rows = reduced and not any(input.stride(dim) == 1 for dim in reduced) and result.numel()
    return Scratch(
        [], converted + ([partial_sums(input.numel() // result.numel(), result.numel())] if goes_across_rows else [])
    )


def partial_sums(inputs: int, outputs: int) -> int:
    """The buffer in which blocks of threads share a sum of so many `inputs` for each of so many `outputs`.

    It follows the choice of a grid in PyTorch's `Reduce.cuh`.
    """
    lanes = next(count for count in (4, 2, 1) if outputs % count == 0)
    threads, columns, rows = (
        512 // lanes,
        1 << (outputs // lanes).bit_length() - 1,
        1 << max(inputs, 1).bit_length() - 1,
    )
    height = min(rows, threads // min(columns, 32))
    width = min(columns, threads // height)
    each, blocks, most_blocks = (
        -(-inputs // height),
        -(-outputs // lanes // width),
        PROCESSORS * 2048 // (width * height),
    )
    if each < 256 or blocks > most_blocks:
        return 0
    sharing = max(min(-(-most_blocks // blocks), -(-each // 16)), -(-each // 256))
    return 4 * outputs * sharing * width * lanes if sharing > 1 else 0


def embedding_backward(result: Tensor, upstream: Tensor, indices: Tensor, rows: int, *others: Any) -> Scratch:
    """For many indices it sorts them, and sums each run of up to ten in 32 bits."""
    count = indices.numel()
    return Scratch(copies_of(upstream), [4 * upstream.size(-1) * (count // 10 + min(count, rows))] * (count > 3072))


def sort(result: Any, input: Tensor, dim: int = -1, *others: Any, **options: Any) -> Scratch:
    """Short rows are sorted in place. Long ones go through a radix sort, with two buffers of keys and of positions."""
    length, positions = input.size(options.get("dim", dim)) if input.dim() else 1, 8 * input.numel()
    of_the_rows = [positions, size_of(input)] * (length < input.numel())
    return Scratch([], [positions, *of_the_rows, size_of(input) + positions] if length > 4096 else [])


def where(result: Tensor, condition: Tensor, *choices: Tensor, **options: Any) -> Scratch:
    """Unlike arithmetic, it converts its input to the result's type first."""
    return Scratch([it.numel() * result.element_size() for it in choices if it.dtype != result.dtype])


def like_the_input(count: int) -> Callable[..., Scratch]:
    """The rule of a kernel that works in so many tensors of its input's size."""
    return lambda result, input, *others, **options: Scratch([], [size_of(input)] * count)


# Each rule is given an operation's result, and then its arguments.
RULES: dict[str, Callable[..., Scratch]] = {
    **dict.fromkeys(["native_layer_norm", "_softmax", "_log_softmax", "topk", "cumsum"], contiguous(1)),
    **dict.fromkeys(["native_layer_norm_backward", "_log_softmax_backward_data"], contiguous(2)),
    **dict.fromkeys(["native_batch_norm", "max_pool2d_with_indices", "avg_pool2d", "upsample_nearest2d"], image(1)),
    **dict.fromkeys(
        ["native_batch_norm_backward", "max_pool2d_with_indices_backward", "avg_pool2d_backward"], image(2)
    ),
    **dict.fromkeys(["mm", "bmm", "addmm", "baddbmm"], product),
    **dict.fromkeys(["sum", "mean"], reduction),
    "convolution": convolution,
    "convolution_backward": convolution_backward,
    "_softmax_backward_data": softmax_backward,
    "embedding_dense_backward": embedding_backward,
    "sort": sort,
    "where": where,
    **dict.fromkeys(["multinomial", "logsumexp", "_fft_r2c", "_fft_c2c", "_fft_c2r"], like_the_input(1)),
    **dict.fromkeys(["mse_loss", "smooth_l1_loss", "huber_loss"], like_the_input(2)),
}


def of(name: str, arguments: Any, options: dict[str, Any], result: Any) -> Scratch:
    """What the operation `name` takes on the GPU to give `result`."""
    return (
        RULES[name](result, *arguments, **{key: options[key] for key in options if key == "dim"})
        if name in RULES
        else NOTHING
    )


def of_a_download(tensor: Tensor) -> Scratch:
    """A tensor with gaps is packed on the GPU before it is copied to the host."""
    steps = sorted((step, size) for step, size in zip(tensor.stride(), tensor.size()) if size > 1)
    is_dense = all(step == math.prod(size for _, size in steps[:at]) for at, (step, _) in enumerate(steps))
    return NOTHING if is_dense else Scratch([size_of(tensor)])
