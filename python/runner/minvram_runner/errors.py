"""The reasons for which a model is not run, each in one line."""

import re


class Refusal(Exception):
    """A reason for which the model is not run. `kind` is the key under which minvram gets the message."""

    kind: str


class Mistake(Refusal):
    """The name or the files are wrong, or the model cannot be measured in this way."""

    kind = "mistake"


class Unavailable(Refusal):
    """This machine lacks something, such as a package, a token or the network."""

    kind = "unavailable"


def one_line(error: BaseException) -> str:
    """The start of a library's error, whose text can run to many lines."""
    text = " ".join(str(error).split())
    # A shell would take the > in `pip install name>=1.0` for a redirection.
    text = re.sub(r"(pip install (?:-\S+ )*)([\w.\[\]-]+[<>][\w.,<>=]*\w)", r'\1"\2"', text)
    return f"{type(error).__name__}: {text[:300]}{'...' if len(text) > 300 else ''}"
