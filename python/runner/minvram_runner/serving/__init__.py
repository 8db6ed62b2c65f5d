"""Runs a model on the user's own vLLM. It uses only what vLLM 0.26 and 0.36 both offer."""

import os
from pathlib import Path


def keep_to_this_machine() -> None:
    """A search starts vLLM many times. None of those starts is a use to report, or needs an outside address."""
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")


def users_caches() -> Path:
    """The folder in which the user's programs keep their caches."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
