"""Makes sure that a quantised model is measured with its quantisation, or not at all."""

from __future__ import annotations

import copy
from typing import Any

import torch
from transformers.quantizers import AutoHfQuantizer

from .architecture import walk
from .downloads import CONFIG
from .errors import Mistake, one_line
from .files import Found, check_weights
from .rules import OWN_PROGRAM, QUANTISATION_FILES, QUANTISATION_KEYS

# How much more than their files the weights may take. A 16-bit copy of 8-bit ones takes nearly twice as much.
MOST_GROWTH = 1.25


def declared_in(found: Found) -> tuple[Any, list[str]]:
    """The config's `quantization_config`, if it has one, and any other signs that the model is quantised."""
    declared = {key: value for key, value in walk(found.fields) if value}
    signs = [key for key in QUANTISATION_KEYS if key in declared]
    signs += [name for name in QUANTISATION_FILES if found.path and found.path.with_name(name).exists()]
    return declared.get("quantization_config"), signs


def declared_method(found: Found) -> str | None:
    """The name of the model's quantisation, whether or not it could be loaded here. An estimate needs no more."""
    settings, signs = declared_in(found)
    if settings is not None:
        return str(settings.get("quant_method", "bitsandbytes"))
    if not signs and found.weights and found.weights.exists():
        check_weights(found.weights, is_quantised=False)
    return next(iter(signs), None)


def method_of(found: Found, device: str) -> str | None:
    """The name of the config's quantisation, if it has one. Fails if transformers would load it unquantised."""
    settings, signs = declared_in(found)
    if settings is None:
        if signs:
            raise Mistake(
                f"{signs[0]} says that it is quantised, but {CONFIG} has no quantization_config for transformers to "
                f"go by. {OWN_PROGRAM}"
            )
        return None
    method = declared_method(found)
    try:
        quantiser = AutoHfQuantizer.from_config(copy.deepcopy(settings), pre_quantized=True)
        quantiser.validate_environment(device_map={"": device}, weights_only=True)
        would_widen = getattr(quantiser.quantization_config, "dequantize", False)
        if method == "fp8" and not would_widen:
            load_fp8_kernel()
    except Exception as error:  # noqa: BLE001 - each quantiser raises its own kind
        raise Mistake(f"it is quantised with {method}, which cannot be loaded here: {one_line(error)}") from None
    # Where it has no kernel for the format, it unpacks all the weights in the first forward pass.
    if method == "compressed-tensors" and not getattr(quantiser, "use_fp8_kernel", False):
        raise Mistake(f"it is quantised with {method}, which transformers would widen to 16 bits. {OWN_PROGRAM}")
    if would_widen:
        raise Mistake(
            f"it is quantised with {method}, and transformers would widen it to 16 bits here. It needs a GPU that "
            "has this format, and the packages triton and kernels"
        )
    return method


def load_fp8_kernel() -> None:
    """Loads the kernel now. transformers 5 would miss it only in the first forward pass, after the weights' download."""
    from transformers.integrations import finegrained_fp8

    if hasattr(finegrained_fp8, "load_finegrained_fp8_kernel"):
        finegrained_fp8.load_finegrained_fp8_kernel()


def check_held(model: Any, checkpoint_bytes: int) -> None:
    """Fails if the weights have been widened after all, as they were loaded or as they ran."""
    quantiser = getattr(model, "hf_quantizer", None)
    # A tensor subclass, such as torchao's, gives the size that it would have unquantised.
    held = sum(each.nbytes for each in model.parameters() if type(each.data) is torch.Tensor)
    if quantiser is None or held > MOST_GROWTH * checkpoint_bytes:
        raise Mistake(f"transformers widened the quantised weights, from {checkpoint_bytes >> 20} to {held >> 20} MiB")
