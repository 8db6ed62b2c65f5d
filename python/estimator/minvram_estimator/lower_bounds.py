"""Notices a size that depends on made-up values, which makes the estimate a lower bound.

An operation such as `nonzero` shows that by itself. But in `n = int(mask.sum())` and then `x[:n]`, the number has left
PyTorch, and only the source shows where it goes. So its name is followed through the function that read it. Most such
numbers are only logged, and reach no operation that takes a size.
"""

from __future__ import annotations

import ast
import linecache
from functools import cache
from types import CodeType

import torch

from . import stacks, steps
from .storages import is_made_up

TAKES_A_SIZE = {
    "empty",
    "zeros",
    "ones",
    "full",
    "rand",
    "randn",
    "randint",
    "randperm",
    "arange",
    "linspace",
    "eye",
    "new_empty",
    "new_zeros",
    "new_ones",
    "new_full",
    "slice",
    "narrow",
    "expand",
    "repeat",
    "topk",
    "constant_pad_nd",
    "split",
    "split_with_sizes",
}

SEES_A_SIZE = {*TAKES_A_SIZE, "index"}
# Parts of the paths of files that pick among a few labels or tokens, on which no large tensor depends.
ONLY_TIDIES = ("/torchmetrics/", "/whisper/generation_whisper.py", "/generation/logits_process.py")

# The first stack at which made-up values decided a shape on the host, if they have.
_on_the_host: list[int] = []
# For each function, the lines at which a made-up number may be in use, each with the stack that read it.
_suspects: dict[CodeType, dict[int, int]] = {}


def see_a_shape_from_values(is_on_the_gpu: bool) -> None:
    """Takes in a result whose shape made-up values decided. One on the host matters only if the GPU is used again."""
    frame = next(stacks.python_frames(), None)
    if frame and any(part in frame.f_code.co_filename for part in ONLY_TIDIES):
        return
    if is_on_the_gpu:
        steps.note("depends_on_values", stacks.current())
    elif not _on_the_host:
        _on_the_host.append(stacks.current())


def see_read(tensor: torch.Tensor) -> None:
    """Takes in that the program has read the numbers in `tensor`."""
    if is_made_up(tensor) and (tensor.dim() or tensor.dtype != torch.bool):
        frame = next(stacks.python_frames(), None)
        if frame and stacks.is_the_users(frame.f_code.co_filename):
            lines = lines_that_use(frame.f_code.co_filename, frame.f_lineno)
            _suspects.setdefault(frame.f_code, {}).update(dict.fromkeys(lines, stacks.current()))


def see_operation(name: str, is_for_gpu: bool = False) -> None:
    if _on_the_host and is_for_gpu:
        steps.note("depends_on_values", _on_the_host[0])
    if _suspects and name in SEES_A_SIZE:
        frame = next(stacks.python_frames(), None)
        if frame and frame.f_lineno in _suspects.get(frame.f_code, {}):
            steps.note("depends_on_values", _suspects[frame.f_code][frame.f_lineno])


@cache
def lines_that_use(path: str, line: int) -> frozenset[int]:
    """The lines where a number that is read at `line`, or one made from it, is an argument or an index."""
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return frozenset()
    functions = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef) and line in lines_of(it)]
    nodes = list(ast.walk(functions[-1] if functions else tree))
    names: set[str] = set()

    def is_tainted(node: ast.AST) -> bool:
        return any(
            (is_a_read(it) and line in lines_of(it)) or getattr(it, "id", None) in names for it in ast.walk(node)
        )

    for node in sorted((it for it in nodes if isinstance(it, (ast.Assign, ast.AugAssign))), key=lambda it: it.lineno):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if is_tainted(node.value):
            stored = (it for target in targets for it in ast.walk(target) if isinstance(it, ast.Name))
            names.update(it.id for it in stored if isinstance(it.ctx, ast.Store))

    def takes_one(node: ast.AST) -> bool:
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in TAKES_A_SIZE | {"pad"}
        ):
            return any(map(is_tainted, [*node.args, *node.keywords]))
        return isinstance(node, ast.Subscript) and is_tainted(node.slice)

    return frozenset(number for node in nodes if takes_one(node) for number in lines_of(node))


def is_a_read(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in (
        "item",
        "tolist",
        "numpy",
        "int",
        "float",
    )


def lines_of(node: ast.AST) -> range:
    return range(getattr(node, "lineno", 0), getattr(node, "end_lineno", -1) + 1)
