"""Talks to the `minvram` process that measures this one. src/pytest/helper.rs is the other end."""

from __future__ import annotations

import json
import os
from importlib import metadata
from pathlib import Path
from typing import Any

LEDGER_VARIABLE = "MINVRAM_LEDGER"


class CannotMeasure(Exception):
    """Says why there is no figure, in words for the user."""


class Helper:
    """The two pipes to a helper. They are never closed: it must last as long as this process does."""

    def __init__(self, requests: int, replies: int) -> None:
        self.pipes = (requests, replies)
        self.unanswered = 0
        self.unread = b""

    @classmethod
    def start(cls) -> tuple[Helper, dict[str, Any]]:
        """Starts a helper. Also returns its first line, which has the environment to run under."""
        program = binary()
        (its_input, requests), (replies, its_output) = os.pipe(), os.pipe()
        environment = {name: value for name, value in os.environ.items() if name != LEDGER_VARIABLE}
        streams = [(os.POSIX_SPAWN_DUP2, its_input, 0), (os.POSIX_SPAWN_DUP2, its_output, 1)]
        try:
            os.posix_spawn(program, [program, "internal-pytest"], environment, file_actions=streams)
        except OSError as error:
            raise CannotMeasure(f"{program} did not start: {error.strerror}") from None
        finally:
            os.close(its_input)
            os.close(its_output)
        helper = cls(requests, replies)
        return helper, helper.read()

    def ask(self, request: str, **details: Any) -> dict[str, Any]:
        # A timeout or Ctrl-C may have cut an earlier request short.
        while self.unanswered:
            self.read()
        unsent = json.dumps({"do": request, **details}).encode() + b"\n"
        self.unanswered += 1
        try:
            while unsent:
                unsent = unsent[os.write(self.pipes[0], unsent) :]
        except OSError:
            raise CannotMeasure("its helper process has been stopped") from None
        reply = self.read()
        if "error" in reply:
            raise CannotMeasure(reply["error"])
        return reply

    def read(self) -> dict[str, Any]:
        while b"\n" not in self.unread:
            more = os.read(self.pipes[1], 1 << 16)
            if not more:
                raise CannotMeasure("its helper process has been stopped")
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        self.unanswered = max(self.unanswered - 1, 0)
        return dict(json.loads(line))


def binary() -> str:
    """The `minvram` that was installed with this plugin. One on PATH may be another version."""
    package = metadata.distribution("minvram")
    listed = [Path(str(file.locate())) for file in package.files or [] if file.parts[-2:] == ("bin", "minvram")]
    # `pip install --target` moves it after it has made that list.
    for path in [*listed, Path(str(package.locate_file("bin/minvram")))]:
        if path.is_file():
            return str(path)
    raise CannotMeasure("the minvram command is missing from its package: install that again")
