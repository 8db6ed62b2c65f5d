"""The names under which tests and shared fixtures stand in a baseline. They are the same on every machine."""

from __future__ import annotations

import inspect
import re
import zlib
from pathlib import Path
from typing import Any

import pytest


def name_of(item: pytest.Item) -> str:
    """The test's id, without the group that an older xdist adds."""
    start, has_a_group, _ = item.nodeid.rpartition(f"::{item.name}@")
    return as_text(f"{start}::{item.name}" if has_a_group else item.nodeid)


def name_of_fixture(fixturedef: Any, request: Any, test: Any) -> str:
    """Names a fixture by its file, its name, its parameter and who shares it: "conftest.py::model[large] in test_a.py"."""
    function = inspect.unwrap(fixturedef.func)
    home = home_of(function, request.config.rootpath)
    outer = getattr(function, "__qualname__", "").split(".")[:-1]
    name = "::".join([home, *([] if "<locals>" in outer else outer), fixturedef.argname])
    if hasattr(request, "param"):
        name += f"[{label_of_parameter(fixturedef, request, test)}]"
    if fixturedef.scope != "session" and request.node.nodeid not in ("", home):
        name += f" in {request.node.nodeid}"
    return as_text(name)


def label_of_parameter(fixturedef: Any, request: Any, test: Any) -> str:
    """The parameter as the id of `test` has it. A value that the id does not show may be a secret, and gets a digest."""
    value, index = request.param, request.param_index
    if given := declared_id(fixturedef, value, index):
        return str(given)
    # pytest itself only numbers other values, and starts again for each test.
    is_numbered = test.callspec.id == f"{fixturedef.argname}{index}"
    if fixturedef.params is None and len(test.callspec.params) == 1 and not is_numbered:
        return str(test.callspec.id)
    if isinstance(value, (str, int, float)) and str(value) in test.callspec.id:
        return str(value)
    without_addresses = re.sub(r" at 0x\w+", f" {index}", repr(value))
    return f"{zlib.crc32(as_text(without_addresses).encode()) & 0xFFFF:04x}"


def declared_id(fixturedef: Any, value: Any, index: int) -> Any:
    """The id that the fixture's own `params` and `ids` give to `value`, if they have it."""
    for declared in (fixturedef.params or [])[index : index + 1]:
        entry = declared if isinstance(declared, type(pytest.param())) else pytest.param(declared)
        if entry.values[0] is value:
            ids = fixturedef.ids
            return entry.id or (ids(value) if callable(ids) else ids and ids[index])
    return None


def home_of(function: Any, root: Path) -> str:
    """The file of `function` within the root folder, or else its module."""
    file = Path(function.__code__.co_filename if hasattr(function, "__code__") else "")
    is_the_projects = file.is_relative_to(root) and not {"site-packages", "dist-packages"} & set(file.parts)
    return str(file.relative_to(root) if is_the_projects else function.__module__)


def as_text(name: str) -> str:
    """Spells out the bytes of a file name that is not UTF-8."""
    return name.encode(errors="backslashreplace").decode()
