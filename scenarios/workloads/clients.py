"""A load for a server with OpenAI's API: 8 greedy completions, 4 at a time. It fails if any of them does.

clients.py PORT MODEL [--ban-below ID]
"""
import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException

REQUESTS, AT_A_TIME, NEW_TOKENS = 8, 4, 16
TEXT = "the cat sat on the mat and the dog lay by the door . " * 22


def complete(port: int, model: str, ban_below: int, number: int) -> int:
    """Returns how many tokens the server made."""
    # Each prompt starts differently, so that a cache of prefixes saves no work.
    request = {"model": model, "prompt": f"{number} {TEXT}", "max_tokens": NEW_TOKENS, "temperature": 0}
    if ban_below:
        request["logit_bias"] = {str(token): -100 for token in range(ban_below)}
    try:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/v1/completions", json.dumps(request), {"Content-Type": "application/json"})
            response = connection.getresponse()
            body = response.read().decode(errors="replace")
    except (OSError, HTTPException) as error:
        raise SystemExit(f"request {number}: {error}") from error
    if response.status != 200:
        raise SystemExit(f"request {number}: status {response.status}: {body}")
    tokens: int = json.loads(body).get("usage", {}).get("completion_tokens", 0)
    if not tokens:
        raise SystemExit(f"request {number}: no tokens: {body}")
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("model")
    parser.add_argument("--ban-below", type=int, default=0, metavar="ID", help="ask for no token with a lower id")
    args = parser.parse_args()

    start = time.perf_counter()
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        tokens = sum(pool.map(partial(complete, args.port, args.model, args.ban_below), range(REQUESTS)))
    seconds = time.perf_counter() - start
    print(f"{tokens} tokens in {REQUESTS} answers")
    print(f"{tokens / seconds:.1f} tokens a second")


if __name__ == "__main__":
    main()
