"""Asks vLLM how much cache one request takes.

Only a loaded model knows that: a layer may keep a window, a compressed state, or one of a fixed size. So the engine is
started with a budget that no card has, and is stopped once it has planned its cache, before it takes any of that.
"""

from __future__ import annotations

import gc
import os
from typing import Any, NoReturn

from ..errors import Unavailable

# The budget is so large that dividing it by the number of blocks gives a block's size to the byte.
BUDGET = 1 << 60


class Planned(BaseException):
    """Stops the engine, with its settings, its plan and its weights' size. vLLM would log an `Exception` as a crash."""


def size(words: list[str], usual_tokens_a_step: int) -> dict[str, Any]:
    """The cache of `vllm serve WORDS`. `src/models/serving.rs` describes the reply."""
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    from vllm.usage.usage_lib import UsageContext
    from vllm.v1.core import kv_cache_utils
    from vllm.v1.engine.llm_engine import LLMEngine

    from .arguments import engine_arguments

    def stop(settings: Any, plan: Any) -> NoReturn:
        raise Planned(settings, plan, weight_bytes())

    requests_that_fit = kv_cache_utils.get_max_concurrency_for_kv_cache_config
    kv_cache_utils.get_max_concurrency_for_kv_cache_config = stop
    tokens = tokens_a_step(engine_arguments(words), usual_tokens_a_step)
    smallest = ["--enforce-eager", "--max-num-seqs=1", f"--max-num-batched-tokens={tokens}"]
    engine = engine_arguments([*words, *smallest, f"--kv-cache-memory-bytes={BUDGET}"])
    try:
        LLMEngine.from_vllm_config(engine.create_engine_config(UsageContext.OPENAI_API_SERVER))
    except Planned as planned:
        settings, plan, weights = planned.args
    else:
        raise Unavailable("vLLM planned no cache for this model")

    def blocks_for(length: int) -> int:
        settings.model_config.max_model_len = length
        blocks: int = round(plan.num_blocks / requests_that_fit(settings, plan))
        return blocks

    longest, block = settings.model_config.max_model_len, settings.cache_config.block_size
    # For each number of blocks, the longest request that it holds.
    lengths = {blocks_for(length): length for length in [*range(block, longest, block), longest]}
    # An image must fit one step, and so must a block of a hybrid model.
    may_be_fewer = settings.scheduler_config.enable_chunked_prefill and not settings.model_config.is_multimodal_model
    return {
        "block_bytes": BUDGET // plan.num_blocks,
        "lengths": list(lengths.items()),
        "weight_bytes": weights,
        "tokens_a_step": {"start": min(block, tokens) if may_be_fewer else tokens, "end": tokens},
    }


def tokens_a_step(engine: Any, usual: int) -> int:
    """The user's `--max-num-batched-tokens`, or else the `usual` one, as far as vLLM raises it for this model."""
    from vllm.usage.usage_lib import UsageContext

    defaults = {UsageContext.OPENAI_API_SERVER: usual}
    engine.get_batch_defaults = lambda *_: (defaults, defaults)
    tokens: int = engine.create_engine_config(UsageContext.OPENAI_API_SERVER).scheduler_config.max_num_batched_tokens
    return tokens


def weight_bytes() -> int:
    """What the weights on the GPU take. Each version of vLLM keeps its model in another place."""
    import torch

    parameters = (each for each in gc.get_objects() if issubclass(type(each), torch.nn.Parameter))
    # With --cpu-offload-gb, some that say they are on the GPU are in host memory.
    weights = (each for each in parameters if each.is_cuda and not getattr(each, "_vllm_is_uva_offloaded", False))
    return sum({each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in weights}.values())
