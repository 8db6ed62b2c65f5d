"""What the tests of estimates share. tests/estimate.sh installs what they need."""

import csv
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

START = "import torch\nfrom torch import nn\n"


class Folder:
    """A user's folder, in which minvram runs with a home of its own and no network."""

    def __init__(self, path):
        self.path, self.home = path / "work", path / "home"
        self.path.mkdir()
        self.home.mkdir()

    def write(self, script, name="job.py", start=START):
        """Writes a program. With the usual start, the first line of `script` is its third."""
        (self.path / name).write_text(start + textwrap.dedent(script).lstrip("\n"))

    def minvram(self, line, code=0, before=None, **variables):
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPYCACHEPREFIX")}
        environment = {**kept, "HOME": str(self.home), "HF_HUB_OFFLINE": "1", **variables}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "preexec_fn": before}
        done = subprocess.run(["minvram", *line.split()], cwd=self.path, env=environment, check=False, **options)
        assert done.returncode == code, done.stdout + done.stderr
        done.words = " ".join((done.stdout + done.stderr).split())
        return done

    def estimate(self, script, flags="", code=0, **variables):
        """Estimates `script`. The result also has its `row`, its `minimum` and what it `printed`."""
        self.write(script)
        out = self.home / f"out-{len(list(self.home.glob('out-*')))}"
        done = self.minvram(f"estimate --out {out} {flags} -- python3 job.py", code, **variables)
        (done.row,) = self.rows(out / "summary.csv")
        done.minimum = int(done.row["minimum_mib"] or 0)
        done.printed = (out / "logs/trial-001.log").read_text()
        return done

    def rows(self, name):
        return list(csv.DictReader((self.path / name).read_text().splitlines()))


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def root():
    return Path(__file__).parents[2]
