#!/usr/bin/env python3
"""Count the trials of searches whose prediction is wrong or of no use, on a real GPU.

Trials are counted and not timed, so the searches run side by side. Exits 1 if the median of a group
is over its target, or a search has no answer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from programs import WORKLOADS, Program, require_tools
from tables import Row, read_csv, write_csv

AT_ONCE = 11
# For each group, the most trials that its median may take, and its programs.
GROUPS = {
    "free size": (16, ["offload", "paged_cache", "pool_from_free", "wait_for_free", "reserve", "skipped_test"]),
    "fit": (8, ["sentence_embeddings"]),
    "near miss": (7, ["lora", "train_resnet", "conv_decoder"]),
    "others": (7, ["diffusion", "segmentation", "train_timm", "timm_inference"]),
}
COLUMNS = ["predicted_mib", "minimum_mib", "safe_mib", "largest", "trials", "warnings", "gpu_name", "driver_version"]


def search(minvram: str, group: str, name: str, folder: Path) -> Row:
    command = Program(name, f"{name}.py").command(folder)
    start = ["find"]
    if group == "fit":
        start, command = ["fit", "--like=t4", "--param=batch=1..4096"], [*command, "{batch}"]
    elif name == "skipped_test":
        command = ["pytest", "-q", "-p", "no:cacheprovider", str(WORKLOADS / "skipped_test.py")]
    elif name == "paged_cache":
        start.append("--max=20GiB")  # it would leave nothing for the other searches
    elif name == "offload":
        subprocess.run([*command, "--prepare"], check=True, capture_output=True)
    options = ["--json", "--jobs=1", "--repeats=1", "--resume", f"--out={folder / name}"]
    done = subprocess.run([minvram, *start, *options, "--", *command], capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"{name}: {done.stderr}", file=sys.stderr)
    answer: Row = json.loads(done.stdout)[0] if done.stdout else {}
    return {"group": group, "workload": name} | {column: answer.get(column) for column in COLUMNS}


def main() -> int:
    names = [name for _, programs in GROUPS.values() for name in programs]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="keep the searches and trial-counts.csv here, and go on from them")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    options = parser.parse_args()
    require_tools(parser, options.minvram, needs_nvcc=False)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(AT_ONCE) as pool:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        wanted = [(group, name) for group, (_, programs) in GROUPS.items() for name in programs if name in options.only]
        rows = [row for row in read_csv(folder / "trial-counts.csv") if row["workload"] not in options.only]
        rows += pool.map(lambda each: search(options.minvram, each[0], each[1], folder), wanted)
        rows.sort(key=lambda row: names.index(row["workload"]))
        write_csv(folder / "trial-counts.csv", rows)
    for row in rows:
        print("|", " | ".join(str(cell or "") for cell in row.values()), "|")
    if not all(row["minimum_mib"] or row["largest"] for row in rows):
        return 1
    has_missed = False
    for group, (target, _) in GROUPS.items():
        if trials := [int(row["trials"]) for row in rows if row["group"] == group]:
            print(f"{group}: a median of {median(trials)} trials, against a target of {target}")
            has_missed |= median(trials) > target
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
