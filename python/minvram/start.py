"""Gets minvram's library into the processes that run tests.

A library can only be preloaded as a process starts, so pytest starts again in its own place, with the
same arguments. The workers of xdist inherit the library, and each gets a helper of its own.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import pytest

from .common import CALL_FOR_A_RESTART, RESTART, VARIABLE, has_options
from .helper import LEDGER_VARIABLE, CannotMeasure, Helper
from .measuring import Measuring

ALREADY_MEASURED = "this pytest runs under another minvram, and one program cannot be measured twice"


def before_conftests(config: pytest.Config) -> None:
    """Starts measuring in a process that has the library. Starts again if options ask for it."""
    options = config.known_args_namespace
    try:
        if options.vram_baseline is None and (options.vram_update or options.vram_tolerance is not None):
            raise CannotMeasure("--vram-update and --vram-tolerance need a file, as in --vram-baseline vram.toml")
        helper = own_helper()
        if helper is not None:
            config.pluginmanager.register(Measuring(config, helper), "minvram-measuring")
        elif has_options(options):
            restart(config, *new_helper(config))
    except CannotMeasure as cause:
        raise pytest.UsageError(f"minvram: {cause}") from None


def for_markers(config: pytest.Config) -> None:
    """Starts pytest again, now that a marker has been found. Where that is not possible, marked tests fail."""
    if LEDGER_VARIABLE in os.environ:
        warn(config, f"minvram: vram markers are not checked, since {ALREADY_MEASURED}")
        return
    try:
        if hasattr(config, "workerinput"):
            warn(config, CALL_FOR_A_RESTART)
            raise CannotMeasure("pytest could not start again under minvram. Run it from the command line, with --vram")
        helper, greeting = new_helper(config)
        # With no GPU, starting again is no use. Under xdist it is done anyway, so that the workers learn the cause.
        if not config.pluginmanager.has_plugin("dsession"):
            helper.ask("start_driver")
        config.stash[RESTART] = lambda: restart(config, helper, greeting)
        config.option.no_summary = True
        pytest.exit("minvram starts pytest again, to measure the tests that have a vram marker. --vram spares you that")
    except CannotMeasure as cause:
        if not config.pluginmanager.has_plugin("minvram-measuring"):
            config.pluginmanager.register(Measuring(config, cause), "minvram-measuring")


def warn(config: pytest.Config, text: str) -> None:
    """Issues a warning that no filter hides, and that xdist passes on to its controller."""
    message = warnings.WarningMessage(UserWarning(text), UserWarning, __file__, 0)
    details = {"warning_message": message, "when": "collect", "nodeid": "", "location": None}
    config.hook.pytest_warning_recorded.call_historic(kwargs=details)


def own_helper() -> Helper | CannotMeasure | None:
    """The helper of this process, if it has been started again or is a worker of one that has.

    A worker's error is returned, since xdist would answer an exception with one new worker after another.
    """
    owner, *pipes = os.environ.get(VARIABLE, "none").split()
    if owner == str(os.getpid()) and pipes:
        # A test may call pytest.main(), which must not take the pipes too.
        os.environ[VARIABLE] = owner
        for pipe in pipes:
            os.set_inheritable(int(pipe), False)
        return Helper(*map(int, pipes))
    if owner != str(os.getppid()) or "PYTEST_XDIST_WORKER" not in os.environ:
        return None
    helper, greeting = Helper.start()
    if greeting["has_begun"]:
        return CannotMeasure("CUDA was already started in a worker of xdist, by a plugin or a sitecustomize.py")
    os.environ.update(greeting["ledger"], **{VARIABLE: "worker"})
    # The helper says so later if the library is missing.
    with suppress(AttributeError):
        ctypes.CDLL(None).minvram_attach()
    return helper


def new_helper(config: pytest.Config) -> tuple[Helper, dict[str, Any]]:
    """Starts a helper, if this process is one that can start again."""
    if LEDGER_VARIABLE in os.environ:
        raise CannotMeasure(f"{ALREADY_MEASURED}. Add --vram-off")
    program = Path(sys.argv[0])
    is_pytest = program.name in ("pytest", "py.test") or program.parts[-2:] == ("pytest", "__main__.py")
    if not is_pytest or list(config.invocation_params.args) != sys.argv[1:]:
        raise CannotMeasure(
            "pytest was called from another program, where CUDA may be started already. "
            "Run it as a command (pytest, or python -m pytest), or add --vram-off"
        )
    return Helper.start()


def restart(config: pytest.Config, helper: Helper, greeting: dict[str, Any]) -> NoReturn:
    """Replaces this process with one that runs the same command, and has the library."""
    if config.pluginmanager.has_plugin("capturemanager"):
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()

    # The folder, the arguments and the variables are those of the start, since collecting the tests may change them.
    os.chdir(config.invocation_params.dir)
    command, variables = (Path("/proc/self", name).read_bytes() for name in ("cmdline", "environ"))
    # Given as a word of its own, the baseline would be taken for a test's path as pytest chooses its root folder. That
    # would change each test's id.
    arguments = command.replace(b"\0--vram-baseline\0", b"\0--vram-baseline=").split(b"\0")[:-1]
    environment = {}
    for entry in variables.split(b"\0"):
        name, _, value = os.fsdecode(entry).partition("=")
        if name:
            environment[name] = value
    environment.update(greeting["ledger"], LD_PRELOAD=greeting["preload"])
    environment[VARIABLE] = " ".join(map(str, [os.getpid(), *helper.pipes]))
    # JAX would otherwise take most of the card for whichever test comes first.
    environment.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "platform")
    for pipe in helper.pipes:
        os.set_inheritable(pipe, True)
    os.execve(sys.executable, [sys.executable, *map(os.fsdecode, arguments[1:])], environment)
