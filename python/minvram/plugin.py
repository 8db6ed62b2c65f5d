"""The hooks that pytest always loads. The modules that measure are imported only once something asks for them."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from .common import (
    CALL_FOR_A_RESTART,
    LATE_MARKER,
    RESTART,
    VARIABLE,
    has_options,
    is_off,
)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("minvram", "GPU memory (minvram)").addoption
    add("--vram", action="store_true", help="Measure the GPU memory that each test adds.")
    add("--vram-baseline", metavar="FILE", help="Fail each test that adds more than it does in FILE.")
    add("--vram-update", action="store_true", help="Write the figures to the file of --vram-baseline.")
    add("--vram-tolerance", metavar="SIZE", help="The growth that passes, such as 2%% or 64MiB (default: 16MiB).")
    add("--vram-off", action="store_true", help="Measure nothing, whatever options and markers there are.")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Starts measuring before any conftest.py is loaded, since one may start CUDA."""
    options = early_config.known_args_namespace
    if (has_options(options) or VARIABLE in os.environ) and not is_off(options):
        from . import start

        start.before_conftests(early_config)
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, None, None]:
    yield
    if RESTART in config.stash:
        config.stash[RESTART]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", 'vram(size): the most GPU memory that this test may add, such as "2GiB"')
    if is_off(config.option) or config.pluginmanager.has_plugin("minvram-measuring"):
        return
    if has_options(config.option):
        raise pytest.UsageError("minvram: its plugin was loaded too late for its options. Load it with -p minvram")
    config.pluginmanager.register(MarkerWatch(config))


class MarkerWatch:
    """Waits for a test with a marker, in a run that is not measured."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.has_found_one = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.has_found_one = any(item.get_closest_marker("vram") for item in session.items)
        if self.has_found_one:
            from . import start

            start.for_markers(self.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: Any) -> None:
        if str(warning_message.message) == CALL_FOR_A_RESTART and self.config.pluginmanager.has_plugin("dsession"):
            from . import start

            start.for_markers(self.config)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if item.get_closest_marker("vram") and not self.has_found_one:
            pytest.fail(f"minvram could not measure this test: {LATE_MARKER}", pytrace=False)
