"""Says what vLLM makes of a model, with no GPU memory taken. `src/models/python/reply.rs` describes the reply."""

from __future__ import annotations

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.version import Version

from ..downloads import CONFIG
from ..errors import Mistake, Unavailable, one_line
from ..files import Found, find_config
from . import users_caches

OLDEST = "0.26"
PRESET_CLASSES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen3": "Qwen3ForCausalLM"}
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json", "tekken.json"]


def describe(request: dict[str, Any]) -> dict[str, Any]:
    if Version(version("vllm")).release < Version(OLDEST).release:
        raise Unavailable(f"this is vLLM {version('vllm')}, and minvram needs {OLDEST} or later: pip install -U vllm")
    found = find_config(request)
    if found.path and found.path.name != CONFIG:
        raise Mistake(f"vLLM reads only a folder's {CONFIG}: put {found.path.name} in a folder of its own, under that name")
    model = request.get("repository") or str(found.path.parent if found.path else folder_for(request["name"], found))
    from .arguments import engine_arguments, refuse_what_minvram_sets

    refuse_what_minvram_sets(model, request["arguments"])
    engine = engine_arguments([model, *request["arguments"]])
    try:
        config = engine.create_model_config()
    except ValueError as error:
        raise Mistake(why_it_is_refused(request["name"], found, error)) from None
    if config.runner_type != "generate" or config.is_encoder_decoder:
        raise Mistake(f"{config.architecture} does not continue a text. For other models, use --runtime transformers")
    return {
        "model": model,
        "versions": f"{version('vllm')}, torch {version('torch')}",
        "class": config.architecture,
        "dtype": {"torch.bfloat16": "bf16", "torch.float16": "f16"}.get(str(config.dtype), "f32"),
        "quantisation": config.quantization,
        "longest": config.max_model_len,
        "vocabulary": config.get_vocab_size(),
        "tokens_a_step": engine.max_num_batched_tokens,
        "has_tokenizer": "repository" in request or any(Path(model, name).exists() for name in TOKENIZER_FILES),
        "is_multimodal": config.is_multimodal_model,
    }


def folder_for(name: str, preset: Found) -> Path:
    """Writes a preset's config where vLLM can read it. The path lasts, since the answer's `vllm serve` line has it."""
    if preset.fields.get("model_type") not in PRESET_CLASSES:
        raise Mistake(f"{name} does not continue a text. For other models, use --runtime transformers")
    folder = users_caches() / "minvram" / name.lower()
    folder.mkdir(parents=True, exist_ok=True)
    # Another minvram may be reading the file, so it is replaced in one step.
    draft = folder / f"draft-{os.getpid()}"
    draft.write_text(json.dumps(preset.fields | {"architectures": [PRESET_CLASSES[preset.fields["model_type"]]]}))
    draft.replace(folder / CONFIG)
    return folder


def why_it_is_refused(name: str, found: Found, error: ValueError) -> str:
    """vLLM's own message would list the hundreds of architectures that it has."""
    text, vllm = str(error), f"vLLM {version('vllm')}"
    if "trust_remote_code" in text:
        return f"{name} needs its repository's own code. If you trust that, add --engine-args=--trust-remote-code"
    if not found.fields.get("architectures"):
        return f"the config of {name} has no list of architectures, which vLLM needs"
    if "are not supported for now" in text or "does not recognize this architecture" in text:
        return f"{vllm} lacks the architecture of {name}, {found.fields['architectures'][0]}. A newer one may have it"
    return f"{vllm} refuses {name}: {one_line(error)}"
