"""Works out from a config which of transformers' classes to run, and what it takes in."""

from __future__ import annotations

import copy
import importlib.util
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from packaging.version import Version
from transformers.models.auto import modeling_auto
from transformers.quantizers import AutoHfQuantizer

from .errors import Mistake, Refusal, Unavailable, one_line
from .files import CONFIG, QUANTISATION_FILES, Found

OLDEST = "4.56"
MOST_LAYERS = 1024
# The limit on a length where the model has none of its own.
MOST_POSITIONS = 1 << 24
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
INPUTS = {"input_ids": "text", "pixel_values": "image", "input_features": "audio", "input_values": "audio"}
# The heads that only serve training. People run such a model as an encoder.
TRAINING_HEADS = ("ForMaskedLM", "ForPreTraining")
# Where a config names no class, the first of transformers' tables that has its type decides.
TASKS = ["SPEECH_SEQ_2_SEQ", "SEQ_TO_SEQ_CAUSAL_LM", "MASKED_LM", "CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "CTC"]
TASKS += ["IMAGE_CLASSIFICATION"]
OWN_PROGRAM = "Measure the program that runs it: minvram find -- COMMAND"


def describe(found: Found, device: str) -> dict[str, Any]:
    """All that minvram needs to check a case and to word its answer. It makes no tensor."""
    if Version(transformers.__version__).release < Version(OLDEST).release:
        raise Unavailable(f"transformers {transformers.__version__} is too old: minvram needs {OLDEST} or later")
    try:
        config = config_of(found.fields)
        method = quantisation(found, device)
        model = skeleton(found.fields, torch.float32)
        inputs = inputs_of(model)
    except Refusal as refusal:
        raise type(refusal)(f"{found.path or 'the preset'}: {refusal}") from None
    except ImportError as error:
        raise Unavailable(f"this model needs another package: {one_line(error)}") from None
    except Exception as error:  # noqa: BLE001 - a bad field can fail anywhere in a model's code
        raise Mistake(f"{found.path}: transformers cannot build this model: {one_line(error)}") from None
    if device == "cuda" and torch.version.cuda is None:
        raise Unavailable(f"PyTorch {torch.__version__} is built without CUDA. Install one with it, or add --device cpu")
    if device == "cuda" and importlib.util.find_spec("accelerate") is None:
        raise Unavailable("transformers needs accelerate to load a model onto a GPU: pip install accelerate")
    stored_as = config.dtype or config.get_text_config().dtype
    return {
        "versions": f"{transformers.__version__}, torch {torch.__version__}",
        "class": type(model).__name__,
        "config": found.path and str(found.path),
        "parameters": sum(each.numel() for each in model.parameters()),
        "dtype": next((name for name, dtype in DTYPES.items() if dtype == stored_as), "f32"),
        "quantisation": method,
        "inputs": inputs,
    }


def walk(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key and value of a config, with those of its parts."""
    for key, value in fields.items():
        yield str(key), value
        if isinstance(value, dict):
            yield from walk(value)


def config_of(fields: dict[str, Any]) -> Any:
    """Builds the config from transformers' own classes alone, so that no code of the repository runs."""
    for key, value in walk(fields):
        # Such a value names a repository, whose kernels transformers would download and run.
        if "_implementation" in key and "/" in str(value):
            raise Mistake(f"{key} names code on Hugging Face, which minvram never runs. {OWN_PROGRAM}")
        if key in ("num_hidden_layers", "num_layers", "n_layer") and isinstance(value, int) and value > MOST_LAYERS:
            raise Mistake(f"{key} is {value}, and the limit is {MOST_LAYERS}")
    kind = fields.get("model_type", "timm_wrapper" if "pretrained_cfg" in fields else None)
    if not isinstance(kind, str):
        raise Mistake(f"it names no model_type. {OWN_PROGRAM}")
    if kind in transformers.CONFIG_MAPPING:
        return transformers.CONFIG_MAPPING[kind].from_dict(copy.deepcopy(fields))
    raise unknown(kind, "auto_map" in fields)


def unknown(name: str, has_own_code: bool) -> Mistake:
    start = f"transformers {transformers.__version__} does not know the architecture {name!r}"
    if has_own_code:
        return Mistake(f"{start}, and minvram never runs a repository's own code. {OWN_PROGRAM}")
    return Mistake(f"{start}, and may be too old for it: pip install --upgrade transformers")


def class_of(config: Any) -> Any:
    """The class that the checkpoint was saved from, less any head that only serves training."""
    tables = (getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING") for task in TASKS)
    if config.architectures:
        name = config.architectures[0]
    else:
        name = next((table[type(config)].__name__ for table in tables if type(config) in table), None)
    if name is None or name.endswith(TRAINING_HEADS):
        base = transformers.MODEL_MAPPING[type(config)]
        return base[0] if isinstance(base, tuple) else base
    # Some configs keep a name that the class has since lost.
    known = {each.lower(): each for each in dir(transformers)}
    if name.lower() not in known:
        raise unknown(name, hasattr(config, "auto_map"))
    return getattr(transformers, known[name.lower()])


def skeleton(fields: dict[str, Any], dtype: torch.dtype) -> Any:
    """The model with tensors that have shapes and no memory."""
    config = config_of(fields)
    with torch.device("meta"):
        model = class_of(config)._from_config(config, dtype=dtype)
    # transformers ties T5's head whatever the config says, and parts them when a checkpoint has both.
    head = getattr(model, "lm_head", None) if fields.get("tie_word_embeddings") is False else None
    if isinstance(head, torch.nn.Linear):
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
    return model


def quantisation(found: Found, device: str) -> str | None:
    """The name of the config's quantisation, if it has one. Fails if transformers would load it unquantised."""
    declared = {key: value for key, value in walk(found.fields) if value}
    settings = declared.get("quantization_config")
    if settings is None:
        # compressed-tensors' older key, and MLX's.
        signs = [key for key in ("compression_config", "quantization") if key in declared]
        signs += [name for name in QUANTISATION_FILES if found.path and found.path.with_name(name).exists()]
        if signs:
            raise Mistake(
                f"{signs[0]} says that it is quantised, but {CONFIG} has no quantization_config for transformers to "
                f"go by. {OWN_PROGRAM}"
            )
        return None
    method = str(settings.get("quant_method", "bitsandbytes"))
    try:
        quantiser = AutoHfQuantizer.from_config(copy.deepcopy(settings), pre_quantized=True)
        quantiser.validate_environment(device_map={"": device}, weights_only=True)
    except Exception as error:  # noqa: BLE001 - each quantiser raises its own kind
        raise Mistake(f"it is quantised with {method}, which cannot be loaded here: {one_line(error)}") from None
    if getattr(quantiser.quantization_config, "dequantize", False):
        raise Mistake(
            f"it is quantised with {method}, and transformers would widen it to 16 bits here. It needs a GPU that "
            "has this format, and the packages triton and kernels"
        )
    return method


def takes(model: Any) -> str:
    """The name of the model's main argument. One that takes text and more gets text."""
    names = model.main_input_name
    return str(names if isinstance(names, str) else names[0])


def inputs_of(model: Any) -> dict[str, Any]:
    """The default side of an image, and the limits on the input's tokens and the new ones, where each applies."""
    config, kind = model.config, INPUTS.get(takes(model))
    if kind is None:
        raise Mistake(f"{type(model).__name__} takes {takes(model)}, and no text, image or speech. {OWN_PROGRAM}")
    if is_a_dual_encoder(model):
        kind = "image"
    is_split = config.is_encoder_decoder or kind != "text"
    return {
        "usual_image_size": image_shape(config)[1] if kind == "image" else None,
        "positions": positions(model) if kind == "text" else None,
        # A decoder of its own starts from a few special tokens.
        "new_tokens": positions(model) - 4 * is_split if model.can_generate() else None,
        "new_tokens_take_positions": not is_split,
    }


def is_a_dual_encoder(model: Any) -> bool:
    """Whether it compares images with texts, as CLIP does."""
    return hasattr(model, "vision_model") and hasattr(model, "text_model") and not model.can_generate()


def image_shape(config: Any) -> tuple[int, int]:
    """The channels and the side of the images that the model was made for."""
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
    # SegFormer's config says 224, though its checkpoints take 512.
    side = 512 if config.model_type == "segformer" else getattr(vision, "image_size", None) or 224
    return getattr(vision, "num_channels", 3), side if isinstance(side, int) else max(side)


def positions(model: Any) -> int:
    """The length of the longest sequence."""
    text = model.config.get_text_config()
    most = getattr(text, "max_target_positions", None) or getattr(text, "max_position_embeddings", None)
    rope = getattr(text, "rope_scaling", None) or {}
    if most and rope.get("rope_type", rope.get("type")) == "yarn":
        most = max(most, int((rope.get("factor") or 1) * rope.get("original_max_position_embeddings", most)))
    # RoBERTa and its kin count positions from after the padding token's number.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if most and getattr(table, "padding_idx", None) is not None:
        most -= table.padding_idx + 1  # type: ignore[union-attr]
    return int(most) if most and most > 0 else MOST_POSITIONS
