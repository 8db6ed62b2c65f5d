"""Notices a size that the program takes from a made-up number, as in `n = int(mask.sum())` and then `x[:n]`.

Once a number has left PyTorch, only the source shows where it goes. So this follows its name through the function
that read it. Most such numbers are only logged, and reach no operation that takes a size.
"""

from __future__ import annotations

import ast
import linecache
from functools import cache
from types import CodeType

import torch

from . import stacks, steps
from .storages import is_made_up, is_on_gpu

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

# For each function, the lines at which a made-up number may be in use, each with the stack that read it.
_suspects: dict[CodeType, dict[int, int]] = {}


def see_read(tensor: torch.Tensor) -> None:
    """Takes in that the program has read the numbers in `tensor`."""
    if is_made_up(tensor) and is_on_gpu(tensor) and tensor.dtype != torch.bool:
        frame = next(stacks.python_frames(), None)
        if frame and stacks.is_the_users(frame.f_code.co_filename):
            lines = lines_that_use(frame.f_code.co_filename, frame.f_lineno)
            _suspects.setdefault(frame.f_code, {}).update(dict.fromkeys(lines, stacks.current()))


def see_operation(name: str) -> None:
    if _suspects and name in TAKES_A_SIZE:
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
        return isinstance(node, ast.Slice) and is_tainted(node)

    return frozenset(number for node in nodes if takes_one(node) for number in lines_of(node))


def is_a_read(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in (
        "item",
        "tolist",
        "int",
        "float",
    )


def lines_of(node: ast.AST) -> range:
    return range(getattr(node, "lineno", 0), getattr(node, "end_lineno", -1) + 1)
