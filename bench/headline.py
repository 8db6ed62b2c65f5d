#!/usr/bin/env python3
"""Hold minvram's answer, and what people use instead, against the true minimum on a real and idle GPU.

Prints the table, and writes FOLDER/headline.csv. Given the same folder again, it goes on where it stopped.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ballast
from programs import WORKLOADS as FOLDER
from programs import Program, compile_program, require_tools
from tables import Row, read_csv, write_csv

POLL_SECONDS = 0.1
RECOMMENDED_RUNS = 3
ESTIMATES = {
    "minvram": "minvram",
    "polled": "polled NVML",
    "reserved": "PyTorch reserved",
    "fraction": "lowest fraction",
}


@dataclass
class Workload(Program):
    # One process, whose framework has a limit of its own.
    has_fraction: bool = True
    # Bisecting its limit would stop above a wide failing window, and flatter minvram.
    needs_thorough_fraction: bool = False
    # Where other searches have passed, under a failing window. Ballast starts from there too.
    known_band: int | None = None
    # It must be run once with --prepare.
    needs_preparing: bool = False


WORKLOADS = [
    Workload("one_tensor", "one_tensor.py"),
    Workload("resnet50", "resnet50.py"),
    Workload("resnet50-benchmark", "resnet50.py", ["--cudnn", "benchmark"], needs_quiet_card=True),
    Workload("mask_rcnn", "mask_rcnn.py", known_band=1762),
    Workload("gpt2_generate", "gpt2_generate.py"),
    Workload("growing_buffers", "growing_buffers.py"),
    Workload("late_library", "late_library.py"),
    Workload("optional_cache", "optional_cache.py", needs_thorough_fraction=True),
    Workload("cupy_fft", "cupy_fft.py"),
    Workload("workers", "workers.py", needs_quiet_card=True, has_fraction=False),
    Workload("runtime-spike", "runtime.cu", ["spike"], has_fraction=False),
    Workload("runtime-stack", "runtime.cu", ["stack"], has_fraction=False),
    Workload("offload", "offload.py", has_fraction=False, whole_job="147 weights on the GPU", needs_preparing=True),
    Workload("skipped_test", "pytest", ["-q", str(FOLDER / "skipped_test.py")], has_fraction=False, whole_job="2 passed"),
]


@dataclass
class Bench:
    minvram: str
    folder: Path

    def find(self, workload: Workload, method: str = "intercept", *options: str) -> Row:
        out = self.folder / method / workload.name
        if not read_csv(out / "summary.csv"):
            search = [self.minvram, "find", "--resume", f"--out={out}", f"--name={workload.name}", f"--method={method}"]
            words = [*search, *options, "--", *workload.command(self.folder)]
            done = subprocess.run(words, capture_output=True, text=True, check=False)
            if not read_csv(out / "summary.csv"):
                raise RuntimeError(done.stderr)
            print(done.stderr if done.returncode else f"searched {workload.name} by {method}", file=sys.stderr)
        return read_csv(out / "summary.csv")[0]

    def fraction(self, workload: Workload) -> int | None:
        """The lowest limit that always passed. The summary's is the safe one, which may be higher."""
        if not workload.has_fraction:
            return None
        options = ["--thorough"] if workload.needs_thorough_fraction else ["--jobs=3"]
        if self.find(workload, "fraction", "--repeats=1", *options)["status"] != "ok":
            return None
        trials = read_csv(self.folder / "fraction" / workload.name / "trials.csv")
        trials = [trial for trial in trials if trial["cap_mib"]]
        failed = {trial["cap_mib"] for trial in trials if trial["outcome"] not in ("pass", "stopped")}
        return min(int(cap) for cap in {trial["cap_mib"] for trial in trials if trial["outcome"] == "pass"} - failed)

    def search_side_by_side(self, workloads: list[Workload]) -> None:
        """A fraction's search is long and mostly one trial at a time, so those run beside the others."""
        with ThreadPoolExecutor(len(workloads)) as pool:
            fractions = pool.map(self.fraction, workloads)
            for workload in workloads:
                if not workload.needs_quiet_card:
                    self.find(workload)
            list(fractions)

    def compare(self, workload: Workload) -> Row:
        command, summary = workload.command(self.folder), self.find(workload)
        if summary["status"] != "ok":
            raise RuntimeError(f"{workload.name}: {summary['status']}. Remove its folder to search again")
        minimum, recommended = int(summary["minimum_mib"]), int(summary["recommended_mib"])
        guesses = {minimum, workload.known_band or minimum}
        truths = (ballast.true_minimum(self.minvram, command, mib, workload.whole_job) for mib in guesses)
        truth = min(filter(None, truths), default=None)
        if truth is None:
            raise RuntimeError(f"{workload.name}: ballast found no minimum near {minimum} MiB")
        polled, output = polled_peak(command)
        reserved = re.search(r"reserved MiB (\d+)", output)
        estimates = {
            "minvram": minimum,
            "polled": polled,
            "reserved": int(reserved[1]) if reserved else None,
            "fraction": self.fraction(workload),
        }
        row: Row = {"workload": workload.name, "true_mib": truth}
        for name, mib in estimates.items():
            row |= {f"{name}_mib": mib, f"{name}_error_mib": None if mib is None else mib - truth}
        runs = (ballast.passes(self.minvram, command, recommended, workload.whole_job) for _ in range(RECOMMENDED_RUNS))
        failures = sum(not has_passed for has_passed in runs)
        row |= {"recommended_mib": recommended, "recommended_runs": RECOMMENDED_RUNS, "recommended_failures": failures}
        return row | {column: summary[column] for column in ["warnings", "gpu_name", "driver_version"]}


def polled_peak(command: list[str]) -> tuple[int, str]:
    """The most that NVML lists for the first card's processes during a plain run, and that run's output."""
    import pynvml  # Only here, so that --help needs no GPU packages.

    pynvml.nvmlInit()
    card, peak = pynvml.nvmlDeviceGetHandleByIndex(0), 0
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            listed = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
            peak = max(peak, sum(entry.usedGpuMemory or 0 for entry in listed))
            time.sleep(POLL_SECONDS)
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(output)
    return peak >> 20, output


def report(rows: list[Row]) -> str:
    def errors(name: str) -> list[int]:
        return [int(row[f"{name}_error_mib"]) for row in rows if row[f"{name}_mib"]]

    def signed(error: int) -> str:
        return f"{error:+}".replace("-", "−") if error else "0"

    def cell(row: Row, name: str) -> str:
        return f"{row[f'{name}_mib']} ({signed(int(row[f'{name}_error_mib']))})" if row[f"{name}_mib"] else ""

    def extremes(name: str) -> str:
        return " to ".join(map(signed, sorted({min(errors(name)), max(errors(name))}))) if errors(name) else ""

    table = [
        ["workload", "true", *ESTIMATES.values()],
        ["---", *["---:"] * (1 + len(ESTIMATES))],
        *[[f"`{row['workload']}`", row["true_mib"], *[cell(row, name) for name in ESTIMATES]] for row in rows],
        ["errors", "", *map(extremes, ESTIMATES)],
    ]
    runs, failures = (sum(int(row[f"recommended_{count}"]) for row in rows) for count in ("runs", "failures"))
    lines = [f"| {' | '.join(cells)} |" for cells in table]
    return "\n".join([*lines, "", f"The recommended cap failed in {failures} of {runs} runs under ballast."])


def main() -> None:
    names = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the table and the searches' results")
    parser.add_argument("workloads", nargs="*", help=f"only these, of {', '.join(names)}")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"no workload {min(unknown)!r}: choose from {', '.join(names)}")
    bench = Bench(options.minvram, options.folder.resolve())
    path = bench.folder / "headline.csv"
    rows = read_csv(path)
    wanted = set(options.workloads or names) - {row["workload"] for row in rows}
    due = [workload for workload in WORKLOADS if workload.name in wanted]
    if due:
        sources = {workload.source for workload in due if workload.is_compiled}
        require_tools(parser, options.minvram, needs_nvcc=bool(sources))
        bench.folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            compile_program(source, bench.folder)
        for workload in due:
            if workload.needs_preparing:
                subprocess.run([*workload.command(bench.folder), "--prepare"], check=True)
        bench.search_side_by_side(due)
    for workload in sorted(due, key=lambda workload: workload.needs_quiet_card):
        rows.append(bench.compare(workload))
        write_csv(path, sorted(rows, key=lambda row: names.index(row["workload"])))
        print(f"compared {workload.name}", file=sys.stderr)
    print(report(read_csv(path)))


if __name__ == "__main__":
    try:
        main()
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
