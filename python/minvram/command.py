"""Runs the `minvram` command for the Python API, and reads its JSON."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Union

Command = Union[str, Sequence[Union[str, os.PathLike[str]]]]
Params = Mapping[str, Union[str, int, float, range]]

BAD_INPUT = 2
NOT_MEASURED = 125
SHELL_SIGNS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
# The starts of the last message of the binary: its own, and that of its parser of arguments.
ERROR_STARTS = ("minvram: ", "error: ")


class MinvramError(Exception):
    """There is no answer. The message says why, and `exit_code` is that of the `minvram` command."""

    def __init__(self, message: str, exit_code: int = NOT_MEASURED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(frozen=True)
class Finished:
    """The rows that a command printed, and its error if it did not exit 0."""

    rows: list[dict[str, Any]]
    error: MinvramError | None


def binary() -> str:
    """The `minvram` that was installed with this package. One on PATH may be another version."""
    package = metadata.distribution("minvram")
    listed = [Path(str(file.locate())) for file in package.files or [] if file.parts[-2:] == ("bin", "minvram")]
    # `pip install --target` moves it after it has made that list.
    for path in [*listed, Path(str(package.locate_file("bin/minvram")))]:
        if path.is_file():
            return str(path)
    raise MinvramError("the minvram command is missing from its package: install that again")


def words_for(command: Command | None, model: str | None, params: Params | None, options: Mapping[str, object]) -> list[str]:
    """The arguments for one case."""
    if (command is None) == (model is None):
        raise MinvramError("give either a command or model=NAME", BAD_INPUT)
    if "param" in options:
        raise MinvramError('give parameters as params={"NAME": VALUE}', BAD_INPUT)
    options = {**options, "model": model, "param": [parameter(name, value) for name, value in (params or {}).items()]}
    words = [word for name, value in options.items() for word in flags(name, value)]
    return words if command is None else [*words, "--", *program(command)]


def program(command: object) -> list[str]:
    """A command's words. No shell runs them."""
    if isinstance(command, (list, tuple)):
        return [str(word) for word in command]
    if not isinstance(command, str):
        raise MinvramError('a command is a string or a list of words, such as "python3 infer.py"', BAD_INPUT)
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise MinvramError(f"the command cannot be split into words: {error}", BAD_INPUT) from None
    if SHELL_SIGNS.intersection(words):
        raise MinvramError('no shell runs the command. For a pipe or a redirection, give ["sh", "-c", SCRIPT]', BAD_INPUT)
    return words


def parameter(name: str, value: object) -> str:
    if isinstance(value, range):
        if not value:
            raise MinvramError(f"the range of {name} is empty", BAD_INPUT)
        return f"{name}={value[0]}..{value[-1]}" + (f":{value.step}" if value.step != 1 else "")
    if isinstance(value, (list, tuple, set)) or "," in str(value):
        raise MinvramError(f"a call measures one case, so give {name} one value with no comma, or to fit a range()", BAD_INPUT)
    return f"{name}={value}"


def flags(name: str, value: object) -> list[str]:
    """A keyword as flags. `for_` stands for `--for`, True for a flag alone, and a list for a repeated one."""
    flag = "--" + name.rstrip("_").replace("_", "-")
    if value is None or value is False:
        return []
    if value is True:
        return [flag]
    return [f"{flag}={each}" for each in (value if isinstance(value, (list, tuple)) else [value])]


def run(subcommand: str, command: Command | None, model: str | None, params: Params | None, options: Mapping[str, Any]) -> Finished:
    """Runs minvram to its end. With the option `progress`, its messages go to `sys.stderr`, which a notebook shows."""
    if subcommand != "fit" and any(isinstance(value, range) for value in (params or {}).values()):
        raise MinvramError("only fit searches a range", BAD_INPUT)
    options = dict(options)
    progress, env = options.pop("progress", False), {**os.environ, **options.pop("env", {})}
    line = [binary(), subcommand, "--json", *words_for(command, model, params, options)]
    messages = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            line, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, errors="replace"
        ) as process:
            try:
                for message in process.stderr or []:
                    messages.append(message)
                    if progress:
                        print(message, end="", file=sys.stderr, flush=True)
            except BaseException:
                # As after Ctrl-C in a terminal, it stops its trials and keeps what has finished.
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        output.seek(0)
        printed = output.read()
    rows = json.loads(printed) if printed.startswith(b"[\n") else []
    code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Finished(rows, MinvramError(cause(messages, code), code) if code else None)


def cause(messages: list[str], code: int) -> str:
    """The last error in `messages`, with the output that it quotes and without any note on usage."""
    starts = [at for at, message in enumerate(messages) if message.startswith(ERROR_STARTS)]
    if not starts:
        return f"minvram ended with exit code {code}"
    error = "".join(messages[starts[-1] :]).split(": ", 1)[1]
    return error.split("\nUsage: ")[0].split("\nFor more information")[0].strip()
