"""Runs a Hugging Face model on the user's own transformers, for `--runtime transformers`.

minvram embeds this folder, and starts it as a zip archive with one of four commands:

- `describe JSON` says what the model is. `description.py` gathers that from `architecture.py`, `inputs.py` and
  `quantisation.py`.
- `fetch-first JSON` downloads the first of some files that a repository has, with `downloads.py`.
- `download JSON` downloads any of its real weights that are not on disk, and checks them with `files.py`.
- `run JSON NAME=VALUE...` is the workload of a trial, in `work.py`. It loads the model with `weights.py`, and on the
  CPU counts its memory with `counting.py`.

The first three print one line of JSON, which `src/models/transformers/reply.rs` describes. `rules.py` has the rules that
hold for candle too.
"""

from __future__ import annotations

import importlib.util
import json
import sys
from typing import Any

from minvram_runner.errors import Refusal, one_line

PACKAGES = ["torch", "transformers"]


def answer(command: str, request: dict[str, Any]) -> dict[str, Any]:
    """The reply to any command but `run`."""
    missing = [name for name in PACKAGES if importlib.util.find_spec(name) is None]
    if missing:
        return {"missing": " or ".join(missing)}
    from minvram_runner import downloads, files

    if command == "fetch-first":
        config = downloads.fetch_first(request["repository"], request["names"])
        return {"fetched": {"config": str(config.absolute())}}
    if command == "download":
        return {"downloaded": {"bytes": files.download_weights(request)}}
    # PyTorch takes seconds to import, so a wrong name is found out first.
    found = files.find_config(request)
    from minvram_runner import description

    return {"described": description.describe(found, request["device"], request["is_estimated"])}


def main(command: str, request: str, *pairs: str) -> None:
    if command == "run":
        from minvram_runner import work

        work.run(json.loads(request), dict(pair.split("=", 1) for pair in pairs))
        return
    try:
        reply = answer(command, json.loads(request))
    except Refusal as refusal:
        reply = {refusal.kind: str(refusal)}
    except Exception as error:  # noqa: BLE001 - whatever the user's libraries raise needs one line
        reply = {"unavailable": f"transformers failed: {one_line(error)}"}
    print("\n" + json.dumps(reply))


if __name__ == "__main__":
    main(*sys.argv[1:])
