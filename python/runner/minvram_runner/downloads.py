"""Downloads a model's files with Hugging Face's own library, which reads the user's settings."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import huggingface_hub as hub
from huggingface_hub import constants, errors

from .errors import Mistake, Refusal, Unavailable, one_line
from .rules import BUSY_STATUSES, LONGEST_PAUSE, OWN_PROGRAM, PAUSES, QUANTISATION_FILES

CONFIG = "config.json"
# The settings with which a model's images are prepared.
PREPROCESSOR = "preprocessor_config.json"
# sentence-transformers' list of a model's steps.
MODULES = "modules.json"
# The small files that are downloaded with a config, since they say more about the model.
COMPANIONS = [*QUANTISATION_FILES, PREPROCESSOR, MODULES]

T = TypeVar("T")


def config_on_hub(repository: str) -> Path:
    """The repository's config in the cache, with the small files that say more about the model beside it."""
    cached = hub.try_to_load_from_cache(repository, CONFIG)
    if isinstance(cached, str):
        with suppress(Unavailable):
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
            if response is None or response.status_code not in BUSY_STATUSES:
                raise
            until_reset = response.headers.get("RateLimit", "").partition(";r=0;t=")[2]
            asked = until_reset or response.headers.get("Retry-After", "")
            seconds = int(asked) if asked.isdecimal() else usual
            if seconds > LONGEST_PAUSE:
                raise
            time.sleep(seconds)
    return request()


def fetch_each(repository: str, config: Path, names: list[str]) -> None:
    """Fetches files of the same commit as `config`, whose folder has that commit's name."""
    with explained(repository):
        for name in names:
            fetch(repository, name, config.parent.name)


def fetch_first(repository: str, names: list[str]) -> Path:
    """Fetches the first of `names` that the repository has, unless one is cached. Returns the config beside it."""
    config = config_on_hub(repository)
    if not any(config.with_name(name).exists() for name in names):
        with explained(repository):
            for name in names:
                if fetch(repository, name, config.parent.name):
                    break
    return config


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
