#!/usr/bin/env python3
"""Time the replay of every cap for each recording. It needs no GPU.

Exits 1 if a million events take more than the target, or if some cap was not replayed.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from programs import require_tools

MOST_SECONDS, MOST_MIB = 2, 200
EVERY_CAP = 2**64 - 1


def is_within_target(minvram: str, recording: Path) -> bool:
    with gzip.open(recording) as file:
        events = json.loads(file.readline())["events"]
    started = time.monotonic()
    with subprocess.Popen([minvram, "internal-replay", recording], stdout=subprocess.PIPE) as replay:
        prediction = json.loads(replay.stdout.read() or "{}") if replay.stdout else {}
        mib = os.wait4(replay.pid, 0)[2].ru_maxrss / 1024
    seconds, millions = time.monotonic() - started, max(1, events / 1e6)
    is_whole = prediction.get("known_to") == EVERY_CAP
    caps = "every cap" if is_whole else f"caps up to {prediction.get('known_to')}"
    print(f"| {events} events | {recording.stat().st_size / 1e6:.1f} MB | {seconds:.2f} s | {mib:.0f} MiB | {caps} |")
    return bool(is_whole and seconds <= MOST_SECONDS * millions and mib <= MOST_MIB * millions)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+", help="each a logs/trial-001.events.gz, made on GPU 0")
    parser.add_argument("--minvram", default="minvram", help="the binary (default: from PATH)")
    options = parser.parse_args()
    require_tools(parser, options.minvram, needs_nvcc=False)
    for recording in options.recordings:
        if not recording.is_file():
            parser.error(f"{recording} was not found")
    verdicts = [is_within_target(options.minvram, recording) for recording in options.recordings]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
