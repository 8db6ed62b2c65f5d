"""Stands in for the parts of vLLM that minvram uses, on the fake GPU. The tests install it under vLLM's names.

Its model has 1,000 MiB of weights, and a block of its cache holds 16 tokens in 1 MiB. A config's `sliding_window` ends
a request's growth. As the real one does, it reads the free size, and takes a little more in some runs than in others.
"""

import argparse
import ctypes
import importlib
import json
import os
import random
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import gpu

MIB = 1 << 20
WEIGHTS = 1000
FlexibleArgumentParser = argparse.ArgumentParser
UsageContext = SimpleNamespace(OPENAI_API_SERVER=None)


def make_arg_parser(parser):
    parser.add_argument("model_tag")
    for flag in ["max-model-len", "max-num-seqs", "max-num-batched-tokens", "kv-cache-memory-bytes", "port"]:
        parser.add_argument(f"--{flag}", type=int)
    for flag in ["load-format", "dtype", "host", "kv-cache-dtype", "hf-token"]:
        parser.add_argument(f"--{flag}")
    for flag in ["enforce-eager", "skip-tokenizer-init"]:
        parser.add_argument(f"--{flag}", action="store_true")
    parser.add_argument("--tensor-parallel-size", "-tp", type=int, default=1)
    parser.add_argument("--gpu-memory-utilization", type=float, default=0.92)
    return parser


class AsyncEngineArgs(SimpleNamespace):
    @classmethod
    def from_cli_args(cls, settings):
        return cls(**vars(settings))

    def create_model_config(self):
        config = json.loads(Path(self.model_tag, "config.json").read_text())
        (architecture,) = config["architectures"]
        if not architecture.startswith(("Llama", "Bert")):
            raise ValueError(f"Model architectures ['{architecture}'] are not supported for now. Supported: ...")
        return SimpleNamespace(
            architecture=architecture,
            runner_type="pooling" if architecture.startswith("Bert") else "generate",
            max_model_len=self.max_model_len or config["max_position_embeddings"],
            window=config.get("sliding_window", 1 << 30),
            get_vocab_size=lambda: 32000,
            dtype="torch.bfloat16",
            quantization=config.get("quantised_with"),
            is_encoder_decoder=False,
            image_tokens=config.get("image_tokens", 0),
            is_multimodal_model="image_tokens" in config,
        )

    def get_batch_defaults(self, _):
        return {None: 8192}, {None: 1024}

    def create_engine_config(self, context):
        model = self.create_model_config()
        tokens = self.max_num_batched_tokens or max(self.get_batch_defaults(1)[0][context], model.image_tokens)
        assert tokens >= model.image_tokens, "an image does not fit one step"
        scheduler = SimpleNamespace(max_num_batched_tokens=tokens, enable_chunked_prefill=True)
        cache = SimpleNamespace(block_size=16)
        return SimpleNamespace(given=self, model_config=model, scheduler_config=scheduler, cache_config=cache)


def get_max_concurrency_for_kv_cache_config(settings, plan):
    model = settings.model_config
    return plan.num_blocks / -(-min(model.max_model_len, model.window) // 16)


class Parameter:
    is_cuda = True

    def untyped_storage(self):
        return SimpleNamespace(data_ptr=lambda: 1, nbytes=lambda: WEIGHTS * MIB)


nn = SimpleNamespace(Parameter=Parameter)


class LLMEngine:
    @staticmethod
    def from_vllm_config(settings):
        """Takes the engine's memory, and returns how many requests its cache holds."""
        given, length = settings.given, settings.model_config.max_model_len
        gpu.use_context()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        gpu.cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        assert free.value >= given.gpu_memory_utilization * total.value, "less is free than gpu-memory-utilization"
        gpu.tensors(f"keep:{WEIGHTS}")
        settings.tied_weights = [Parameter(), Parameter()]
        compiled = Path(os.environ.get("VLLM_CACHE_ROOT", Path.home()), "compiled")
        if not given.enforce_eager and not compiled.exists():
            gpu.tensors(f"temporary:{os.environ.get('TO_COMPILE', '20')}", "empty:0")
            compiled.parent.mkdir(exist_ok=True)
            compiled.touch()

        cache = given.kv_cache_memory_bytes
        if not cache:
            cache = int(given.gpu_memory_utilization * total.value) - (WEIGHTS + 100) * MIB
            print(f"Available KV cache memory: {cache / (1 << 30):.2f} GiB")
        plan = SimpleNamespace(num_blocks=cache // (MIB // 2 if given.kv_cache_dtype == "fp8" else MIB))
        room = importlib.import_module("vllm.v1.core.kv_cache_utils").get_max_concurrency_for_kv_cache_config(settings, plan)
        assert room >= 1, "the cache cannot hold one request"
        print(f"GPU KV cache size: {int(room * length):,} tokens\nMaximum concurrency for {length:,} tokens", flush=True)
        gpu.tensors(f"keep:{cache // MIB}", f"library:{2 * (given.max_num_seqs or 1) + 2 * random.randrange(2)}")
        return room


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


class Handler(BaseHTTPRequestHandler):
    one_at_a_time = threading.Lock()

    def do_GET(self):
        room, preempted = os.environ.get("ROOM", self.server.room), os.environ.get("PREEMPTED", "0")
        self.answer(
            f'vllm:cache_config_info{{block_size="16",kv_cache_max_concurrency="{room}"}} 1.0\n'
            f'vllm:num_requests_running{{engine="0"}} 1.0\n'
            f'# TYPE vllm:num_preemptions_total counter\nvllm:num_preemptions_total{{engine="0"}} {preempted}\n'
        )

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert len(request["prompt"]) + request["max_tokens"] <= self.server.length
        with self.one_at_a_time:
            try:
                gpu.tensors("temporary:100")
            except AssertionError:
                os._exit(1)
            kernel = ctypes.c_void_p()
            gpu.cuda.cuModuleGetFunction(ctypes.byref(kernel), None, b"0")
            assert not gpu.cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        new_tokens = int(os.environ.get("MOST_NEW_TOKENS", request["max_tokens"]))
        self.answer(json.dumps({"usage": {"prompt_tokens": len(request["prompt"]), "completion_tokens": new_tokens}}))

    def answer(self, text):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def main():
    assert sys.argv[1] == "serve"
    with Path("served").open("a") as served:
        print(json.dumps(sys.argv[1:]), file=served)
    given = AsyncEngineArgs.from_cli_args(make_arg_parser(argparse.ArgumentParser()).parse_args(sys.argv[2:]))
    settings = given.create_engine_config(None)
    room = LLMEngine.from_vllm_config(settings)
    server = Server(("127.0.0.1", given.port), Handler)
    server.room, server.length = room, settings.model_config.max_model_len
    # The real one, too, logs many lines as it is stopped.
    signal.signal(signal.SIGTERM, lambda *_: (print("Shutting down\n" * 20, flush=True), os._exit(0)))
    server.serve_forever()


if __name__ == "__main__":
    main()
