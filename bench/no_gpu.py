#!/usr/bin/env python3
"""Hold `minvram estimate` against the minimums that real GPUs gave, and beside two calculators. It needs no GPU.

The programs need torchvision, transformers, peft, Lightning, timm, sentence-transformers and diffusers. The models
need accelerate and vramcalc.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from programs import WORKLOADS
from tables import Row, read_csv, write_csv

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "results/estimate-truths.csv"
MODELS = ROOT / "results/transformers-h200/summary.csv"
# accelerate has no bfloat16, which is as large as float16.
ACCELERATE_TYPES = {"f32": "float32", "f16": "float16", "bf16": "float16"}
VRAMCALC_TYPES = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}


def estimated(minvram: str, group: str, case: str, truth: str, words: list[str]) -> Row:
    """The row of one case, whose workload `words` name."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run([minvram, "estimate", "--json", f"--out={folder}", *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{case}: {done.stderr}")
    (row,) = json.loads(done.stdout)
    print(f"{case}: {row['minimum_mib']} for {truth}", file=sys.stderr)
    figures = {"minimum_mib": truth, "estimate_mib": row["minimum_mib"], "recommended_mib": row["recommended_mib"]}
    return {"group": group, "case": case, **figures, "warnings": row["warnings"], "accelerate_mib": None, "vramcalc_mib": None}


def of_program(minvram: str, truth: Row) -> Row:
    group = "held out" if truth["is_held_out"] == "true" else "tuned on"
    command = ["--", sys.executable, str(WORKLOADS / f"{truth['program']}.py")]
    return estimated(minvram, group, truth["program"], truth["minimum_mib"], command)


def of_model(minvram: str, truth: Row) -> Row:
    folder = ROOT / Path(truth["scenario"]).parent / truth["model"]
    model, pairs = str(folder) if folder.is_dir() else truth["model"], truth["settings"].split(";")
    words = [f"--python={sys.executable}", f"--model={model}", *(f"--param={pair}" for pair in pairs)]
    settings = dict(pair.split("=") for pair in pairs)
    others = {"accelerate_mib": by_accelerate(model, settings), "vramcalc_mib": by_vramcalc(model, settings)}
    return estimated(minvram, "models", truth["case"], truth["minimum_mib"], words) | others


def by_accelerate(model: str, settings: dict[str, str]) -> int:
    """The "Total Size" that `accelerate estimate-memory` prints."""
    from accelerate.commands import (
        estimate,  # Only here, so that --help needs no packages.
    )

    words = [model, "--library_name=transformers", "--dtypes", ACCELERATE_TYPES[settings["dtype"]]]
    # The command takes only names on Hugging Face, so for a folder its look-up there is skipped.
    skip = mock.patch.object(estimate, "verify_on_hub", return_value=SimpleNamespace(config={}))
    with skip if Path(model).is_dir() else nullcontext():
        ((_, _, total, _),) = estimate.gather_data(estimate.estimate_command_parser().parse_args(words))
    return round(float(total) / 2**20)


def by_vramcalc(model: str, settings: dict[str, str]) -> int | None:
    """Its total for inference. `None` if it cannot read the config."""
    import vramcalc

    sizes = {"batch": int(settings["batch"]), "seq_len": int(settings.get("sequence_length", 1))}
    try:
        return round(float(vramcalc.estimate(model, dtype=VRAMCALC_TYPES[settings["dtype"]], **sizes).total) / 2**20)
    except vramcalc.UnsupportedModelError:
        return None


def report(rows: list[Row]) -> str:
    """A line for each group. A lower bound has no cap to ask for, and is left out of the errors."""
    lines = ["| group | cases | median error | worst | cap to ask for was enough |", "| --- | ---: | ---: | ---: | ---: |"]
    for group in dict.fromkeys(row["group"] for row in rows):
        whole = [row for row in rows if row["group"] == group and row["recommended_mib"]]
        errors = [100 * abs(int(row["estimate_mib"]) / int(row["minimum_mib"]) - 1) for row in whole]
        enough = sum(int(row["recommended_mib"]) >= int(row["minimum_mib"]) for row in whole)
        lines.append(f"| {group} | {len(whole)} | {statistics.median(errors):.2f}% | {max(errors):.1f}% | {enough} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="the file to write. Given the same one again, it goes on where it stopped")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    options = parser.parse_args()
    rows = read_csv(options.csv)
    due = [(of_model, truth, truth["case"]) for truth in read_csv(MODELS)]
    due += [(of_program, truth, truth["program"]) for truth in read_csv(PROGRAMS)]
    for estimate, truth, case in due:
        if all(row["case"] != case for row in rows):
            rows.append(estimate(options.minvram, truth))
            write_csv(options.csv, rows)
    print(report(rows))


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
