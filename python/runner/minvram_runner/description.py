"""Gathers all that minvram needs to check a case and to word its answer. It makes no tensor."""

from __future__ import annotations

import importlib.util
from typing import Any

import torch
import transformers
from packaging.version import Version

from . import quantisation
from .architecture import DTYPES, config_of, skeleton
from .downloads import PREPROCESSOR
from .errors import Mistake, Refusal, Unavailable, one_line
from .files import Found
from .inputs import inputs_of

# The oldest version of transformers that the runner works with.
OLDEST = "4.56"


def describe(found: Found, device: str, is_estimated: bool = False) -> dict[str, Any]:
    """The fields of `Described` in src/models/transformers/reply.rs. Fails if the model cannot run on `device`."""
    if Version(transformers.__version__).release < Version(OLDEST).release:
        raise Unavailable(f"transformers {transformers.__version__} is too old: minvram needs {OLDEST} or later")
    try:
        config = config_of(found)
        method = quantisation.declared_method(found) if is_estimated else quantisation.method_of(found, device)
        model = skeleton(found, torch.float32)
        inputs = inputs_of(model, found.beside(PREPROCESSOR))
    except Refusal as refusal:
        raise type(refusal)(f"{found.path or 'the preset'}: {refusal}") from None
    except ImportError as error:
        raise Unavailable(f"this model needs another package: {one_line(error)}") from None
    except Exception as error:  # noqa: BLE001 - a bad field can fail anywhere in a model's code
        raise Mistake(f"{found.path}: transformers cannot build this model: {one_line(error)}") from None
    if device == "cuda" and torch.version.cuda is None and not is_estimated:
        raise Unavailable(f"PyTorch {torch.__version__} is built without CUDA. Install one with it, or add --device cpu")
    if device == "cuda" and importlib.util.find_spec("accelerate") is None:
        raise Unavailable("transformers needs accelerate to load a model onto a GPU: pip install accelerate")
    stored_as = config.dtype or config.get_text_config().dtype
    return {
        "versions": f"{transformers.__version__}, torch {torch.__version__}",
        "class": type(model).__name__,
        "config": found.path and str(found.path),
        "parameters": sum(each.numel() for each in model.parameters()),
        "dtype": next((name for name, dtype in DTYPES.items() if dtype == stored_as), None) or found.stored_as(),
        "quantisation": method,
        "inputs": inputs,
        "caveats": caveats(model, found.fields, inputs),
    }


def caveats(model: Any, fields: dict[str, Any], inputs: dict[str, Any]) -> list[str]:
    """How the run differs from what a reader of the model's name may expect. Each completes "NAME ..."."""
    named, running = (fields.get("architectures") or [None])[0], type(model).__name__
    takes_more_than_text = any(getattr(model.config, f"{part}_config", None) for part in ("vision", "audio"))
    found = []
    if named and named.lower() != running.lower():
        found.append(f"runs as {running}, and not as its config's {named}")
    if takes_more_than_text and inputs["positions"]:
        found.append("gets only text here. Images or audio need more")
    return found
