"""Finds a model's config and weights. Hugging Face's own library downloads them, and reads the user's settings."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub import constants, errors
from safetensors import SafetensorError, safe_open

from .errors import OWN_PROGRAM, Mistake, Refusal, Unavailable, one_line

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
# ModelOpt, AutoGPTQ and AutoAWQ declare a quantisation in these. transformers does not read them.
QUANTISATION_FILES = ["hf_quant_config.json", "quantize_config.json", "quant_config.json"]
PREPROCESSOR = "preprocessor_config.json"
# sentence-transformers' list of a model's steps.
MODULES = "modules.json"
COMPANIONS = [*QUANTISATION_FILES, PREPROCESSOR, MODULES]
LARGEST_JSON_MIB = 16
PLAIN_TYPES = ["F16", "BF16", "F32", "F64"]
# These three are as in src/models/hub/patience.rs, which says why.
BUSY = [408, 429, 500, 502, 503, 504]
PAUSES = [1, 2, 4, 8, 8]
LONGEST_PAUSE = 300

T = TypeVar("T")


@dataclass
class Found:
    """A model's config. A preset has no `path`."""

    fields: dict[str, Any]
    path: Path | None
    # The safetensors that the user pointed at, which may not exist.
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
    first = None if request.get("repository") else weight_names(path, request.get("weights_file"))[0]
    return Found(fields, path, path.with_name(first) if first else None)


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > LARGEST_JSON_MIB << 20:
            raise Mistake(f"{path} is larger than the limit of {LARGEST_JSON_MIB} MiB")
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise Mistake(f"cannot read {path}: {error}") from None


def config_on_hub(repository: str) -> Path:
    """The repository's config in the cache, with the small files that say more about the model beside it."""
    cached = hub.try_to_load_from_cache(repository, CONFIG)
    if isinstance(cached, str):
        with suppress(Unavailable), explained(repository):
            fetch_each(repository, Path(cached), COMPANIONS)
        return Path(cached)
    with explained(repository):
        path = fetch(repository, CONFIG, None)
        if path is None:
            raise Mistake(f"there is no folder {repository}, and Hugging Face has no such model with a {CONFIG}. {OWN_PROGRAM}")
        fetch_each(repository, path, COMPANIONS)
    return path


def fetch(repository: str, name: str, commit: str | None) -> Path | None:
    """Downloads one file, unless the cache has it. Returns None if the repository lacks it."""
    known = hub.try_to_load_from_cache(repository, name, revision=commit)
    if known is not None:
        return Path(known) if isinstance(known, str) else None
    if constants.HF_HUB_OFFLINE:
        raise Unavailable(f"{name} of {repository} is not on disk, and HF_HUB_OFFLINE forbids a download")
    try:
        # With no network this fails at once, where a download would try again for half a minute.
        until_not_busy(lambda: hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=commit)))
    except errors.HfHubHTTPError as error:
        if error.response.status_code == 404 and not isinstance(error, errors.RepositoryNotFoundError):
            return None
        raise
    return Path(until_not_busy(lambda: hub.hf_hub_download(repository, name, revision=commit)))


def until_not_busy(request: Callable[[], T]) -> T:
    """Asks again while the hub is busy. Its library does that only for some requests, and only from version 1.2."""
    for usual in PAUSES:
        try:
            return request()
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            # A download wraps the error of its first request.
            response = getattr(error, "response", None)
            response = getattr(error.__cause__, "response", None) if response is None else response
            if response is None or response.status_code not in BUSY:
                raise
            until_reset = response.headers.get("RateLimit", "").partition(";r=0;t=")[2]
            asked = until_reset or response.headers.get("Retry-After", "")
            seconds = int(asked) if asked.isdecimal() else usual
            if seconds > LONGEST_PAUSE:
                raise
            time.sleep(seconds)
    return request()


def fetch_each(repository: str, config: Path, names: list[str]) -> list[Path | None]:
    """Fetches files of the same commit as `config`, whose folder has that commit's name."""
    return [fetch(repository, name, config.parent.name) for name in names]


@contextmanager
def explained(repository: str) -> Iterator[None]:
    """Gives a download's error its cause in one line."""
    try:
        yield
    except Refusal:
        raise
    except errors.GatedRepoError:
        raise Unavailable(f"{repository} is gated: accept its terms on Hugging Face, and set HF_TOKEN") from None
    except errors.RepositoryNotFoundError:
        raise Mistake(
            f"there is no folder {repository}, and Hugging Face has no such model. If it is private, set HF_TOKEN"
        ) from None
    except errors.HfHubHTTPError as error:
        code = error.response.status_code
        advice = ". The name may be wrong, or the model private or gated: accept its terms and set HF_TOKEN"
        raise Unavailable(
            f"{repository} could not be downloaded: the server answered {code}{advice if code in (401, 403) else ''}"
        ) from None
    except Exception as error:  # noqa: BLE001 - each version of the library has another HTTP client
        raise Unavailable(
            f"{repository} could not be downloaded from {constants.ENDPOINT}. Is the network there? {one_line(error)}"
        ) from None


def download_weights(request: dict[str, Any]) -> dict[str, Any]:
    """Makes sure that the safetensors are on disk and readable. Returns their config's path, and their bytes."""
    if request.get("config"):
        config = Path(request["config"])
        names = weight_names(config, request.get("weights_file"))
    else:
        repository, config = request["repository"], config_on_hub(request["repository"])
        with explained(repository):
            is_cached = config.with_name(INDEX).exists()
            if not is_cached and not any(fetch(repository, name, config.parent.name) for name in (WEIGHTS, INDEX)):
                raise Mistake(f"{repository} has no {WEIGHTS}: use weights=random")
            names = weight_names(config, None)
            fetch_each(repository, config, names)
    paths = [config.with_name(name) for name in names]
    for path in paths:
        check_weights(path, is_quantised=request["is_quantised"])
    return {"config": str(config), "bytes": sum(path.stat().st_size for path in paths)}


def weight_names(config: Path, chosen: str | None) -> list[str]:
    index = config.with_name(INDEX)
    if config.with_name(WEIGHTS).exists() or not index.exists():
        return [chosen or WEIGHTS]
    fields = read_json(index)
    shards = fields.get("weight_map") if isinstance(fields, dict) else None
    names = list(shards.values()) if isinstance(shards, dict) else []
    # The names come from the network, and must not lead out of the model's folder.
    if not names or not all(isinstance(it, str) and Path(it).name == it for it in names):
        raise Mistake(f"{index}: weight_map must map each tensor to a file in the same folder")
    return sorted(set(names))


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
        if stored_as not in PLAIN_TYPES and not is_quantised:
            raise Mistake(f"{path}: {name} is quantised to {stored_as}, but the config has no quantization_config")
