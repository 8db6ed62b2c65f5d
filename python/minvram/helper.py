"""Talks to the `minvram` process that measures this one. src/commands/pytest/helper.rs is the other end."""

from __future__ import annotations

import io
import json
import os
import subprocess
from typing import Any

from .command import MinvramError, binary

LEDGER_VARIABLE = "MINVRAM_LEDGER"


class CannotMeasure(Exception):
    """Says why there is no figure, in words for the user."""


class Helper:
    """The two pipes to a helper. They are never closed: it must last as long as this process does."""

    def __init__(self, requests: int, replies: int) -> None:
        self.pipes = (requests, replies)
        # These are looked up now, since a test may put mocks in the place of what `os` and `json` have, as pyfakefs does.
        self.send, self.receive = io.FileIO(requests, "w", closefd=False).write, io.FileIO(replies, closefd=False).read
        self.encode, self.decode = json.JSONEncoder().encode, json.JSONDecoder().decode
        self.unanswered = 0
        self.unread = b""

    @classmethod
    def start(cls) -> tuple[Helper, dict[str, Any]]:
        """Starts a helper. Also returns its first line, which has the environment to run under."""
        try:
            program = binary()
        except MinvramError as error:
            raise CannotMeasure(str(error)) from None
        (its_input, requests), (replies, its_output) = os.pipe(), os.pipe()
        environment = {name: value for name, value in os.environ.items() if name != LEDGER_VARIABLE}
        try:
            # It returns at once, and goes on in the background.
            subprocess.run([program, "internal-pytest"], env=environment, stdin=its_input, stdout=its_output, check=False)
        except OSError as error:
            raise CannotMeasure(f"{program} did not start: {error.strerror}") from None
        finally:
            os.close(its_input)
            os.close(its_output)
        helper = cls(requests, replies)
        return helper, helper.read()

    def ask(self, request: str, **details: Any) -> dict[str, Any]:
        """Sends one request, and waits for its reply. An error in the reply is raised."""
        # A timeout or Ctrl-C may have cut an earlier request short.
        while self.unanswered:
            self.read()
        unsent = self.encode({"do": request, **details}).encode() + b"\n"
        try:
            while unsent:
                unsent = unsent[self.send(unsent) :]
        except OSError:
            raise CannotMeasure("its helper process has been stopped") from None
        self.unanswered += 1
        reply = self.read()
        if "error" in reply:
            raise CannotMeasure(reply["error"])
        return reply

    def read(self) -> dict[str, Any]:
        """Waits for the helper's next line of JSON."""
        while b"\n" not in self.unread:
            more = self.receive(1 << 16)
            if not more:
                raise CannotMeasure("its helper process has been stopped")
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        self.unanswered = max(self.unanswered - 1, 0)
        return dict(self.decode(line.decode()))
