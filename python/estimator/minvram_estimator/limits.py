"""Ends the run, with its cause, when a program uses the GPU in a way that cannot be estimated."""

from __future__ import annotations

import builtins
import importlib.machinery
import mmap
import os
import sys
import threading
import traceback
from types import BuiltinFunctionType, ModuleType
from typing import Any, NoReturn

from . import stacks, steps
from .imports import after_import

OTHER_FRAMEWORKS = {
    "jax",
    "tensorflow",
    "cupy",
    "pycuda",
    "warp",
    "taichi",
    "paddle",
    "onnxruntime",
    "tensorrt",
    "vllm",
    "sglang",
    "llama_cpp",
    "ctranslate2",
    "faster_whisper",
    "cudf",
    "cuml",
    "deepspeed",
}
# Every compiled module with kernels of CUDA's calls this function.
SIGN_OF_KERNELS = b"__cudaRegisterFatBinary"


def require_the_first_gpu(device: Any) -> None:
    if device.index:
        steps.refuse(f"it uses a second GPU, {device}")


def refuse_extension(name: str) -> NoReturn:
    steps.refuse(f"it calls {name}, a compiled CUDA extension")


def refusing(cause: str) -> Any:
    return lambda *arguments, **options: steps.refuse(cause)


def watch_for_other_frameworks() -> None:
    """A package may import one only to see that it is there, so only the user's own imports count."""
    usual = builtins.__import__

    def checked(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        module = usual(name, globals, locals, fromlist, level)
        is_numbas = name == "numba.cuda" or (name == "numba" and "cuda" in (fromlist or ()))
        package = name.partition(".")[0]
        is_another = (package in OTHER_FRAMEWORKS or is_numbas) and level == 0
        if is_another and stacks.is_the_users(sys._getframe(1).f_code.co_filename):
            steps.refuse(f"it imports {package}, and only PyTorch's memory can be estimated")
        return module

    builtins.__import__ = checked


def watch_for_the_driver(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "ctypes.dlopen" and os.path.basename(str(arguments[0])).startswith(("libcuda.", "libcudart.")):
        callers = (frame.f_code.co_filename for frame in stacks.python_frames())
        if stacks.is_the_users(next((it for it in callers if "/ctypes/" not in it), "<frozen>")):
            steps.refuse("it calls CUDA itself, and only PyTorch's memory can be estimated")


def watch_for_extensions() -> None:
    """Such a module may be imported and never used, so only a call of it ends the run."""
    loader = importlib.machinery.ExtensionFileLoader
    execute = loader.exec_module

    def execute_and_guard(self: Any, module: ModuleType) -> None:
        execute(self, module)
        if "torch" not in sys.modules or module.__name__.startswith(("torch.", "torchvision.", "triton.")):
            return
        with open(self.path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
            has_kernels = contents.find(SIGN_OF_KERNELS) >= 0
        for name, value in list(vars(module).items()) if has_kernels else []:
            if isinstance(value, BuiltinFunctionType):
                setattr(module, name, refusing(f"it calls {module.__name__}.{name}, a compiled CUDA extension"))

    loader.exec_module = execute_and_guard  # type: ignore[method-assign]


def guard_builds(cpp_extension: Any) -> None:
    def guarded(build: Any) -> Any:
        def build_unless_for_cuda(name: str, *arguments: Any, **options: Any) -> Any:
            is_inline = build.__name__ == "load_inline"
            sources = [*arguments[1:2], options.get("cuda_sources")] if is_inline else []
            if any(sources) or options.get("with_cuda") or ".cu'" in repr((arguments, options)):
                steps.refuse(f"it builds {name}, a compiled CUDA extension")
            return build(name, *arguments, **options)

        return build_unless_for_cuda

    cpp_extension.load, cpp_extension.load_inline = guarded(cpp_extension.load), guarded(cpp_extension.load_inline)


def guard_triton(triton: Any) -> None:
    triton.runtime.KernelInterface.__getitem__ = refusing("it launches a Triton kernel")


def guard_processes(distributed: Any) -> None:
    if not distributed.is_available():
        return
    begin = distributed.init_process_group

    def begin_alone(backend: Any = None, *arguments: Any, **options: Any) -> None:
        if max(int(os.environ.get("WORLD_SIZE", "1")), options.get("world_size", 1)) > 1:
            steps.refuse("it uses several processes, each for a GPU of its own")
        if "gloo" not in str(backend):
            steps.refuse("it uses NCCL, whose memory cannot be estimated. Run it without a process group")
        begin(backend, *arguments, **options)

    distributed.init_process_group = begin_alone


def run_uncompiled(torch: Any) -> None:
    def as_it_is(model: Any = None, **options: Any) -> Any:
        # Packages wrap functions that the program may never call.
        if (
            isinstance(model, torch.nn.Module)
            or stacks.is_the_users(sys._getframe(1).f_code.co_filename)
            or hasattr(model, "__self__")
        ):
            steps.note("compiled")
        if isinstance(model, torch.nn.Module):
            # This gives it the wrapper that a compiled model has, with its `_orig_mod`.
            return torch.compiler.disable(model)
        return as_it_is if model is None else model

    torch.compile = as_it_is


def guard_quantisers(quantisers: Any) -> None:
    cause = "it loads a quantised model, whose kernels cannot run here. Estimate that model with --model"
    for name in ("AutoHfQuantizer", "DiffusersAutoQuantizer"):
        if hasattr(quantisers, name):
            getattr(quantisers, name).from_config = refusing(cause)


def watch_threads() -> None:
    """A program exits 0 though one of its threads has died. If that was in PyTorch, its work is missing."""
    usual = threading.excepthook

    def report(failure: Any) -> None:
        usual(failure)
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(failure.exc_traceback)]
        if failure.exc_type is not SystemExit and any(
            it.startswith(stacks.OWN_FOLDER + "/tensors") or "/torch/" in it for it in files
        ):
            steps.refuse(f"one of its threads failed with {failure.exc_type.__name__}, and its log says where")

    threading.excepthook = report


def guard_exports(export: Any) -> None:
    export.export = refusing("it exports a graph, which takes a real device. Leave that step out")


def install() -> None:
    watch_threads()
    after_import("torch.export", guard_exports)
    watch_for_other_frameworks()
    watch_for_extensions()
    sys.addaudithook(watch_for_the_driver)
    after_import("torch", run_uncompiled)
    after_import("torch.distributed", guard_processes)
    after_import("torch.utils.cpp_extension", guard_builds)
    after_import("triton", guard_triton)
    after_import("transformers.quantizers.auto", guard_quantisers)
    after_import("diffusers.quantizers.auto", guard_quantisers)
