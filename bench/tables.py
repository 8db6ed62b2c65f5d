"""The benchmarks' CSV files."""

import csv
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def read_csv(path: Path) -> list[Row]:
    """No rows, if there is no such file."""
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
