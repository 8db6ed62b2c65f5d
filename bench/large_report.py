"""Times plan, compare and report on made-up results of two sizes. Needs no GPU. Writes CSV to standard output."""
import argparse
import csv
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

MODEL = Path(__file__).resolve().parent.parent / "results" / "capacity-h100"
TRIALS_PER_CASE = 50
BATCHES = 10
RUNS = 5


def rows_of(name: str) -> list[dict[str, str]]:
    with (MODEL / name).open() as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def make(folder: Path, cases: int) -> None:
    summary, trial = rows_of("summary.csv")[0], rows_of("trials.csv")[0]
    (folder / "logs").mkdir(parents=True)
    samples = "".join(f"{step / 50},0,{600 + step},{602 + step}\n" for step in range(300))
    (folder / trial["timeline"]).write_text("time_s,gpu_index,held_mib,high_mib\n" + samples)
    summaries, trials = [], []
    for number in range(cases):
        model, batch = divmod(number, BATCHES)
        case, mib = f"model-{model}[batch={batch + 1}]", 900 + 2 * (model * 37 % 3000) + 70 * batch
        sizes = {"minimum": mib, "safe": mib, "recommended": mib + 200, "peak": mib, "allocations": mib - 628}
        summaries.append(summary | {"case": case} | {f"{name}_mib": str(size) for name, size in sizes.items()})
        trials.append(trial | {"case": case})
        for cap in range(mib - 16 * (TRIALS_PER_CASE - 10), mib + 16 * 9, 16):
            trials.append(trial | {"case": case, "cap_mib": str(cap), "outcome": "pass" if cap >= mib else "too_small"})
    write(folder / "summary.csv", summaries)
    write(folder / "trials.csv", trials)


def seconds(command: list[str], folder: str) -> float:
    started = time.monotonic()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minvram", default="minvram")
    minvram = parser.parse_args().minvram
    print("command,cases,trials,median_s")
    for cases in [1000, 10_000]:
        with tempfile.TemporaryDirectory() as folder:
            make(Path(folder) / "r", cases)
            for line in ["plan r --replicas 40 --csv p.csv", "compare r r", "report r --html r.html --markdown r.md"]:
                median = statistics.median(seconds([minvram, *line.split()], folder) for _ in range(RUNS))
                print(f"{line},{cases},{cases * TRIALS_PER_CASE},{median:.2f}", flush=True)


if __name__ == "__main__":
    main()
