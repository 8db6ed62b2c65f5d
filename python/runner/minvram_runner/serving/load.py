"""The load of a trial: `batch` clients that each send vLLM's server a request at the same moment."""

from __future__ import annotations

import asyncio
import random
import sys
from typing import Any

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

# How often the server is asked how many requests are running, in seconds.
POLL = 0.05


async def metrics(server: aiohttp.ClientSession) -> dict[str, Any]:
    """The server's statistics, by name."""
    async with server.get("/metrics", raise_for_status=True) as reply:
        families = text_string_to_metric_families(await reply.text())
    return {sample.name: sample for family in families for sample in family.samples}


async def ask(server: aiohttp.ClientSession, prompt: list[int], new_tokens: int) -> str | None:
    """Sends one request, and returns what was wrong with the answer.

    It samples, as chat models do by default, since that takes more memory than greedy decoding.
    """
    request = {"prompt": prompt, "max_tokens": new_tokens, "ignore_eos": True, "temperature": 1, "top_p": 0.9}
    async with server.post("/v1/completions", json=request) as reply:
        if not reply.ok:
            return f"vLLM answered {reply.status}: {(await reply.text())[:300]}"
        usage = (await reply.json())["usage"]
    if (usage["prompt_tokens"], usage["completion_tokens"]) != (len(prompt), new_tokens):
        return f"a request of {len(prompt)} tokens and {new_tokens} new ones was served only in part: {usage}"
    return None


async def send_all(port: int, vocabulary: int, batch: int, sequence_length: int, new_tokens: int, iterations: int) -> None:
    """Exits with the cause unless every request is served whole, with room of its own from start to end."""
    # Prompts that began alike would share their cache.
    tokens = random.Random(0)
    prompts = [tokens.choices(range(vocabulary // 8, vocabulary // 2), k=sequence_length) for _ in range(batch)]
    unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", **unlimited) as server:
        room = float((await metrics(server))["vllm:cache_config_info"].labels["kv_cache_max_concurrency"])
        if room < batch:
            sys.exit(f"vLLM's cache has room for only {room:.2f} of the {batch} requests, so some would wait")
        most = 0
        # vLLM reads only a few prompts in each step, so the first requests may end before the last begin. The next
        # time it finds the prompts in its cache, and all of them run together.
        for _ in range(iterations):
            clients = asyncio.gather(*(ask(server, prompt, new_tokens) for prompt in prompts))
            while not (await asyncio.wait([clients], timeout=POLL))[0]:
                most = max(most, int((await metrics(server))["vllm:num_requests_running"].value))
            # Every request has ended by now. One that was dropped would bury the cause under the server's complaints.
            if fault := next(filter(None, await clients), None):
                sys.exit(fault)
        if preempted := int((await metrics(server))["vllm:num_preemptions_total"].value):
            sys.exit(f"vLLM preempted a request for want of room, {preempted} times")
    seen = f" vLLM counted {most} running at once." if most > 1 else ""
    print(f"Served {batch} of {batch} requests, with none preempted.{seen}")


def run(values: dict[str, str]) -> None:
    asyncio.run(send_all(**{name: int(value) for name, value in values.items()}))
