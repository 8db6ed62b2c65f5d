"""What is worked out once about each of PyTorch's operations."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch

# Operations that only read a value or a layout, or return what they are given.
MAKES_NOTHING = {
    "_unsafe_view",
    "lift_fresh",
    "is_same_size",
    "is_pinned",
    "equal",
    "unsafe_split",
    "unsafe_split_with_sizes",
}
# Operations that every device builds from others, whose results take memory too.
SHOWS_ITS_PARTS = {"_safe_softmax", "binary_cross_entropy_with_logits", "_euclidean_dist"}


class Kind:
    """The facts about one operation."""

    def __init__(self, operation: Any) -> None:
        schema, has_kernel = operation._schema, torch._C._dispatch_has_kernel_for_dispatch_key
        self.name: str = operation.overloadpacket.__name__
        is_dispatched = torch._C._dispatch_has_kernel(operation.name())
        keys = {
            key
            for key in ("CPU", "CompositeImplicitAutograd", "CompositeExplicitAutograd")
            if is_dispatched and has_kernel(operation.name(), key)
        }
        self.is_composite = keys == {"CompositeImplicitAutograd"}
        self.shows_its_parts = self.name in SHOWS_ITS_PARTS and "CompositeExplicitAutograd" in keys
        self.is_foreign = operation.namespace not in ("aten", "prims", "torchvision")
        self.runs_on_the_host = bool(keys)
        self.makes_nothing = (
            operation.is_view or self.name in MAKES_NOTHING or not is_dispatched or operation.namespace == "profiler"
        )
        self.changes_layout = torch.Tag.inplace_view in operation.tags
        self.needs_values = torch.Tag.dynamic_output_shape in operation.tags or operation.namespace != "aten"
        self.takes_a_device = any(argument.name == "device" for argument in schema.arguments)
        # The arguments that it writes to, by position and by name.
        self.written = [
            (at, it.name) for at, it in enumerate(schema.arguments) if it.alias_info and it.alias_info.is_write
        ]
        self.has_out = any(argument.is_out for argument in schema.arguments)
        self.returns = len(schema.returns)
        self.is_in_place = bool(self.written) and all(result.alias_info for result in schema.returns)


kind_of = cache(Kind)
