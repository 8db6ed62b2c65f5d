"""What minvram tells the estimator. `src/trial/estimator/mod.rs` writes it."""

from __future__ import annotations

import json
import os

MIB = 1 << 20

_given = json.loads(os.environ["MINVRAM_ESTIMATE"])

# The folder for each process's steps, and the one that stands in for the user's files.
STEPS_FOLDER: str = _given["steps"]
OVERLAY_FOLDER: str = _given["overlay"]
# The folders in which the program really writes.
SCRATCH_FOLDER: str = _given["scratch"]
CACHES: list[str] = _given["caches"]

CARD_NAME: str = _given["name"]
CARD_BYTES: int = _given["total_mib"] * MIB
CONTEXT_BYTES: int = _given["context_mib"] * MIB
CAPABILITY: tuple[int, int] = tuple(_given["capability"])
PROCESSORS: int = _given["sms"]
