#!/usr/bin/env python3
"""Compare minvram's minimum by interception with the true one, on a real and idle GPU.

The searches run side by side. Then, one case at a time, ballast finds the true minimum,
starting from interception's. Exits 1 if a case is outside its bounds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import ballast
from programs import Program, compile_program, require_tools
from tables import Row, write_csv

MOST_UNDER, MOST_OVER = 4, 8
SHARE_TAKER_LIMIT = 4096
LLAMA_FLAGS = "-no-cnv -fa off -t 2 -n 8 --ignore-eos --temp 0 -p hello -lv 4"


@dataclass
class Case(Program):
    # Managed memory must not meet ballast, so that program prints what the card lost.
    # A program that takes a share of the card's total has no true minimum under ballast.
    reference: Literal["ballast", "card_usage", "none"] = "ballast"


def modes(source: str, names: str) -> list[Case]:
    return [Case(f"{Path(source).stem} {mode}", source, [mode]) for mode in names.split()]


# The slowest start first. JAX is last, since it takes most of the card at first.
CASES = [
    Case("mask_rcnn", "mask_rcnn.py"),
    Case("resnet50", "resnet50.py"),
    Case("resnet50 benchmark", "resnet50.py", ["--cudnn", "benchmark"], needs_quiet_card=True),
    Case("one_tensor", "one_tensor.py"),
    Case("growing_buffers", "growing_buffers.py"),
    Case("growing_buffers expandable", "growing_buffers.py", allocator="expandable_segments:True"),
    Case("growing_buffers async", "growing_buffers.py", allocator="backend:cudaMallocAsync", needs_quiet_card=True),
    Case("cupy_fft", "cupy_fft.py"),
    Case("workers", "workers.py"),
    Case("deep_bind", "deep_bind.py"),
    *modes("runtime.cu", "context spike small pool stack"),
    *modes("ways.cu", "custom-pool per-thread-pool idle-pool pending-frees two-streams scattered-pool"),
    *modes("ways.cu", "pitched virtual arrays graph idle-graph idle-graph-stack"),
    *modes("ways.cu", "second-context reset heap stack-limit streams pinned-host"),
    Case("lazy_kernel", "lazy_kernel.cu"),
    Case("managed", "managed.cu", reference="card_usage"),
    Case("jax_matmul", "jax_matmul.py", reference="none"),
]


def llama_cpp(model: Path) -> Case:
    arguments = ["-m", str(model), *LLAMA_FLAGS.split()]
    return Case("llama.cpp", "llama-completion", arguments, whole_job=r"offloaded (\d+)/\1 layers")


def intercept(minvram: str, case: Case, build: Path) -> Row:
    out = Path(tempfile.mkdtemp(dir=build))
    search = [minvram, "find", "--json", "--jobs=1", "--repeats=1", "--margin=0MiB", "--out", str(out), "--"]
    done = subprocess.run(search + case.command(build), capture_output=True, text=True, check=False)
    summary: Row = json.loads(done.stdout)[0] if done.stdout else {"status": "error"}
    detail = done.stderr if done.returncode else f"{summary['minimum_mib']} MiB in {summary['wall_s']:.0f} s"
    print(f"intercept: {case.name}: {detail}", file=sys.stderr)
    return summary


def true_minimum(minvram: str, case: Case, build: Path, guess: int) -> int | None:
    try:
        if case.reference == "card_usage":
            return int(subprocess.check_output(case.command(build)))
        if case.reference == "ballast":
            return ballast.true_minimum(minvram, case.command(build), guess, case.whole_job)
        return None
    except (RuntimeError, subprocess.CalledProcessError) as error:
        print(f"{case.reference}: {case.name}: {error}", file=sys.stderr)
        return None


def compare(minvram: str, case: Case, build: Path, summary: Row) -> Row:
    minimum = summary.get("minimum_mib")
    truth = true_minimum(minvram, case, build, minimum) if minimum else None
    error = minimum - truth if minimum and truth else None
    if case.reference == "none":
        is_within = minimum is not None and minimum < SHARE_TAKER_LIMIT
    else:
        is_within = error is not None and -MOST_UNDER <= error <= MOST_OVER
    copied = ["peak_mib", "context_mib", "implicit_mib", "allocations_mib", "warnings", "gpu_name", "driver_version"]
    return {
        "case": case.name,
        "intercept_mib": minimum,
        "true_mib": truth,
        "error_mib": error,
        "verdict": "ok" if is_within else "FAILED",
        "reference": case.reference,
    } | {column: summary.get(column) for column in copied}


def print_row(cells: list[Any]) -> None:
    name, *rest = ["" if cell is None else cell for cell in cells]
    print(f"| {name:<26} |" + "".join(f" {cell:>9} |" for cell in rest), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="only the cases whose names contain one of these")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    parser.add_argument("--csv", type=Path, help="also write the table to this file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="searches at once (default: one a core)")
    parser.add_argument("--gguf", type=Path, help="add llama.cpp, from PATH, with this model")
    options = parser.parse_args()
    known = ([llama_cpp(options.gguf)] if options.gguf else []) + CASES
    for word in options.cases:
        if not any(word in case.name for case in known):
            parser.error(f"no case matches {word!r}: {', '.join(case.name for case in known)}")
    cases = [case for case in known if any(word in case.name for word in options.cases or [""])]
    sources = {case.source for case in cases if case.is_compiled}
    require_tools(parser, options.minvram, needs_nvcc=bool(sources))
    if options.csv and not os.access(options.csv.parent, os.W_OK):
        parser.error(f"cannot write to {options.csv.parent}")

    rows = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(max(1, options.jobs)) as pool:
        build = Path(folder)
        list(pool.map(lambda source: compile_program(source, build), sources))
        together = [case for case in cases if not case.needs_quiet_card]
        summaries = dict(pool.map(lambda case: (case.name, intercept(options.minvram, case, build)), together))
        print_row(["case", "peak", "intercept", "true", "error", "verdict"])
        print_row(["---", *["---:"] * 5])
        for case in cases:
            summary = summaries.get(case.name)
            # A crowd can starve a case of memory, or make it miss a deadline of its own.
            if summary is None or summary["status"] != "ok":
                summary = intercept(options.minvram, case, build)
            rows.append(row := compare(options.minvram, case, build, summary))
            print_row([row[key] for key in ("case", "peak_mib", "intercept_mib", "true_mib", "error_mib", "verdict")])
            if options.csv:
                write_csv(options.csv, rows)
    return int(any(row["verdict"] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
