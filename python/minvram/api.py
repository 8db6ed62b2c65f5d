"""`find`, `fit`, `explain` and `estimate`, as thin calls of the `minvram` command.

Each takes a command or `model=`, and one value for each of `params`. Any other keyword is the command's option of that
name: `like="l4"`, `repeats=1`, `allow_partial=True`, `for_="30s"`. Besides those, `env` adds variables, and
`progress=True` prints each trial. Each raises `MinvramError` if there is no answer.
"""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from .answers import Built, Explanation, Holder, Largest, MeasuredNeed, Need, from_row
from .command import NOT_MEASURED, Command, Finished, MinvramError, Params, run

DOES_NOT_FIT = 1


def find(command: Command | None = None, *, model: str | None = None, params: Params | None = None, **options: object) -> MeasuredNeed:
    """Measures the least GPU memory in which a command or a model does its whole job. It runs that many times."""
    return need(MeasuredNeed, run("find", command, model, params, options))


def estimate(command: Command | None = None, *, model: str | None = None, params: Params | None = None, **options: object) -> Need:
    """Estimates that with no GPU, for a PyTorch program or a model. The program really runs, with zeros for results."""
    return need(Need, run("estimate", command, model, params, options))


def fit(command: Command | None = None, *, params: Params, model: str | None = None, **options: object) -> Largest:
    """Finds the largest value that fits `like=` or `cap=`. One of `params` is the `range` to search."""
    rows = answered(run("fit", command, model, params, options), despite=DOES_NOT_FIT)
    return from_row(Largest, rows[0], is_estimate=rows[0]["method"] == "estimate", **shared(rows))


def explain(command: Command | None = None, *, model: str | None = None, params: Params | None = None, **options: object) -> Explanation:
    """Says which lines hold the memory. A run that ran out of memory is explained too, and its `notes` say so."""
    rows = answered(run("explain", command, model, params, options), despite=NOT_MEASURED)
    fullest = max(rows, key=lambda row: row["level_mib"])
    holders = [from_row(Holder, row) for row in rows if row["gpu_index"] == fullest["gpu_index"]]
    roles: Counter[str] = Counter()
    for holder in holders:
        roles[holder.role] += holder.mib
    holders.sort(key=lambda holder: -holder.mib)
    return from_row(Explanation, fullest, roles=dict(roles.most_common()), holders=holders, **shared(rows))


def need(kind: type[Built], finished: Finished) -> Built:
    rows = answered(finished)
    fullest = max(rows, key=lambda row: row["recommended_mib"] or 0)
    return from_row(kind, fullest, is_estimate=fullest["method"] == "estimate", **shared(rows))


def answered(finished: Finished, despite: int | None = None) -> list[dict[str, Any]]:
    """The rows. Raises the command's error, unless its exit code is `despite`, which can come with an answer."""
    rows, error = finished.rows, finished.error
    if not rows or not rows[0]["folder"] or (error and error.exit_code != despite):
        raise error or MinvramError("minvram gave no answer with these options")
    return rows


def shared(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields of every answer."""
    codes = dict.fromkeys(code for row in rows for code in row["warnings"].split(";") if code)
    notes = dict.fromkeys(note for row in rows for note in row["notes"])
    return {"warnings": list(codes), "notes": list(notes), "folder": Path(rows[0]["folder"]).absolute(), "rows": rows}
