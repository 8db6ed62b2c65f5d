"""Loads a model with `from_pretrained`, from real weights or random ones.

Both go through the same loader, because loading takes memory of its own: transformers reserves one block for all the
weights, and joins a layer's experts on the GPU.
"""

from __future__ import annotations

import functools
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

from .architecture import class_of, config_of, skeleton
from .errors import Mistake
from .files import Found, find_config

# How many random numbers are made on the host, and then repeated. It is prime, so that no two rows are alike.
PERIOD = 65_521
# The bytes of GPU memory that the loader is told there are.
PLENTY = 1 << 50


def load(request: dict[str, Any], dtype: torch.dtype, is_real: bool) -> Any:
    """Loads the model of `request` onto its device. Fails if real weights lack much of it."""
    found = find_config(request)
    if "estimated_bytes" in request:
        return load_model(request, found, dtype)
    return from_checkpoint(request, found, dtype, is_real)


def load_model(request: dict[str, Any], found: Found, dtype: torch.dtype) -> Any:
    """Loads a quantised model for an estimate: its plain form, with weights that count as large as its checkpoint."""
    from minvram_estimator.quantised import weights_of_size

    plain = json.loads(json.dumps(found.fields), object_hook=lambda it: {key: it[key] for key in it if key != "quantization_config"})
    return weights_of_size(request["estimated_bytes"], lambda: from_checkpoint(request, replace(found, fields=plain), dtype, False))


def from_checkpoint(request: dict[str, Any], found: Found, dtype: torch.dtype, is_real: bool) -> Any:
    config, device = config_of(found), request["device"]
    options: dict[str, Any] = {"config": config, "dtype": dtype, "trust_remote_code": False}
    if device == "cuda":
        options["device_map"] = {"": 0}
    if is_real:
        source = str(Path(request["config"]).parent)
        config.transformers_weights = request.get("weights_file")
        options.update(use_safetensors=True, local_files_only=True)
    else:
        source = None
        options["state_dict"] = random_checkpoint(skeleton(found, dtype))
    # The loader reserves the weights' size, but no more than the card's less 1.2 GiB. Under a cap below that, which
    # no card has, it would ask for a negative size and fail.
    with mock.patch("torch.cuda.mem_get_info", return_value=(PLENTY, PLENTY)):
        model, report = class_of(config).from_pretrained(source, **options, output_loading_info=True)
    # transformers makes up what a checkpoint lacks. That is harmless for a small head, and else a sign of a wrong file.
    sizes = {name: tensor.numel() for name, tensor in model.named_parameters()}
    if is_real and sum(sizes.get(name, 0) for name in report["missing_keys"]) > sum(sizes.values()) / 10:
        raise Mistake(f"the weights lack much of what the config asks for, such as {min(report['missing_keys'])}")
    return model


def random_checkpoint(model: Any) -> dict[str, torch.Tensor]:
    """The tensors that `save_pretrained` would write for `model`, each yet to be made."""
    # A tied weight is one tensor under two names, and is saved once.
    first_names: dict[int, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        first_names.setdefault(id(tensor), name)
    kept = set(first_names.values())
    tensors = {name: tensor for name, tensor in model.state_dict().items() if name in kept}
    if not transformers.__version__.startswith("4."):
        from transformers.core_model_loading import revert_weight_conversion

        tensors = revert_weight_conversion(model, tensors)
    return {name: Unmade.like(tensor, name) for name, tensor in tensors.items()}


class Unmade(torch.Tensor):  # type: ignore[misc]
    """A tensor with a shape and no memory. It gets its values when the loader moves it to a device."""

    key: str

    @staticmethod
    def like(tensor: torch.Tensor, name: str) -> Unmade:
        unmade: Unmade = tensor.as_subclass(Unmade)
        unmade.key = name
        return unmade

    def __getitem__(self, index: Any) -> Any:
        # The loader reads a whole tensor in this way.
        return self if index is Ellipsis else super().__getitem__(index)

    def to(self, device: Any = None, dtype: torch.dtype | None = None) -> torch.Tensor:
        tensor = torch.empty(self.shape, dtype=dtype or self.dtype, device=device)
        if self.key.endswith(("bias", "running_mean", "beta")) or not tensor.is_floating_point():
            mean, deviation = 0.0, 0.0
        elif self.dim() < 2:
            mean, deviation = 1.0, 0.0
        else:
            # This keeps a layer's output about as large as its input.
            mean, deviation = 0.0, max(1, math.prod(self.shape[1:])) ** -0.5
        # The loader would tie a head that equals the embeddings.
        seed = int("lm_head" in self.key)
        repeat(noise(mean, deviation, tensor.dtype, seed), tensor.view(-1))
        return tensor


@functools.cache
def noise(mean: float, deviation: float, dtype: torch.dtype, seed: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    return (mean + deviation * torch.randn(PERIOD, generator=generator, device="cpu", dtype=torch.float32)).to(dtype)


def repeat(values: torch.Tensor, target: torch.Tensor) -> None:
    """Fills `target` by copies alone. A kernel would take GPU memory that real weights do not."""
    done = min(len(values), len(target))
    target[:done].copy_(values[:done])
    while done < len(target):
        more = min(done, len(target) - done)
        target[done : done + more].copy_(target[:more])
        done += more
