#!/usr/bin/env python3
"""Put minvram's answers for models beside those of `accelerate estimate-memory`. It needs no GPU."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tables import Row, read_csv, write_csv

ROOT = Path(__file__).resolve().parent.parent
# accelerate has no bfloat16, which is as large as float16.
DTYPES = {"f32": "float32", "f16": "float16", "bf16": "float16"}


def estimate_mib(model: str, dtype: str) -> int:
    """The "Total Size" that the command prints."""
    from accelerate.commands import (
        estimate,  # Only here, so that --help needs no packages.
    )

    arguments = estimate.estimate_command_parser().parse_args([model, "--library_name=transformers", "--dtypes", dtype])
    # The command takes only names on Hugging Face, so for a folder its look-up there is skipped.
    skip = mock.patch.object(estimate, "verify_on_hub", return_value=SimpleNamespace(config={}))
    with skip if Path(model).is_dir() else nullcontext():
        ((_, _, total, _),) = estimate.gather_data(arguments)
    return round(float(total) / 2**20)


def compare(summary: Row) -> Row:
    folder = ROOT / Path(summary["scenario"]).parent / summary["model"]
    settings = dict(pair.split("=") for pair in summary["settings"].split(";"))
    estimate = estimate_mib(str(folder) if folder.is_dir() else summary["model"], DTYPES[settings["dtype"]])
    return {"case": summary["case"], "minimum_mib": summary["minimum_mib"], "accelerate_mib": estimate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a results folder of a scenario of models")
    parser.add_argument("--csv", type=Path, required=True, help="the file to write")
    options = parser.parse_args()
    rows = [row for row in read_csv(options.results / "summary.csv") if row["status"] == "ok" and row["model"]]
    if not rows:
        parser.error(f"{options.results} has no answer for a model")
    write_csv(options.csv, [compare(row) for row in rows])


if __name__ == "__main__":
    main()
