"""What the plugin's modules share: whether the options ask for measuring, and the signals that pass between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

# The variable that is set in each process that has minvram's library. Its children inherit it.
VARIABLE = "MINVRAM_PYTEST"
# What a worker of xdist sends to its controller, as a warning, when it has found a marker.
CALL_FOR_A_RESTART = "minvram: a test has a vram marker"
# Why a test cannot be measured if its marker came too late for a restart.
LATE_MARKER = "its vram marker was added after the tests were collected. Run pytest with --vram"
# The key of a function that starts pytest again. It is called once a run that found a marker has tidied up.
RESTART: pytest.StashKey[Callable[[], None]] = pytest.StashKey()


def has_options(options: Any) -> bool:
    """Whether the options ask for every test to be measured."""
    named = (options.vram_baseline, options.vram_tolerance)
    return bool(options.vram or options.vram_update or named != (None, None))


def is_off(options: Any) -> bool:
    """Whether this run must not measure, or runs no test."""
    names = ["vram_off", "help", "version", "markers", "collectonly", "cacheshow"]
    names += ["showfixtures", "show_fixtures_per_test", "setupplan", "setuponly"]
    return any(getattr(options, name, False) for name in names)
