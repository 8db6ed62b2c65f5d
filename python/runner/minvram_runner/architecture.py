"""Turns a config into one of transformers' own classes."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from .downloads import MODULES
from .errors import Mistake
from .files import Found
from .rules import MOST_LAYERS, OWN_PROGRAM

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# The heads that mostly serve training. People run such a model as an encoder.
TRAINING_HEADS = ("ForMaskedLM", "ForPreTraining")
# Where a config names no class that transformers has, the first of these tables that has its type decides.
TASKS = ["SPEECH_SEQ_2_SEQ", "SEQ_TO_SEQ_CAUSAL_LM", "MASKED_LM", "CAUSAL_LM", "CTC", "IMAGE_CLASSIFICATION"]
TASKS_WITH_VISION = ["IMAGE_TEXT_TO_TEXT"]


def walk(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key and value of a config, with those of its parts."""
    for key, value in fields.items():
        yield str(key), value
        if isinstance(value, dict):
            yield from walk(value)


def config_of(found: Found) -> Any:
    """Builds the config from transformers' own classes alone, so that no code of the repository runs."""
    fields = {**copy.deepcopy(found.fields), "return_dict": True}
    for key, value in walk(fields):
        # An implementation with a slash names a repository, whose kernels transformers would download and run.
        if ("_implementation" in key and "/" in str(value)) or (key == "trust_remote_code" and value):
            raise Mistake(f"{key} asks for a repository's own code, which minvram never runs. {OWN_PROGRAM}")
        if key in ("dtype", "torch_dtype") and isinstance(value, str) and not hasattr(torch, value):
            raise Mistake(f'{key} is {value!r}, and not a type such as "bfloat16"')
        if key in ("num_hidden_layers", "num_layers", "n_layer") and isinstance(value, int) and value > MOST_LAYERS:
            raise Mistake(f"{key} is {value}, and the limit is {MOST_LAYERS}")
    kind = fields.get("model_type", "timm_wrapper" if "pretrained_cfg" in fields else None)
    if not isinstance(kind, str):
        raise Mistake(f"it names no model_type. {OWN_PROGRAM}")
    if kind not in transformers.CONFIG_MAPPING:
        raise unknown(kind, "auto_map" in fields)
    # A backbone's weights are in the model's own checkpoint, and need no download of their own.
    if fields.get("use_pretrained_backbone"):
        fields["use_pretrained_backbone"] = False
    # sentence-transformers runs a language model that makes embeddings without its head.
    if "Pooling" in str(found.beside(MODULES)) and fields.get("architectures"):
        fields["architectures"] = [fields["architectures"][0].replace("ForCausalLM", "Model")]
    return transformers.CONFIG_MAPPING[kind].from_dict(fields)


def unknown(name: str, has_own_code: bool) -> Mistake:
    """The refusal of an architecture that transformers lacks."""
    start = f"transformers {transformers.__version__} does not know the architecture {name!r}"
    if has_own_code:
        return Mistake(f"{start}, and minvram never runs a repository's own code. {OWN_PROGRAM}")
    return Mistake(f"{start}, and may be too old for it: pip install --upgrade transformers")


def class_of(config: Any) -> Any:
    """The class that the checkpoint was saved from, less any head that only serves training."""
    named = (config.architectures or [""])[0]
    # Some configs keep a spelling that the class has since lost.
    name = {each.lower(): each for each in dir(transformers)}.get(named.lower())
    if name is None and named and hasattr(config, "auto_map"):
        raise unknown(named, has_own_code=True)
    if name is None:
        tasks = TASKS_WITH_VISION if getattr(config, "vision_config", None) else TASKS
        tables = (getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING") for task in tasks)
        name = next((table[type(config)].__name__ for table in tables if type(config) in table), None)
    if name is None or name.endswith(TRAINING_HEADS):
        base = transformers.MODEL_MAPPING[type(config)]
        return base[0] if isinstance(base, tuple) else base
    return getattr(transformers, name)


def skeleton(found: Found, dtype: torch.dtype) -> Any:
    """The model with tensors that have shapes and no memory."""
    config = config_of(found)
    with torch.device("meta"):
        model = class_of(config)._from_config(config, dtype=dtype)
    # transformers ties T5's head whatever the config says, and parts them when a checkpoint has both.
    is_apart = any(found.fields.get(key) is False for key in ("tie_word_embeddings", "scale_decoder_outputs"))
    head = getattr(model, "lm_head", None) if is_apart else None
    if isinstance(head, torch.nn.Linear):
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
    return model
