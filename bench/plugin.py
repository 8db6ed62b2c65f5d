"""Does the pytest plugin give the same figures in any order, catch a growth, and cost under 5%?

Needs a GPU, and the wheel, pytest-xdist, torchvision and CuPy in this Python. Exits 1 on a miss.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from tables import Row, write_csv

SUITE = Path(__file__).parents[1] / "scenarios/suite/gpu_suite.py"
GATE = "--vram-baseline=vram.toml"
PAGE_MIB = 2
MOST_SLOWDOWN = 1.05
# The growth goes into a function that only one small test calls.
LINE = "    products = queries @ keys.T\n"
GROWTH = "    extra = torch.empty(900 << 20, dtype=torch.uint8, device=GPU)\n"


def pytest(folder: Path, *arguments: str, codes: tuple[int, ...] = (0,)) -> str:
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    if run.returncode not in codes:
        sys.exit(run.stdout + run.stderr)
    return run.stdout


def gate(folder: Path, *arguments: str) -> dict[str, tuple[int, str]]:
    """Each test's figure, and the text of its failure."""
    with tempfile.NamedTemporaryFile() as junit:
        print(pytest(folder, GATE, f"--junitxml={junit.name}", *arguments, codes=(0, 1)), file=sys.stderr)
        cases = ElementTree.parse(junit.name).findall(".//testcase")
    figures = ({it.attrib["name"]: it.attrib["value"] for it in case.iter("property")} for case in cases)
    return {
        case.attrib["name"]: (int(figure.get("vram_mib", -1)), case.findtext("failure", ""))
        for case, figure in zip(cases, figures)
    }


def figures(folder: Path, out: Path) -> bool:
    first = gate(folder, "--vram-update", SUITE.name)
    names = [f"{SUITE.name}::{name}" for name in first]
    grown = folder / "grown"
    grown.mkdir()
    (grown / "vram.toml").write_text((folder / "vram.toml").read_text())
    (grown / SUITE.name).write_text(SUITE.read_text().replace(LINE, GROWTH + LINE))
    runs = {
        "backwards": (folder, *reversed(names)),
        "shuffled": (folder, *random.Random(1).sample(names, len(names))),
        "xdist": (folder, "-n4", SUITE.name),
        "grown": (grown, SUITE.name),
    }
    with ThreadPoolExecutor(len(runs)) as pool:
        results = {"forwards": first, **dict(zip(runs, pool.map(lambda run: gate(*run), runs.values())))}
    rows: list[Row] = [
        {"test": test, **{f"{run}_mib": it[test][0] for run, it in results.items()}, "grown_failure": results["grown"][test][1]}
        for test in first
    ]
    write_csv(out / "pytest-figures.csv", rows)

    failed = {test: text for test, (_, text) in results.pop("grown").items() if text}
    each = [[run[test][0] for run in results.values()] for test in first]
    all_pass = not any(text for run in results.values() for _, text in run.values())
    agree = all(max(mibs) - min(mibs) <= PAGE_MIB for mibs in each)
    return all_pass and agree and list(failed) == ["test_scores"] and "+900 MiB at" in failed["test_scores"]


def speed(folder: Path, out: Path, pairs: int) -> bool:
    def seconds(option: str) -> float:
        started = time.monotonic()
        pytest(folder, option, SUITE.name)
        return round(time.monotonic() - started, 2)

    options, rows = {"plain_s": "-pno:minvram", "measured_s": "--vram"}, []
    for pair in range(pairs):
        # Each goes first in turn.
        times = {name: seconds(options[name]) for name in sorted(options, reverse=pair % 2 == 0)}
        rows.append({name: times[name] for name in options})
        write_csv(out / "pytest-speed.csv", rows)
    ratio = statistics.median(row["measured_s"] / row["plain_s"] for row in rows)
    print(f"measuring takes {ratio - 1:.1%} longer")
    return ratio < MOST_SLOWDOWN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["figures", "speed"], help="only this one")
    parser.add_argument("--pairs", type=int, default=5, help="of timed runs")
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for the CSV files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / SUITE.name).write_text(SUITE.read_text())
        is_right = arguments.part == "speed" or figures(folder, arguments.out)
        is_quick = arguments.part == "figures" or speed(folder, arguments.out, arguments.pairs)
    sys.exit(0 if is_right and is_quick else 1)


if __name__ == "__main__":
    main()
