"""Runs a Hugging Face model on the user's own transformers or vLLM.

minvram embeds this folder, and starts it as a zip archive with one command. These print one line of JSON, which
`src/models/python/reply.rs` describes:

- `describe JSON` says what transformers makes of the model. `description.py` gathers that from `architecture.py`,
  `inputs.py` and `quantisation.py`.
- `fetch-first JSON` downloads the first of some files that a repository has, with `downloads.py`.
- `download JSON` downloads any of its real weights that are not on disk, and checks them with `files.py`.
- `vllm-describe JSON` and `vllm-cache JSON` say what vLLM makes of the model, and how much cache a request takes.

These are the work of a trial:

- `run JSON NAME=VALUE...` runs the model on transformers, in `work.py`. It loads the model with `weights.py`, and on the
  CPU counts its memory with `counting.py`.
- `vllm-serve ARGUMENTS...` is vLLM's server, and `vllm-load NAME=VALUE...` is its clients.

All that is particular to vLLM is in `serving/`. `rules.py` has the rules that hold for candle too.
"""

from __future__ import annotations

import importlib.util
import json
import sys
from typing import Any

from minvram_runner.errors import Refusal, one_line
from minvram_runner.serving import keep_to_this_machine

# What each runtime needs. Its first command looks for that.
PACKAGES = {"describe": ["torch", "transformers"], "vllm-describe": ["vllm"]}


def answer(command: str, request: dict[str, Any]) -> dict[str, Any]:
    """The reply to a command that has one."""
    missing = [name for name in PACKAGES.get(command, []) if importlib.util.find_spec(name) is None]
    if missing:
        return {"missing": " or ".join(missing)}
    if command == "vllm-describe":
        from minvram_runner.serving.description import describe

        return {"servable": describe(request)}
    if command == "vllm-cache":
        from minvram_runner.serving.cache import size

        return {"cache": size(request["arguments"], request["usual_tokens_a_step"])}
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


def print_answer(command: str, request: str) -> None:
    try:
        reply = answer(command, json.loads(request))
    except Refusal as refusal:
        reply = {refusal.kind: str(refusal)}
    except Exception as error:  # noqa: BLE001 - whatever the user's libraries raise needs one line
        reply = {"unavailable": f"{'vLLM' if command.startswith('vllm') else 'transformers'} failed: {one_line(error)}"}
    print("\n" + json.dumps(reply), flush=True)


def main(command: str, *words: str) -> None:
    if command.startswith("vllm"):
        keep_to_this_machine()
    if command == "run":
        from minvram_runner import work

        work.run(json.loads(words[0]), dict(pair.split("=", 1) for pair in words[1:]))
    elif command == "vllm-serve":
        from minvram_runner.serving import server

        server.run(list(words))
    elif command == "vllm-load":
        from minvram_runner.serving import load

        load.run(dict(pair.split("=", 1) for pair in words))
    else:
        print_answer(command, words[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
