"""The runner's commands for vLLM. `../../__main__.py` lists them."""

from __future__ import annotations

import asyncio
import os


def keep_to_this_machine() -> None:
    """A search starts vLLM many times. None of those starts is a use to report, or needs an outside address."""
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")


def serve(words: list[str]) -> None:
    from .server import run

    run(words)


def load(pairs: list[str]) -> None:
    from .load import run

    asyncio.run(run(**{name: int(value) for name, value in (pair.split("=") for pair in pairs)}))
