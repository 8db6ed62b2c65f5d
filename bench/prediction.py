#!/usr/bin/env python3
"""Search each PyTorch program on a real GPU, and see how many trials that takes and whether the prediction held.

Trials are counted and not timed, so all the searches run side by side. Exits 1 if the median of the
trials is over its target, or a search has no answer.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from programs import WORKLOADS, require_tools
from tables import Row, write_csv

MOST_TRIALS = 4
# The model of the allocator was checked against these while it was written.
KNOWN = ["mask_rcnn", "gpt2_generate", "resnet50", "growing_buffers", "late_library", "models_in_turn"]
# It was not changed for any of these.
UNSEEN = ["llama_generate", "experts_generate", "whisper_beams", "bert_lengths", "vit_graph", "two_streams"]


def find(minvram: str, name: str, out: Path, *options: str) -> Row:
    search = [minvram, "find", "--json", "--jobs=1", "--repeats=1", "--out", str(out), *options, "--"]
    command = [sys.executable, str(WORKLOADS / f"{name}.py")]
    done = subprocess.run(search + command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{name}: {done.stderr}", file=sys.stderr)
    summary: Row = json.loads(done.stdout)[0] if done.stdout else {}
    return summary


def row_of(name: str, summary: Row) -> Row:
    predicted = ["prediction", "predicted_mib", "predicted_windows"]
    measured = ["minimum_mib", "safe_mib", "windows", "peak_mib", "trials", "gpu_name", "driver_version"]
    return {"workload": name, "unseen": name in UNSEEN} | {column: summary.get(column) for column in predicted + measured}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"only these, of {', '.join(UNSEEN + KNOWN)}")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    parser.add_argument("--csv", type=Path, help="also write the table to this file")
    parser.add_argument("--no-replay", action="store_true", help="search with no prediction, to compare")
    parser.add_argument("--keep", type=Path, help="keep the results folders in this one")
    options = parser.parse_args()
    names = options.workloads or UNSEEN + KNOWN
    if unknown := set(names) - {*UNSEEN, *KNOWN}:
        parser.error(f"no workload {min(unknown)!r}: choose from {', '.join(UNSEEN + KNOWN)}")
    require_tools(parser, options.minvram, needs_nvcc=False)
    if options.csv and not os.access(options.csv.parent, os.W_OK):
        parser.error(f"cannot write to {options.csv.parent}")

    flags = ["--no-replay"] if options.no_replay else []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(names)) as pool:
        folder = options.keep or Path(scratch)
        rows = list(pool.map(lambda name: row_of(name, find(options.minvram, name, folder / name, *flags)), names))
    for row in rows:
        print("|", " | ".join("" if cell is None else str(cell) for cell in row.values()), "|")
    if options.csv:
        write_csv(options.csv, rows)
    if not all(row["minimum_mib"]  for row in rows):
        return 1
    trials = median(row["trials"] for row in rows)
    agreed = sum(row["prediction"] == "agreed" for row in rows)
    print(f"The trials agreed with {agreed} of {len(rows)} predictions. Median trials: {trials}.")
    return int(trials > MOST_TRIALS)


if __name__ == "__main__":
    sys.exit(main())
