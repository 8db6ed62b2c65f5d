#!/usr/bin/env python3
"""Measure models on vLLM on a real and idle GPU, and run each printed line under ballast.

The searches run side by side. Each line then runs as a user would type it, twice under its cap to ask for: to compile,
and with the rest of the card really held. Exits 1 if a search takes over 8 trials, or a line fails.
"""

import argparse
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import require_tools
from tables import Row, read_csv, write_csv

MOST_TRIALS = 8
NEW_TOKENS = 64
RUNNER = Path(__file__).resolve().parent.parent / "python" / "runner"
# Each is a model, its users, and the length of their prompts. A range of users is for `fit`, on an L4's size.
LOADS = [
    ("llama-3.2-1b", "16", 1024),
    ("llama-3.2-1b", "128", 512),
    ("llama-3.1-8b", "8", 1024),
    ("llama-3.1-8b", "32", 2048),
    ("llama-3.1-8b", "1..512", 1024),
]
COLUMNS = ["minimum_mib", "predicted_mib", "trials", "wall_s", "warnings", "runtime", "gpu_name", "driver_version", "serve_line"]


def serves(minvram: str, row: Row, method: str) -> bool:
    """Whether the row's line serves its load under its cap."""
    load = f"port={{port}} vocabulary=32000 batch={row['users']} sequence_length={row['sequence_length']}"
    load = f"{shlex.join([sys.executable, str(RUNNER)])} vllm-load {load} new_tokens={NEW_TOKENS} iterations=2"
    server = ["--ready-url=http://127.0.0.1:{port}/health", f"--load={load}", "--settle=0s"]
    command = [*shlex.split(row["serve_line"]), "--host=127.0.0.1", "--port={port}"]
    words = [minvram, "run", f"--method={method}", f"--cap={row['cap_mib']}MiB", *server, "--", *command]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    said = [line for line in done.stdout.splitlines() if line.startswith(("minvram:", "Served"))]
    print(f"{row['model']}, {row['users']} users, by {method}:", *said, sep="\n  ", flush=True)
    return done.returncode == 0


def search(minvram: str, folder: Path, model: str, users: str, length: int) -> Row:
    is_a_range = ".." in users
    out = folder / f"{model}-{'fit' if is_a_range else users}"
    start = ["fit", "--like=l4"] if is_a_range else ["find", "--jobs=3"]
    params = [f"--param={each}" for each in [f"batch={users}", f"sequence_length={length}", f"new_tokens={NEW_TOKENS}"]]
    words = [minvram, *start, "--repeats=1", "--runtime=vllm", f"--model={model}", *params, "--resume", f"--out={out}"]
    with out.with_name(f"{out.name}.txt").open("w") as log:
        if subprocess.run(words, stdout=log, stderr=log, check=False).returncode:
            sys.exit(f"the search failed: see {log.name}")
    (found,) = read_csv(out / ("fit.csv" if is_a_range else "summary.csv"))
    row: Row = {"command": start[0], "model": model, "users": found.get("largest", users), "sequence_length": length}
    row["cap_mib"] = found["cap_mib" if is_a_range else "recommended_mib"]
    row |= {column: found.get(column) for column in COLUMNS}
    print(json.dumps(row), flush=True)
    return row | {"first_start": serves(minvram, row, "intercept")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keep the searches and serving.csv here, and go on from them")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    options = parser.parse_args()
    require_tools(parser, options.minvram, "vllm", needs_nvcc=False)
    options.folder.mkdir(parents=True, exist_ok=True)

    with ThreadPoolExecutor(len(LOADS)) as pool:
        rows = list(pool.map(lambda load: search(options.minvram, options.folder, *load), LOADS))
    for row in rows:
        row["under_ballast"] = serves(options.minvram, row, "ballast")
        write_csv(options.folder / "serving.csv", rows)
    return int(not all(it["first_start"] and it["under_ballast"] and int(it["trials"]) <= MOST_TRIALS for it in rows))


if __name__ == "__main__":
    sys.exit(main())
