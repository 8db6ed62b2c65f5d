#!/usr/bin/env python3
"""Hold `minvram explain` against PyTorch's own memory snapshot of the same run, line by line, on a real GPU.

The snapshot does not know which moment was explained, so the nearest one in its trace is taken.
Exits 1 if some line differs there by more than rounding: 1 MiB for each of its rows.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import WORKLOADS, require_tools
from tables import Row, write_csv

PROGRAMS = ["mask_rcnn", "bert_lengths", "gpt2_generate"]


def place(frames: list[Row], program: str) -> str:
    """The innermost line of `program`, and under it the innermost of a package, other than PyTorch if there is one."""
    own = next((at for at, frame in enumerate(frames) if frame["filename"] == program), None)
    if own is None:
        return ""
    packages = [frame for frame in frames[:own] if "-packages/torch/" not in frame["filename"]] or frames[:own]
    via = [f"{Path(it['filename']).name}:{it['line']} in {it['name']}" for it in packages[:1]]
    return " via ".join([f"line {frames[own]['line']}", *via])


def run_with_history(program: str, trace: Path) -> None:
    """Runs `program`, and saves each change as its place and its MiB."""
    import torch

    torch.cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=10**7)
    sys.argv = [program]
    runpy.run_path(program, run_name="__main__")
    changes, lines = [], {}
    for event in torch.cuda.memory._snapshot()["device_traces"][0]:
        if event["action"] == "alloc":
            lines[event["addr"]] = place(event["frames"], program)
            changes.append((lines[event["addr"]], event["size"] / 2**20))
        elif event["action"] == "free_requested":
            changes.append((lines.pop(event["addr"]), -event["size"] / 2**20))
    trace.write_text(json.dumps(changes))


def compare(minvram: str, name: str, folder: Path) -> list[Row]:
    trace = folder / f"{name}.json"
    command = [sys.executable, __file__, "--trace", str(trace), name]
    rows = json.loads(subprocess.check_output([minvram, "explain", "--json", "--out", str(folder / name), "--", *command]))
    own = [row for row in rows if row["kind"] in ("throughout", "temporary")]
    explained: Counter[str] = Counter()
    rounding: Counter[str] = Counter()
    for row in own:
        via = row["via"].removesuffix("(cuBLAS's workspace)").strip()
        line = " via ".join(filter(None, [f"line {row['line']}", via])) if row["file"].endswith(f"{name}.py") else ""
        explained[line] += row["mib"]
        rounding[line] += 1

    held: dict[str, float] = dict.fromkeys(explained, 0)
    nearest, least_error = held.copy(), float("inf")
    for line, mib in json.loads(trace.read_text()):
        held[line] = held.get(line, 0) + mib
        if (error := sum(abs(held[each] - explained[each]) for each in held)) < least_error:
            nearest, least_error = held.copy(), error
    return [
        {"workload": name, "place": line, "explain_mib": explained[line], "snapshot_mib": round(mib, 1)}
        | {"verdict": "ok" if abs(mib - explained[line]) <= max(1, rounding[line]) else "FAILED"}
        for line, mib in sorted(nearest.items())
        if explained[line] or mib >= 0.5
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=PROGRAMS, help="PyTorch programs in scenarios/workloads")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    parser.add_argument("--csv", type=Path, help="also write the table to this file")
    parser.add_argument("--trace", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if missing := [name for name in options.workloads if not (WORKLOADS / f"{name}.py").is_file()]:
        parser.error(f"no workload {missing[0]!r} in {WORKLOADS}")
    if options.trace:
        run_with_history(str(WORKLOADS / f"{options.workloads[0]}.py"), options.trace)
        return 0
    require_tools(parser, options.minvram, needs_nvcc=False)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        tables = list(pool.map(lambda name: compare(options.minvram, name, Path(folder)), options.workloads))
    rows = [row for table in tables for row in table]
    for row in rows:
        print("|", " | ".join(map(str, row.values())), "|")
    if options.csv:
        write_csv(options.csv, rows)
    return int(not all(tables) or any(row["verdict"] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
