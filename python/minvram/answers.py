"""What the Python API returns. Sizes are in MiB, and a figure has the name of its column in the results."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

Built = TypeVar("Built")

# How many of an explanation's holders a notebook shows.
MOST_HOLDERS = 15


def from_row(kind: type[Built], row: dict[str, Any], **given: object) -> Built:
    """Makes the dataclass `kind` from what is `given`, and from the row's columns for its other fields."""
    names = [each.name for each in fields(kind) if each.name not in given]  # type: ignore[arg-type]
    return kind(**{name: row[name] for name in names}, **given)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """An HTML table of the `rows` that lack no value."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{html.escape(str(it))}</{tag}>' for it in cells) + "</tr>"

    return "<table>" + line("th", header) + "".join(line("td", row) for row in rows if None not in row) + "</table>"


@dataclass(frozen=True)
class Answer:
    """What every answer has."""

    case: str
    warnings: list[str]
    """The warnings' codes, such as "unsteady"."""
    notes: list[str] = field(repr=False)
    """The warnings and any advice, in words."""
    folder: Path
    """The results folder, for `minvram plan` and `minvram report`."""
    rows: list[dict[str, Any]] = field(repr=False)
    """All that `--json` printed."""

    def _page(self, *tables: str) -> str:
        paragraphs = [*self.notes, f"Results: {self.folder}"]
        # Jupyter would typeset what lies between two dollar signs.
        text = "".join(tables) + "".join(f'<p style="white-space: pre-wrap">{html.escape(it)}</p>' for it in paragraphs)
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>'


@dataclass(frozen=True)
class Need(Answer):
    """What a workload needs, as `estimate` gives it. With several GPUs, it is that of the fullest."""

    recommended_mib: int | None
    """What to ask for. None for an estimate that is only a lower bound."""
    minimum_mib: int
    peak_mib: int | None
    gpu_name: str | None
    fits: bool | None
    """Whether it fits the card of `like=`. None with no card, or if that is too close to call."""
    is_estimate: bool
    serve_line: str
    """For a model on vLLM, the line that serves it."""

    def _repr_html_(self) -> str:
        basis = "estimated" if self.is_estimate else "measured"
        rows = [("Ask for", self.recommended_mib), ("Minimum", self.minimum_mib), ("Peak", self.peak_mib)]
        place = f"{'for' if self.is_estimate else 'on'} {self.gpu_name}" if self.gpu_name else "in host memory"
        return self._page(table([self.case, f"MiB, {basis} {place}"], rows), serving(self.serve_line))


@dataclass(frozen=True)
class MeasuredNeed(Need):
    """The answer of `find`, which always has these."""

    recommended_mib: int
    peak_mib: int


@dataclass(frozen=True)
class Largest(Answer):
    """The answer of `fit`."""

    parameter: str
    largest: int | None
    """None if even the lowest value does not fit."""
    next: int | None
    """The lowest value above that which does not fit. None if the whole range fits."""
    limited_by: str | None
    cap_mib: int
    peak_mib: int | None
    is_estimate: bool
    serve_line: str

    def _repr_html_(self) -> str:
        rows = [
            (f"Largest {self.parameter}", "none fits" if self.largest is None else self.largest),
            ("Does not fit", self.next),
            ("Peak MiB", self.peak_mib),
            ("Within MiB", self.cap_mib),
        ]
        return self._page(table([self.case, "estimated" if self.is_estimate else "measured"], rows), serving(self.serve_line))


@dataclass(frozen=True)
class Holder:
    """One part of the memory, and the code that asked for it."""

    mib: int
    role: str
    kind: str
    file: str
    line: int | None
    function: str
    library: str
    via: str

    @property
    def place(self) -> str:
        """Such as "train.py:14 in step"."""
        if self.file:
            return f"{self.file}:{self.line} in {self.function}"
        return " in ".join(filter(None, [self.function, self.library])) or self.kind


@dataclass(frozen=True)
class Explanation(Answer):
    """The answer of `explain`. With several GPUs, it is that of the fullest."""

    level_mib: int
    """The total at the moment that is explained."""
    basis: str
    """Which moment that is: "predicted_minimum", "estimated_minimum", "peak" or "refusal"."""
    fits: bool | None
    roles: dict[str, int]
    """The MiB of each role, the largest first."""
    holders: list[Holder] = field(repr=False)
    """The parts, the largest first."""

    def _repr_html_(self) -> str:
        title = f"{self.case}: {self.level_mib} MiB at the {self.basis.replace('_', ' ')}"
        holders = [(it.mib, it.role, it.place, it.via) for it in self.holders[:MOST_HOLDERS]]
        if rest := self.holders[MOST_HOLDERS:]:
            holders.append((sum(it.mib for it in rest), "", f"{len(rest)} smaller parts", ""))
        return self._page(table([title, "MiB"], self.roles.items()), table(["MiB", "Role", "Held by", "Via"], holders))


def serving(line: str) -> str:
    return f"<pre>{html.escape(line)}</pre>" if line else ""
