#!/usr/bin/env python3
"""Measure programs on the whole card, and again with room for only 60% of their need, on a real GPU.

Adds a row for each program to FOLDER/beyond.csv. Run the way `whole` first: the others take their room from it.
The programs need PyTorch, transformers, diffusers and CuPy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

from programs import Program, compile_program, require_tools
from tables import Row, read_csv, write_csv

SHARE_OF_THE_NEED = 0.6
PROGRAMS = [
    Program("finetune", "finetune.py"),
    Program("train_encoder", "train_encoder.py"),
    Program("train_encoder-expandable", "train_encoder.py", allocator="expandable_segments:True"),
    Program("diffusion_transformer", "diffusion_transformer.py"),
    Program("cupy_arrays", "cupy_arrays.py"),
    Program("cupy_arrays-async", "cupy_arrays.py", ["async"]),
    Program("two_processes", "two_processes.py"),
    Program("pitched", "pitched.cu"),
]
# This one is run only when it is named, and only as it is: on one card that is too small, and on one that is not.
LARGE = Program("large_llama", "large_llama.py")
# Takes all of the card but so many MiB, and keeps that until its input ends.
HOLDER = """
import sys, cupy
cupy.cuda.runtime.malloc(cupy.cuda.runtime.memGetInfo()[0] - (int(sys.argv[1]) << 20))
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def only_free(mib: int) -> Iterator[None]:
    command = [sys.executable, "-c", HOLDER, str(mib)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout or not holder.stdout.readline():
            raise RuntimeError("the rest of the card could not be taken")
        yield


def measure(minvram: str, program: Program, way: str, room: int | None, build: Path) -> Row:
    """Searches one program. Its `printed` is the last line of the run at its minimum."""
    out = build / f"{program.name}-{way}"
    flags = ["--max", f"{room}MiB"] if way == "max" else []
    command = [minvram, "find", "--json", "--jobs", "1", "--repeats", "1", "--out", str(out), *flags, "--"]
    with only_free(room) if way == "ballast" and room else nullcontext():
        done = subprocess.run(command + program.command(build), stdout=subprocess.PIPE, text=True, check=False)
    summary = json.loads(done.stdout)[0]
    logs = [row["log"] for row in read_csv(out / "trials.csv") if row["cap_mib"] == str(summary["minimum_mib"])]
    columns = ["gpu_name", "status", "minimum_mib", "host_mib", "trials", "wall_s", "warnings"]
    printed = (out / logs[0]).read_text().splitlines()[-1] if logs else ""
    return {"name": program.name, "way": way, "room_mib": room, **{key: summary[key] for key in columns}, "printed": printed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("way", choices=["whole", "max", "ballast"])
    parser.add_argument("names", nargs="*", help="the programs to measure [default: all but large_llama]")
    parser.add_argument("--minvram", default="minvram")
    arguments = parser.parse_args()
    require_tools(parser, arguments.minvram, needs_nvcc=True)
    chosen = [it for it in [*PROGRAMS, LARGE] if it.name in arguments.names] or PROGRAMS
    arguments.folder.mkdir(parents=True, exist_ok=True)
    path, way = arguments.folder / "beyond.csv", arguments.way
    rows = read_csv(path)
    needs = {row["name"]: int(row["minimum_mib"]) for row in rows if row["way"] == "whole" and row["minimum_mib"]}
    if way != "whole" and (unknown := [it.name for it in chosen if it.name not in needs]):
        parser.error(f"the way whole has no minimum for {', '.join(unknown)}: run that first, or name the other programs")

    with tempfile.TemporaryDirectory() as build, ThreadPoolExecutor(1 if way == "ballast" else len(chosen)) as pool:

        def measure_one(program: Program) -> Row:
            if program.is_compiled:
                compile_program(program.source, Path(build))
            room = None if way == "whole" else round(SHARE_OF_THE_NEED * needs[program.name])
            return measure(arguments.minvram, program, way, room, Path(build))

        for row in pool.map(measure_one, chosen):
            print(*row.values(), sep=", ", flush=True)
            write_csv(path, [*read_csv(path), row])


if __name__ == "__main__":
    main()
