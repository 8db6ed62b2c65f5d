"""Runs one call of an operation: decides where its results lie, and whether to compute them.

Small tensors, integers and masks are computed, so that the program's control flow works. Large floats are not.
"""

from __future__ import annotations

from typing import Any

import torch

from . import (
    accumulation,
    choices,
    host_data,
    limits,
    lower_bounds,
    overheads,
    scratch,
    shapes,
    steps,
    values,
)
from .kinds import Kind
from .memory import Block, thread
from .shapes import Shape, all_within, each_tensor, most_of
from .storages import has_storage, put_on_gpu, storage_of

CPU = torch.device("cpu")

# Operations that may really take tensors of the host and of the GPU together.
MIXES_DEVICES = {
    "copy_",
    "_foreach_copy_",
    "index",
    "index_put",
    "index_put_",
    "_index_put_impl_",
    "_pack_padded_sequence",
    "_ctc_loss",
}
POINTLESS_ON_ZEROS = {"multinomial", *overheads.ON_CUDNN, "mm", "bmm", "_grouped_mm"}
# Dropout takes its mask first, and the lengths of packed sequences stay on the host.
RESULTS_ON_THE_GPU = {"native_dropout": slice(None, None, -1), "_pack_padded_sequence": slice(1)}
LEAVES_UNSET = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


class Call:
    """One call of an operation that may make or change a tensor."""

    def __init__(self, operation: Any, kind: Kind, arguments: Any, options: dict[str, Any]) -> None:
        self.operation, self.kind, self.arguments, self.options = operation, kind, arguments, options
        self.given: list[torch.Tensor] = all_within(arguments) + all_within(tuple(options.values()))

    def run(self) -> Any:
        device = self.options.get("device")
        is_on_meta = device.type == "meta" if device else any(it.is_meta for it in self.given)
        if is_on_meta or not all(has_storage(it) and not it.is_nested for it in self.given):
            return self.run_elsewhere(is_on_meta)
        storages = [storage_of(it) for it in self.given]
        self.is_made_up = any(storage.is_made_up for storage in storages)
        self.has_gpu_input = any(storage.is_on_gpu for storage in storages)
        self.is_for_gpu = self.has_gpu_input if thread.wants_gpu is None else thread.wants_gpu
        if device and device.type == "cuda":
            limits.require_the_first_gpu(device)
            self.is_for_gpu = True
        if self.kind.takes_a_device:
            self.options = {**self.options, "device": CPU}
            self.options.pop("pin_memory", None)
        if self.has_gpu_input and self.kind.is_foreign and not self.kind.runs_on_the_host:
            limits.refuse_extension(self.operation.name())
        if self.kind.name == "_local_scalar_dense":
            lower_bounds.see_read(self.given[0])
            return values.as_read(self.compute(), self.is_made_up)
        if self.kind.changes_layout:
            return self.change_layout()
        if self.has_gpu_input and self.kind.name not in MIXES_DEVICES:
            # Within an operation, PyTorch makes tensors on its input's device, which it takes for the CPU.
            for tensor, storage in zip(self.given, storages):
                if tensor.dim() and not storage.is_on_gpu:
                    put_on_gpu(storage)

        result = self.result()
        if self.is_for_gpu or self.has_gpu_input:
            self.take_memory(result, storages)
        lower_bounds.see_operation(self.kind.name, self.is_for_gpu)
        return result

    def take_memory(self, result: Any, inputs: list[Any]) -> None:
        """Takes the blocks of the results, and for a moment those of the kernel's own. `inputs` are storages."""
        name, is_a_download = self.kind.name, not self.is_for_gpu
        extra = (
            scratch.of_a_download(self.given[0])
            if is_a_download
            else scratch.of(name, self.arguments, self.options, result)
        )
        accumulation.settle()
        held = [Block(size) for size in extra.before if size]
        if name in accumulation.OPERATIONS and (thread.is_in_backward or thread.adds_in_place):
            accumulation.assume_in_place(self.given, result)
        results = all_within(result)[RESULTS_ON_THE_GPU.get(name, slice(None))]
        for storage in map(storage_of, filter(has_storage, results)):
            if storage.is_on_gpu or (self.is_for_gpu and not self.is_an_input(storage, inputs)):
                put_on_gpu(storage)
        overheads.see(name)
        held += [Block(size) for size in extra.after if size]
        for size in filter(None, extra.workspaces):
            Block(size, is_optional=True)

    def is_an_input(self, storage: Any, storages: list[Any]) -> bool:
        return not self.kind.has_out and any(storage is other for other in storages)

    def run_elsewhere(self, is_on_meta: bool) -> Any:
        """Runs an operation on meta, sparse or nested tensors. The last two cannot be followed on the GPU."""
        device = self.options.get("device")
        is_for_gpu = thread.wants_gpu or (device and device.type == "cuda")
        if not is_on_meta and (is_for_gpu or any(has_storage(it) and storage_of(it).is_on_gpu for it in self.given)):
            steps.refuse("it has sparse or nested tensors on the GPU")
        return self.compute()

    def compute(self) -> Any:
        return self.operation(*self.arguments, **self.options)

    def change_layout(self) -> Any:
        tensor = self.arguments[0]
        was = storage_of(tensor)
        if self.kind.name == "resize_":
            shape = Shape.of(torch.empty(self.arguments[1], dtype=tensor.dtype, device="meta"))
            if shape.elements() * tensor.element_size() > was.nbytes() and (was.is_hollow or shape.is_large()):
                shapes.give_shape(tensor, shape)
        self.compute()
        if was.is_on_gpu and self.kind.name != "set_":
            put_on_gpu(storage_of(tensor))
        return tensor

    def result(self) -> Any:
        """Computes the result or makes it up, and marks all that is made up."""
        kind, arguments = self.kind, self.arguments
        written = all_within(
            [arguments[at] if at < len(arguments) else self.options.get(name) for at, name in kind.written]
        )
        if kind.is_in_place and not kind.has_out:
            planned = []
        else:
            layouts = shapes.of_results(self.operation, arguments, self.options)
            if layouts is NotImplemented:
                return self.result_from_values()
            planned = all_within(layouts, Shape)

        if self.is_worth_computing(planned, written):
            try:
                result = self.compute()
            except (RuntimeError, IndexError) as error:
                # The CPU lacks some kernels, and zeros are no valid input to others.
                if not (self.is_made_up or isinstance(error, NotImplementedError) or "not implemented" in str(error)):
                    raise
            else:
                return self.marked(result, written)

        for tensor in written:
            storage_of(tensor).is_made_up = True
        if kind.has_out:
            for tensor, shape in zip(written, planned):
                shapes.give_shape(tensor, shape)
        if kind.is_in_place:
            return (None, written[0])[kind.returns] if kind.returns < 2 else tuple(written)
        result = each_tensor(layouts, Shape.blank_tensor, Shape)
        if planned:
            values.make_up(self.operation, arguments, self.options, all_within(result))
        return result

    def is_worth_computing(self, planned: list[Shape], written: list[torch.Tensor]) -> bool:
        # Made-up gradients must never look infinite: the optimizer would be skipped, and its state with it.
        if self.kind.name == "_amp_foreach_non_finite_check_and_unscale_":
            return False
        if self.is_made_up and self.kind.name in POINTLESS_ON_ZEROS:
            return False
        if any(storage_of(it).is_hollow and it.is_floating_point() for it in written):
            return False
        if self.is_on_real_data():
            return host_data.has_room_for(planned)
        return not any(it.is_large() for it in planned) and all(it.numel() <= most_of(it.dtype) for it in self.given)

    def is_on_real_data(self) -> bool:
        """Whether it works on the host's own data, such as a data set that is being prepared."""
        return bool(self.given) and not (self.is_for_gpu or self.is_made_up)

    def marked(self, result: Any, written: list[torch.Tensor]) -> Any:
        results = all_within(result)
        if self.is_on_real_data() and not self.kind.is_in_place:
            host_data.count(results)
        if self.kind.name in LEAVES_UNSET:
            result.zero_()
        elif self.is_made_up and not self.kind.name.endswith("_like") and not self.kind.name.startswith("new_"):
            for tensor in results + written:
                storage_of(tensor).is_made_up = True
            if results:
                values.repair(self.operation, self.arguments, self.options, results)
        return result

    def result_from_values(self) -> Any:
        """Computes a result whose shape only the values tell."""
        result = choices.compute_as_cuda_would(self.operation, self.arguments, self.options)
        # Picking by a real mask gives the real shape, whatever the values that are picked.
        deciding = self.given[1:] if self.kind.name in ("index", "masked_select") else self.given
        if self.kind.needs_values and any(storage_of(it).is_made_up for it in deciding):
            lower_bounds.see_a_shape_from_values(self.is_for_gpu)
        return self.marked(result, [])
