"""Is `minvram check` quiet on an unchanged PyTorch program, and right about one that has grown?

Needs a GPU. Writes CSV to standard output.
"""
import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from programs import WORKLOADS

PROGRAMS = ["one_tensor.py", "resnet50.py", "growing_buffers.py"]
CHECKS = 20
GROWTH_MIB = 128
GROWTH = f'import torch\nextra = torch.empty({GROWTH_MIB} << 20, dtype=torch.uint8, device="cuda")\n'


def measure(minvram: str, program: str) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / program

        def check(*flags: str) -> tuple[int, Any]:
            command = [minvram, "check", "--json", "--jobs=4", f"--baseline={folder}/baseline.toml", *flags]
            run = subprocess.run([*command, "--", sys.executable, script], check=False, stdout=subprocess.PIPE)
            return run.returncode, json.loads(run.stdout)[0]

        source = (WORKLOADS / program).read_text()
        script.write_text(source)
        _, recorded = check("--update")
        started = time.monotonic()
        unchanged = [check() for _ in range(CHECKS)]
        seconds = (time.monotonic() - started) / CHECKS
        script.write_text(GROWTH + source)
        code, grown = check()
    return {
        "program": program,
        "gpu_name": recorded["gpu_name"],
        "driver_version": recorded["driver_version"],
        "minimum_mib": recorded["minimum_mib"],
        "checks": CHECKS,
        "passes": sum(code == 0 for code, _ in unchanged),
        "trials": sum(verdict["trials"] for _, verdict in unchanged),
        "check_s": round(seconds, 1),
        "added_mib": GROWTH_MIB,
        "grown_exit_code": code,
        **{key: value for key, value in grown.items() if key.endswith("growth_mib")},
        "grown_trials": grown["trials"],
        "grown_s": round(grown["wall_s"], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minvram", default="minvram")
    minvram = parser.parse_args().minvram
    # Side by side, so that each check has neighbours, as on a shared runner.
    with ThreadPoolExecutor(len(PROGRAMS)) as pool:
        rows = list(pool.map(lambda program: measure(minvram, program), PROGRAMS))
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    main()
