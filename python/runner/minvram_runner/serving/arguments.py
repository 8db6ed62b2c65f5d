"""Reads the arguments of `vllm serve` with vLLM's own parser, which knows their short forms and `--config` files."""

from __future__ import annotations

import argparse
from contextlib import redirect_stderr
from io import StringIO
from typing import Any

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser

from ..errors import Mistake

SETS_THE_CACHE = "minvram sizes the cache for the parameters batch, sequence_length and new_tokens"
NEEDS_ONE_GPU = "it spreads the model over several GPUs, and --runtime vllm measures one. Measure your own vllm serve command"
HOLDS_REQUESTS_BACK = "it would keep requests waiting"
# The arguments that the user may not give, each with the reason.
REFUSED = {
    "max_model_len": "set the parameters sequence_length and new_tokens",
    "max_num_seqs": "set the parameter batch",
    "dtype": "set the parameter dtype",
    "load_format": "set the parameter weights",
    "model": "name the model with minvram's own --model",
    **dict.fromkeys(["kv_cache_memory_bytes", "num_gpu_blocks_override", "gpu_memory_utilization"], SETS_THE_CACHE),
    "enable_extensible_kv_cache": SETS_THE_CACHE,
    **dict.fromkeys(["tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"], NEEDS_ONE_GPU),
    "prefill_context_parallel_size": NEEDS_ONE_GPU,
    **dict.fromkeys(["watermark", "max_num_active_seqs"], HOLDS_REQUESTS_BACK),
    **dict.fromkeys(
        ["host", "port", "uds", "api_key", "ssl_keyfile", "ssl_certfile", "headless", "grpc"],
        "minvram reaches the server on a private port of its own, and this changes no memory",
    ),
    "disable_log_stats": "minvram reads those statistics, to see that no request was preempted",
}


def parse(words: list[str]) -> argparse.Namespace:
    """The settings that `vllm serve WORDS` has. The first word is the model."""
    parser = FlexibleArgumentParser(prog="vllm")
    make_arg_parser(parser.add_subparsers().add_parser("serve"))
    try:
        with redirect_stderr(StringIO()) as complaint:
            settings: argparse.Namespace = parser.parse_args(["serve", *words])
    except SystemExit:
        cause = complaint.getvalue().rpartition("error: ")[2].strip()
        raise Mistake(f"vLLM does not take --engine-args: {cause[:300] or 'they start no server'}") from None
    return settings


def refuse_what_minvram_sets(model: str, own: list[str]) -> None:
    """Fails if the user's `own` arguments change anything of `REFUSED`."""
    # A flag that is given its default value shows only after one that has changed it.
    for start in [[model], [model, "--gpu-memory-utilization=0.01", "--dtype=float32"]]:
        usual, chosen = vars(parse(start)), vars(parse([*start, *own]))
        for name, reason in REFUSED.items():
            if usual.get(name) != chosen.get(name):
                raise Mistake(f"--engine-args cannot have --{name.replace('_', '-')}: {reason}")


def engine_arguments(words: list[str]) -> Any:
    """What vLLM's server would hand to its engine."""
    settings = parse(words)
    settings.model = words[0]
    return AsyncEngineArgs.from_cli_args(settings)
