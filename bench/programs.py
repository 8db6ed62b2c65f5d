"""The real programs that the benchmarks measure, and how to start them."""

import argparse
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent.parent / "scenarios" / "workloads"


@dataclass
class Program:
    name: str
    source: str
    arguments: list[str] = field(default_factory=list)
    allocator: str = ""
    # A busy machine changes its need: it times its algorithms, or races its own pending frees or a deadline.
    needs_quiet_card: bool = False
    # What it prints only when all its work is on the GPU. Ballast goes by that; minvram is not told.
    whole_job: str = ""

    @property
    def is_compiled(self) -> bool:
        return self.source.endswith(".cu")

    def command(self, build: Path) -> list[str]:
        if not Path(self.source).suffix:  # a program on PATH
            return [self.source, *self.arguments]
        if self.is_compiled:
            return [str(build / Path(self.source).stem), *self.arguments]
        setting = ["env", f"PYTORCH_CUDA_ALLOC_CONF={self.allocator}"] if self.allocator else []
        return [*setting, sys.executable, str(WORKLOADS / self.source), *self.arguments]


def require_tools(parser: argparse.ArgumentParser, *binaries: str, needs_nvcc: bool) -> None:
    for tool in [*binaries, *(["nvcc"] if needs_nvcc else [])]:
        if not shutil.which(tool):
            parser.error(f"{tool} was not found")


def compile_program(source: str, build: Path) -> None:
    flags = ["--default-stream", "per-thread", "-lcuda"] if source == "ways.cu" else []
    output = build / Path(source).stem
    subprocess.run(["nvcc", "-arch=native", WORKLOADS / source, "-o", output, *flags], check=True)
