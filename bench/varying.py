#!/usr/bin/env python3
"""Search programs whose need varies on a real and idle GPU, and run each afresh under its cap to ask for.

Exits 1 if a search takes over 30 trials, if its cap fails in over 1 run of 100, or if that cap is over 1.35
times the worst need.
"""

import argparse
import json
import os
import random
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from programs import WORKLOADS, Program, require_tools
from tables import Row, write_csv

MOST_TRIALS = 30
FRESH_RUNS = 100
MOST_FAILURES = 1
MOST_RATIO = 1.35
AT_ONCE = 10

PROGRAMS = [
    Program("sampled_length", "sampled_length.py"),
    Program("shuffled_loader", "shuffled_loader.py"),
    Program("overlapping_threads", "overlapping_threads.py"),
    Program("malloc_async", "malloc_async.py", allocator="backend:cudaMallocAsync", needs_quiet_card=True),
]
# These take their worst case when they are given the word "worst". For the others, the highest need seen stands in.
HAVE_A_WORST_CASE = ["sampled_length", "overlapping_threads"]


def run_in_turn(source: str, runs: int) -> None:
    """Runs a program in a new process each time, with new seeds. Importing PyTorch only once saves most of the time."""
    torch = import_module("torch")
    for _ in range(runs):
        if os.fork() == 0:
            torch.seed()
            random.seed()
            sys.argv = [source]
            runpy.run_path(str(WORKLOADS / source), run_name="__main__")
            sys.stdout.flush()
            os._exit(0)
        os.wait()


def failures_under(minvram: str, program: Program, cap: int) -> int:
    copies = 1 if program.needs_quiet_card else AT_ONCE
    runs = FRESH_RUNS // copies
    command = [minvram, "run", f"--cap={cap}MiB", "--", sys.executable, __file__, "--in-turn", program.source, str(runs)]
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": program.allocator}

    def failures(_: int) -> int:
        done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
        failed = max(runs - done.stdout.count("WHOLE"), int(done.returncode != 0))
        if failed:
            print(f"{program.name}: {done.stderr[-1000:]}", file=sys.stderr)
        return failed

    with ThreadPoolExecutor(copies) as pool:
        return sum(pool.map(failures, range(copies)))


def find(minvram: str, command: list[str], out: Path, *options: str) -> Row:
    search = [minvram, "find", "--json", f"--out={out}", *options, "--", *command]
    done = subprocess.run(search, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    summary: Row = json.loads(done.stdout)[0]
    return summary


def measure(minvram: str, program: Program, folder: Path) -> Row:
    command = program.command(folder)
    found = find(minvram, command, folder / program.name)
    worst = found["minimum_mib"]
    if program.name in HAVE_A_WORST_CASE:
        worst = find(minvram, [*command, "worst"], folder / f"{program.name}-worst", "--repeats=1")["minimum_mib"]
    columns = ["trials", "needs_mib", "need_source", "need_median_mib", "minimum_mib", "recommended_mib"]
    row = {"workload": program.name} | {column: found[column] for column in columns}
    row |= {"worst_mib": worst, "fresh_runs": FRESH_RUNS}
    row["failures"] = failures_under(minvram, program, found["recommended_mib"])
    row |= {column: found[column] for column in ["gpu_name", "driver_version"]}
    print("|", " | ".join(str(cell or 0) for cell in row.values()), "|", flush=True)
    return row


def meets_the_targets(row: Row) -> bool:
    is_tight = row["recommended_mib"] <= MOST_RATIO * row["worst_mib"]
    return bool(row["trials"] <= MOST_TRIALS and row["failures"] <= MOST_FAILURES and is_tight)


def main() -> int:
    names = [program.name for program in PROGRAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    parser.add_argument("--keep", type=Path, help="keep the searches and varying.csv in this folder")
    parser.add_argument("--in-turn", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_turn:
        run_in_turn(options.in_turn[0], int(options.in_turn[1]))
        return 0
    require_tools(parser, options.minvram, needs_nvcc=False)

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for program in PROGRAMS:
            if program.name in options.only:
                rows.append(measure(options.minvram, program, folder))
                write_csv(folder / "varying.csv", rows)
    return int(not all(map(meets_the_targets, rows)))


if __name__ == "__main__":
    sys.exit(main())
