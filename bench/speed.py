#!/usr/bin/env python3
"""Hold minvram's speed against its targets, on a real and idle GPU. Exits 1 if one is missed.

A target is "unsettled" where the runs scatter too much to tell.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import comb
from pathlib import Path
from statistics import median
from typing import Any

from programs import WORKLOADS, compile_program, require_tools
from tables import Row, write_csv

SEARCHED = ["one_tensor", "resnet50", "mask_rcnn", "growing_buffers"]
# The minima and the safe cap that ballast gives on an H100 or H200.
WINDOWED = {"late_library": ([1642, 1710], 3246), "optional_cache": ([2574], 5646)}
RECORDED = ["mask_rcnn", "long_generation"]
EXPLAINED = [*SEARCHED, "long_generation"]
BUSY = ["context", "launches", "copies", "output", "pool-allocations", "allocations"]
INTERCEPTED = [*SEARCHED, "context", "launches", "candle", "copies", "pool-allocations", "allocations"]
WATCHED = ["context", "output", "pool-allocations", "allocations"]
PARTS = ["search", "windows", "interception", "recording", "explain", "cost"]
# By default a search runs two more controls, and each end of its bracket three times.
ROUND = 8
# A program may be slower under minvram by this share, plus this time.
ALLOWED_PERCENT, ALLOWED_SECONDS = 3, 0.025
# The shell times the workload alone, without minvram's own start.
TIMED = ["bash", "-c", 'TIMEFORMAT="took %3R"; time "$@"', "bash"]

Summary = dict[str, Any]


@dataclass
class Figure:
    measure: str
    workload: str
    value: float
    target: float | None = None
    detail: str = ""
    # Where the true value lies, if the figure rests on several runs.
    interval: tuple[float, float] | None = None

    def row(self) -> Row:
        cells = {name: getattr(self, name) for name in ["measure", "workload", "value", "target", "detail"]}
        return cells | {"verdict": self.verdict()}

    def verdict(self) -> str:
        low, high = self.interval or (self.value, self.value)
        if self.target is None:
            return ""
        return "ok" if high <= self.target else "MISSED" if low > self.target else "unsettled"


@dataclass
class Bench:
    minvram: str
    cuda_build: str | None
    folder: Path
    names: list[str]
    runs: int

    def chosen(self, names: list[str]) -> list[str]:
        return [name for name in names if name in self.names]

    def command(self, name: str) -> list[str]:
        if name == "candle" and self.cuda_build:
            return [self.cuda_build, "internal-model", "cuda", "resnet50", "iterations=100"]
        return [str(self.folder / "busy"), name] if name in BUSY else [sys.executable, str(WORKLOADS / f"{name}.py")]

    def start_find(self, command: list[str], *options: str) -> tuple[subprocess.Popen[str], Path]:
        out = Path(tempfile.mkdtemp(dir=self.folder))
        words = [self.minvram, "find", "--json", "--out", str(out), *options, "--", *command]
        with (out / "progress").open("w") as progress:
            return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=progress, text=True), out

    def find(self, name: str, *options: str) -> Summary:
        return finish_find(*self.start_find(self.command(name), *options))

    def seconds(self, name: str, wrapper: list[str]) -> float:
        done = subprocess.run(wrapper + TIMED + self.command(name), capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr}")
        return timed_seconds(done.stderr)

    def search(self) -> Iterator[Figure]:
        ratios = []
        for name in self.chosen(SEARCHED):
            plain = median(self.seconds(name, []) for _ in range(min(self.runs, 3)))
            started = time.monotonic()
            summary = self.find(name)
            took = time.monotonic() - started
            ratios.append(round(took / plain, 2))
            detail = f"{took:.1f} s to {plain:.2f} s; {summary['trials']} trials; {answer(summary)}"
            yield Figure("find in plain runs", name, ratios[-1], detail=detail)
            together = self.seconds_together(name)
            detail = f"{plain:.2f} s alone, and {together:.2f} s for {ROUND} at once"
            yield Figure("a control and a round without minvram", name, round(1 + together / plain, 2), detail=detail)
        if ratios:
            yield Figure("find in plain runs", "median", round(median(ratios), 2), 3, interval=interval_of_the_median(ratios))
            yield Figure("find in plain runs", "worst", max(ratios), 4)

    def seconds_together(self, name: str) -> float:
        """How long the copies of a search's smallest round take without minvram."""
        started = time.monotonic()
        with ThreadPoolExecutor(ROUND) as pool:
            list(pool.map(lambda _: self.seconds(name, []), range(ROUND)))
        return time.monotonic() - started

    def recording(self) -> Iterator[Figure]:
        for name in self.chosen(RECORDED):
            pairs = [(self.seconds(name, []), self.control_seconds(name)) for _ in range(self.runs)]
            yield slowdown("% slower as a control that records", name, pairs, has_a_target=True)

    def control_seconds(self, name: str) -> float:
        """Starts a search, and stops it after its control."""
        process, out = self.start_find(TIMED + self.command(name), "--jobs=1", "--repeats=1")
        while process.poll() is None and "trial 1:" not in (out / "progress").read_text():
            time.sleep(0.1)
        process.terminate()
        process.communicate()
        if not (out / "logs/trial-001.events.gz").exists():
            sys.exit(f"{name} left no recording:\n{(out / 'progress').read_text()}")
        return timed_seconds((out / "logs/trial-001.log").read_text())

    def explain(self) -> Iterator[Figure]:
        for name in self.chosen(EXPLAINED):
            plain, explained = zip(*((self.seconds(name, []), self.explain_once(name)) for _ in range(self.runs)), strict=True)
            usual, took = median(plain), median(seconds for seconds, _ in explained)
            detail = f"{took:.2f} s to {usual:.2f} s; {self.runs} pairs"
            yield Figure("explain in plain runs", name, round(took / usual, 2), 1.3, detail)
            yield Figure("explain's MiB of host memory", name, round(max(mib for _, mib in explained)), 200)

    def explain_once(self, name: str) -> tuple[float, float]:
        """The seconds of the whole command, and the resident peak of minvram itself."""
        words = [self.minvram, "explain", "--out", tempfile.mkdtemp(dir=self.folder), "--", *self.command(name)]
        started, resident = time.monotonic(), 0.0
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                resident = max(resident, resident_peak(process.pid))
                time.sleep(0.01)
        if process.returncode:
            sys.exit(f"{name} was not explained")
        return time.monotonic() - started, resident

    def windows(self) -> Iterator[Figure]:
        for name in self.chosen(list(WINDOWED)):
            (minima, safe), summary = WINDOWED[name], self.find(name)
            error = max(min(abs(summary["minimum_mib"] - mib) for mib in minima), abs(summary["safe_mib"] - safe))
            yield Figure("MiB from the true minimum and safe cap", name, error, 8, answer(summary))

    def interception(self) -> Iterator[Figure]:
        wrapper = [self.minvram, "run", "--cap", "1TiB", "--"]
        for name in self.chosen(INTERCEPTED):
            is_stress = name.endswith(("allocations", "copies"))
            runs = 1 if is_stress else self.runs if name in SEARCHED else 3 * self.runs
            pairs = [(self.seconds(name, []), self.seconds(name, wrapper)) for _ in range(runs)]
            yield slowdown("% slower", name, pairs, has_a_target=not is_stress)

    def cost(self) -> Iterator[Figure]:
        for name in self.chosen(WATCHED):
            repeats = "--repeats=5" if name == "context" else "--repeats=1"
            process, out = self.start_find(TIMED + self.command(name), "--jobs=1", repeats)
            resident = 0.0
            while process.poll() is None:
                resident = max(resident, resident_peak(process.pid) + sum(map(resident_peak, children(process.pid))))
                time.sleep(0.1)
            summary = finish_find(process, out)
            inside = sum(timed_seconds(log.read_text()) for log in out.glob("logs/*.log"))
            own = 1000 * (summary["wall_s"] - inside) / summary["trials"]
            yield Figure("own ms a trial", name, round(own, 1), 20, f"{summary['trials']} trials")
            detail = f"with one keeper, and without CUDA's {self.cuda_mib:.0f} MiB"
            yield Figure("own MiB of host memory", name, round(resident - self.cuda_mib, 1), 50, detail)

    def __post_init__(self) -> None:
        # This also keeps the driver awake for the plain runs, as minvram does for its trials.
        before = resident_peak(os.getpid())
        if ctypes.CDLL("libcuda.so.1").cuInit(0) or ctypes.CDLL("libnvidia-ml.so.1").nvmlInit_v2():
            sys.exit("CUDA or NVML did not start")
        self.cuda_mib = resident_peak(os.getpid()) - before
        if self.chosen(BUSY):
            compile_program("busy.cu", self.folder)
        # The first run of each fills caches.
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: self.seconds(name, []), self.chosen([*SEARCHED, *RECORDED, "candle"])))


def slowdown(measure: str, name: str, pairs: list[tuple[float, float]], has_a_target: bool) -> Figure:
    """Each pair has the seconds of a plain run, and of one under minvram."""
    plain, watched = (median(times) for times in zip(*pairs, strict=True))
    percents = [round(100 * (slow / quick - 1), 1) for quick, slow in pairs]
    low, high = interval_of_the_median(percents)
    detail = f"{watched:.3f} s to {plain:.3f} s; {len(pairs)} pairs; from {low} to {high}"
    target = round(ALLOWED_PERCENT + 100 * ALLOWED_SECONDS / plain, 1) if has_a_target else None
    return Figure(measure, name, round(median(percents), 1), target, detail, (low, high))


def interval_of_the_median(values: list[float]) -> tuple[float, float]:
    """The sign test's 95% interval. With under nine values, that is their whole range."""
    ordered, count, left_out = sorted(values), len(values), 0
    while sum(comb(count, under) for under in range(left_out + 2)) <= 0.025 * 2**count:
        left_out += 1
    return ordered[left_out], ordered[-1 - left_out]


def finish_find(process: subprocess.Popen[str], out: Path) -> Summary:
    stdout = process.communicate()[0]
    if process.returncode:
        sys.exit((out / "progress").read_text())
    summary: Summary = json.loads(stdout)[0]
    return summary


def answer(summary: Summary) -> str:
    windows = f", fails {summary['windows'].replace(';', ' and ')}" if summary["windows"] else ""
    return f"minimum {summary['minimum_mib']}{windows}, safe {summary['safe_mib']}"


def timed_seconds(output: str) -> float:
    return float(re.findall(r"took (\d+[.,]\d+)", output)[-1].replace(",", "."))


def read_if_alive(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def resident_peak(pid: int) -> float:
    return sum(int(kib) for kib in re.findall(r"VmHWM:\s*(\d+)", read_if_alive(Path(f"/proc/{pid}/status")))) / 1024


def children(pid: int) -> list[int]:
    """Those that have got as far as being a keeper: until then, a fork counts its parent's memory."""
    processes = Path("/proc").glob("[0-9]*")
    folders = [folder for folder in processes if f"PPid:\t{pid}\n" in read_if_alive(folder / "status")]
    return [int(folder.name) for folder in folders if "internal-keep" in read_if_alive(folder / "cmdline")]


def main() -> int:
    known = list(dict.fromkeys([*SEARCHED, *WINDOWED, *INTERCEPTED, *RECORDED, *WATCHED]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"only these, of {', '.join(known)}")
    parser.add_argument("--part", action="append", choices=PARTS, help="only this part; may be repeated")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    parser.add_argument("--cuda-build", help="a minvram built with the cuda feature, to run candle")
    parser.add_argument("--runs", type=int, default=5, help="pairs for a slowdown (5); short programs get thrice that")
    parser.add_argument("--csv", type=Path, help="also write the table to this file")
    options = parser.parse_args()
    names = options.workloads or [name for name in known if name != "candle" or options.cuda_build]
    if "candle" in names and not options.cuda_build:
        parser.error("candle needs --cuda-build")
    if unknown := set(names) - set(known):
        parser.error(f"no workload {min(unknown)!r}: choose from {', '.join(known)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    needs_nvcc = bool(set(names) & set(BUSY))
    require_tools(parser, options.minvram, options.cuda_build or options.minvram, needs_nvcc=needs_nvcc)
    if options.csv and not os.access(options.csv.parent, os.W_OK):
        parser.error(f"cannot write to {options.csv.parent}")
    if subprocess.run([options.minvram, "doctor"], stdout=sys.stderr, check=False).returncode:
        return 1

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.minvram, options.cuda_build, Path(folder), names, options.runs)
        for part in (part for part in PARTS if part in (options.part or PARTS)):
            for figure in getattr(bench, part)():
                rows.append(figure.row())
                print("|", " | ".join("" if cell is None else str(cell) for cell in rows[-1].values()), "|", flush=True)
                if options.csv:
                    write_csv(options.csv, rows)
    if not rows:
        parser.error("no chosen part measures a chosen workload")
    return int(any(row["verdict"] == "MISSED" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
