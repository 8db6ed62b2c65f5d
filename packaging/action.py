"""The step of action.yml that turns its inputs into the arguments of `minvram check`, and runs that."""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from typing import NoReturn

QUOTED = re.compile(r"""\\.|'[^']*'|"(\\.|[^"\\])*\"""", re.DOTALL)


def given(name: str) -> str:
    return os.environ.pop(f"MINVRAM_ACTION_{name.upper()}", "").strip()


def refuse(name: str, cause: str) -> NoReturn:
    print(f"::error::minvram: the input `{name}` {cause}")
    sys.exit(2)


def words(name: str) -> list[str]:
    text = given(name).replace("\\\n", "")
    # With no shell, a second command would become arguments of the first, and go unmeasured.
    if name == "command" and re.search(r"[\n;&|<>]", QUOTED.sub("", text)):
        refuse(name, "must be one command on one line. For several, a pipe or a redirection, write sh -c '...'")
    try:
        return shlex.split(text)
    except ValueError as error:
        refuse(name, f"cannot be split into words: {error}")


def main() -> None:
    folder = tempfile.mkdtemp(prefix="minvram-results.", dir=os.environ["RUNNER_TEMP"])
    arguments = [given("binary"), "check", f"--out={folder}/results", f"--junit={folder}/junit.xml", *words("options")]
    arguments += [f"--{name}={value}" for name in ("budget", "baseline") if (value := given(name))]
    # With ./ in front, a file's name cannot pass for an option.
    scenarios = filter(None, map(str.strip, given("scenarios").splitlines()))
    arguments += [f"./{path}" if path.startswith("-") else path for path in scenarios]
    if command := words("command"):
        arguments += ["--", *command]
    with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
        print(f"results={folder}", file=outputs)
    os.execv(arguments[0], arguments)


if __name__ == "__main__":
    main()
