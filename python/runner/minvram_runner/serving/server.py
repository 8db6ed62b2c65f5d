"""The server of a trial: `vllm serve`, as it starts for the first time on a machine."""

from __future__ import annotations

import os
import shutil
import sys
from importlib.metadata import distribution
from pathlib import Path

from . import users_caches


def forget_earlier_starts() -> None:
    """Has vLLM compile and tune the model anew, which takes memory of its own, and which every deployment does once.

    What takes only time stays cached: the kernels that are built on the host, and vLLM's notes on each architecture.
    """
    usual = Path(os.environ.get("VLLM_CACHE_ROOT") or users_caches() / "vllm").expanduser()
    own = Path(os.environ["MINVRAM_DIR"], "vllm")
    if (usual / "modelinfos").is_dir():
        shutil.copytree(usual / "modelinfos", own / "modelinfos")
    os.environ.setdefault("TRITON_CACHE_DIR", str(usual / "triton"))
    os.environ.setdefault("DG_JIT_CACHE_DIR", str(usual / "deep_gemm"))
    os.environ.update(VLLM_CACHE_ROOT=str(own), TORCHINDUCTOR_CACHE_DIR=str(own / "inductor"), TRITON_CACHE_AUTOTUNING="0")


def run(words: list[str]) -> None:
    """Does just what the `vllm` program does, which may not be on PATH."""
    forget_earlier_starts()
    (program,) = distribution("vllm").entry_points.select(group="console_scripts", name="vllm")
    sys.argv = ["vllm", "serve", *words]
    sys.exit(program.load()())
