"""What the tests of the model runner share. tests/transformers.sh installs what they need."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "python/runner"))


@pytest.fixture
def write(tmp_path):
    """Writes a model's config into a folder, and returns its path."""

    def write(fields, name="tiny"):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "config.json").write_text(json.dumps(fields))
        return tmp_path / name / "config.json"

    return write


@pytest.fixture
def minvram(tmp_path):
    """Runs minvram on the CPU, with a cache of its own and no network."""

    def minvram(line, code=0, folder=".", **variables):
        kept = {name: os.environ[name] for name in ("PATH", "OMP_NUM_THREADS", "PYTHONPYCACHEPREFIX")}
        environment = {**kept, "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", **variables}
        words = ["minvram", *line.split(), "--device", "cpu"]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(words, cwd=tmp_path / folder, env=environment, check=False, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return minvram
