"""The wheel and the archive work where there is no Rust."""

import json
import re
import shutil
import sys
from importlib import metadata

import pytest

FIND = ["find", "--json", "--out", "found", "--", "workload", "context", "alloc:100"]


def minimum(output):
    return json.loads(output[output.index("[\n") : output.rindex("\n]") + 2])[0]["minimum_mib"]


def test_demo_and_find_need_no_rust(project):
    assert not shutil.which("cargo") and not shutil.which("rustc")
    project.run("minvram", "demo", "--out", "demo", LD_LIBRARY_PATH="")
    assert "<html" in project.read("demo/report.html")
    assert minimum(project.run("minvram", *FIND)) == 526 + 100


@pytest.mark.portable
def test_one_wheel_serves_every_python_with_no_dependency(wheel):
    assert re.search("-py3-none-.*manylinux2014", wheel)
    assert metadata.metadata("minvram")["Requires-Python"] == ">=3.9"
    assert metadata.requires("minvram") is None


@pytest.mark.portable
def test_the_binary_and_the_preloaded_library_ask_for_no_glibc_after_2_17(project):
    project.run("minvram", "run", "--cap", "1GiB", "--", "sh", "-c", "cat $LD_PRELOAD > preload.so; workload context")
    for file in [shutil.which("minvram"), "preload.so"]:
        versions = re.findall(r"GLIBC_2\.(\d+)", project.run("readelf", "--version-info", file))
        assert max(map(int, versions)) <= 17


def test_uv_runs_and_installs_it(project, wheel):
    uv = ["--offline", "--python", sys.executable]
    assert minimum(project.run("uvx", *uv, "--from", wheel, "minvram", *FIND)) == 626
    project.run("uv", "tool", "install", *uv, wheel, UV_TOOL_BIN_DIR="bin")
    assert project.run("bin/minvram", "--version") == f"minvram {metadata.version('minvram')}\n"


@pytest.mark.portable
def test_the_archive_has_the_binary_alone(project, root):
    (archive,) = root.glob("target/wheels/minvram-*.tar.gz")
    assert project.run("tar", "xvf", archive) == "minvram\n"
    assert minimum(project.run("./minvram", *FIND)) == 626


def test_the_plugin_and_the_api_run_on_the_oldest_python_and_pytest(project, root, wheel):
    oldest = root / "target/pythons/3.9/bin/python"
    if not oldest.exists():
        pytest.skip(".ci/run installs Python 3.9, with pytest 7")
    project.run(oldest, "-m", "pip", "install", "--no-index", "--target", "../site-packages", wheel)
    project.suite("@pytest.mark.vram('8MiB')\ndef test_it():\n    tensors('keep:10')\n")
    output = project.run(oldest, "-m", "pytest", code=1)
    assert "pytest-7.0" in output
    assert "+10 MiB at test_it.py:5 in test_it" in output
    script = "import minvram; print(minvram.find('workload context', repeats=1).minimum_mib)"
    assert project.run(oldest, "-c", script) == "526\n"
