"""Reads a model's config, and checks its weights. minvram says which files hold those: see src/models/checkpoint_files.rs."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from .downloads import config_on_hub, fetch_each
from .errors import Mistake
from .rules import LARGEST_JSON_MIB, UNQUANTISED_TYPES


@dataclass
class Found:
    """A model's config, and where it was found. A preset has no `path`."""

    fields: dict[str, Any]
    path: Path | None
    # The first safetensors file of a local model. It may not exist.
    weights: Path | None = None

    def beside(self, name: str) -> Any:
        """The contents of a JSON file in the config's folder, if it is there."""
        return read_json(self.path.with_name(name)) if self.path and self.path.with_name(name).exists() else None

    def stored_as(self) -> str:
        """The type of the local weights, for a config that names none."""
        types: list[str] = []
        # A damaged file is named when it is to be loaded.
        with suppress(Mistake):
            types += stored_types(self.weights).values() if self.weights else []
        return next((each.lower() for each in types if each in ("F16", "BF16", "F32")), "f32")


def find_config(request: dict[str, Any]) -> Found:
    """Reads the config that `request` names: a `preset`'s fields, a local `config`, or a `repository`'s."""
    if request.get("preset"):
        return Found(request["preset"], None)
    path = Path(request["config"]) if request.get("config") else config_on_hub(request["repository"])
    fields = read_json(path)
    if not isinstance(fields, dict):
        raise Mistake(f"{path} is not a model's config: it holds no JSON object")
    return Found(fields, path, Path(request["weights"][0]) if request.get("weights") else None)


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > LARGEST_JSON_MIB << 20:
            raise Mistake(f"{path} is larger than the limit of {LARGEST_JSON_MIB} MiB")
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise Mistake(f"cannot read {path}: {error}") from None


def download_weights(request: dict[str, Any]) -> int:
    """Makes sure that the request's `weights` are on disk and readable, and returns their size in bytes."""
    paths = [Path(path) for path in request["weights"]]
    if request.get("repository"):
        fetch_each(request["repository"], Path(request["config"]), [path.name for path in paths])
    for path in paths:
        check_weights(path, is_quantised=request["is_quantised"])
    return sum(path.stat().st_size for path in paths)


def stored_types(path: Path) -> dict[str, str]:
    """The type of each weight in a safetensors file. Masks and counters are left out."""
    try:
        with safe_open(path, framework="numpy") as tensors:
            names = [name for name in tensors.keys() if name.endswith("weight")]  # noqa: SIM118 - it is no dict
            return {name: tensors.get_slice(name).get_dtype() for name in names}
    except (OSError, SafetensorError) as error:
        raise Mistake(f"cannot read {path}: {error}. With weights=random, the config alone is enough") from None


def check_weights(path: Path, is_quantised: bool) -> None:
    """Fails on a damaged file, or on quantised tensors that transformers would widen without a word."""
    for name, stored_as in stored_types(path).items():
        if stored_as not in UNQUANTISED_TYPES and not is_quantised:
            raise Mistake(f"{path}: {name} is quantised to {stored_as}, but the config has no quantization_config")
