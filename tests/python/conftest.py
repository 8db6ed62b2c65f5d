"""What the tests of the wheel share. tests/wheel.sh installs it, and builds the fakes."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from junitparser import JUnitXml, Properties

ROOT = Path(__file__).parents[2]
FAKES = Path(os.environ["MINVRAM_FAKES"])
PREAMBLE = "import subprocess, sys, pytest\nfrom gpu import allocate, free, tensors, use_context\n"


class Project:
    """A user's folder, on a machine with a fake GPU of its own."""

    def __init__(self, folder):
        self.folder = folder / "project"
        self.folder.mkdir()
        (folder / "card").mkdir()
        # The fake driver's module must look like an installed package, or it would own all memory.
        packages = folder / "site-packages"
        packages.mkdir()
        (packages / "gpu.py").write_bytes((ROOT / "tests/programs/gpu.py").read_bytes())
        (self.folder / "lib").symlink_to(FAKES / "lib")
        self.environment = {
            "PATH": f"{os.environ['PATH']}:{FAKES}",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "LD_LIBRARY_PATH": str(FAKES),
            "FAKE_GPU_FOLDER": str(folder / "card"),
            "PYTHONPATH": f"{packages}:{self.folder}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "COLUMNS": "200",
        }

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))

    def read(self, name):
        return (self.folder / name).read_text()

    def suite(self, text):
        self.write("test_it.py", PREAMBLE + textwrap.dedent(text))

    def run(self, *command, code=0, folder=".", **variables):
        """Runs a command that must exit with `code`, and returns all that it printed."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment = {**self.environment, **variables}
        done = subprocess.run(command, cwd=self.folder / folder, env=environment, timeout=300, check=False, **options)
        assert done.returncode == code, done.stdout
        return done.stdout

    def pytest(self, *arguments, **more):
        return self.run("pytest", "--junitxml=junit.xml", *arguments, **more)

    def cases(self, file="junit.xml"):
        return {case.name: case for suite in JUnitXml.fromfile(str(self.folder / file)) for case in suite}

    def properties(self, test):
        return {it.name: int(it.value) for it in self.cases()[test].child(Properties) or []}

    def failures(self):
        return {name: case.result[0].text for name, case in self.cases().items() if not (case.is_passed or case.is_skipped)}

    def figures(self, *arguments, **more):
        self.pytest("--vram", *arguments, **more)
        return {name: self.properties(name)["vram_mib"] for name in self.cases()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def wheel():
    (only,) = Path(os.environ["MINVRAM_WHEELS"]).glob("minvram-*.whl")
    return str(only)
