"""The plugin does nothing unasked, and never passes a test that it could not measure."""

import re

import pytest

MARKED = """
    @pytest.mark.vram("1GiB")
    def test_marked():
        pass

    @pytest.mark.vram("1GiB")
    @pytest.mark.skip
    def test_skipped():
        pass

    def test_plain():
        pass
"""
NO_GPU = {"FAKE_GPU_INIT_ERROR": "100"}
UNTOUCHED = """
    import os
    def test_it():
        assert "LD_PRELOAD" not in os.environ
        assert "minvram.plugin" in sys.modules and not {"minvram.start", "minvram.helper", "minvram.measuring"} & set(sys.modules)
"""


def test_the_documented_options_are_those_of_the_help(project, root):
    documented = re.findall(r"(?m)^\| `(--[a-z-]+)", (root / "docs/reference/pytest.md").read_text())
    assert documented == re.findall(r"(?m)^  (--vram[a-z-]*)", project.run("pytest", "--help"))


def test_unasked_it_loads_and_prints_nothing(project):
    project.suite(UNTOUCHED)
    assert "GPU" not in project.pytest()


def test_vram_off_overrules_options_and_markers(project):
    project.suite(MARKED + UNTOUCHED)
    assert "GPU" not in project.pytest("--vram-baseline=missing.toml", "--vram-off", "--strict-markers")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--vram-baseline", "missing.toml"], "record one with --vram-update"),
        (["--vram-update"], "need a file"),
        (["--vram-baseline=test_it.py/vram.toml", "--vram-update"], "test_it.py/vram.toml"),
        (["--vram-baseline=vram.toml", "--vram-update", "--vram-tolerance=5"], "it has no unit"),
    ],
)
def test_a_bad_option_is_refused(project, arguments, cause):
    project.suite(MARKED)
    assert cause in project.pytest(*arguments, code=4)


@pytest.mark.parametrize("more", [[], ["-n2"]], ids=["plain", "xdist"])
def test_with_no_gpu_options_are_refused_and_marked_tests_fail(project, more):
    project.suite(MARKED)
    assert "minvram: no GPU" in project.pytest("--vram", *more, code=4, **NO_GPU)
    project.pytest(*more, code=1, **NO_GPU)
    ((name, text),) = project.failures().items()
    assert name == "test_marked"
    assert text.startswith("minvram could not measure this test: no GPU")


def test_within_a_program_that_has_started_cuda_it_fails(project):
    project.suite(MARKED)
    script = "import gpu, pytest, sys; gpu.use_context(); sys.exit(pytest.main(sys.argv[1:]))"
    assert "called from another program" in project.run("python", "-c", script, "--vram", code=4)
    assert "1 failed, 1 passed" in project.run("python", "-c", script, code=1)


def test_a_worker_that_has_started_cuda_is_not_passed(project):
    project.suite(MARKED)
    project.write("early.py", "import gpu\ngpu.use_context()\n")
    project.pytest("--vram", "-p", "early")
    project.pytest("--vram", "-p", "early", "-n1", code=1)
    assert ["CUDA was already started" in text for text in project.failures().values()] == [True, True]


def test_a_child_out_of_sight_fails_its_own_test(project):
    project.suite("""
        @pytest.fixture
        def hidden():
            script = "import gpu; gpu.use_context(); print(flush=True); input()"
            with subprocess.Popen(["env", "-u", "LD_PRELOAD", sys.executable, "-c", script], stdin=-1, stdout=-1) as child:
                yield child.stdout.readline()
        def test_hidden(hidden):
            pass
        def test_next():
            tensors("keep:2")
    """)
    project.pytest("--vram", code=1)
    ((name, text),) = project.failures().items()
    assert name == "test_hidden"
    assert "out of minvram's sight" in text


def test_once_the_helper_is_killed_no_test_passes(project):
    project.suite("""
        import os
        def test_killing():
            ledger = os.environ["MINVRAM_LEDGER"]
            os.kill(int(ledger.split("/")[2]), 9)
            while os.path.exists(ledger):
                pass
        def test_next():
            pass
    """)
    project.pytest("--vram", code=1)
    assert ["has been stopped" in text for text in project.failures().values()] == [True, True]


def test_starting_again_keeps_the_arguments_the_folder_and_the_environment(project):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error\n")
    project.suite("""
        import os
        os.environ["TIMES"] += "x"
        os.chdir("lib")
        @pytest.mark.vram("1MiB")
        def test_it():
            assert (sys.flags.dev_mode, os.environ["TIMES"]) == (True, "=x")
    """)
    assert "1 passed" in project.run("python", "-X", "dev", "-m", "pytest", "-k", "test_it or nothing", TIMES="=")


@pytest.mark.parametrize("more", [[], ["-n1"]], ids=["plain", "xdist"])
def test_a_run_that_starts_again_for_a_marker_tidies_up_first(project, more):
    project.write("conftest.py", """
        import atexit, os
        def note(word):
            if "PYTEST_XDIST_WORKER" not in os.environ:
                print(word, file=open("log", "a"), flush=True)
        def pytest_sessionstart():
            note("start")
            atexit.register(note, "exit")
        def pytest_unconfigure():
            note("end")
    """)
    project.suite(MARKED)
    project.pytest(*more)
    assert project.read("log").split() == ["start", "end", "exit"] * 2


@pytest.mark.parametrize("other", ["", MARKED], ids=["alone", "beside_a_marker"])
def test_a_marker_that_comes_too_late_is_not_ignored(project, other):
    project.suite(other + "\n    def test_late(request):\n        request.applymarker(pytest.mark.vram('1GiB'))\n")
    project.pytest(code=1)
    assert "Run pytest with --vram" in project.failures()["test_late"]
    project.pytest("--vram")


def test_a_test_may_mock_the_standard_library_and_has_no_child_that_it_did_not_start(project):
    project.suite("""
        import json, os
        def test_mocks(monkeypatch):
            tensors("keep:6")
            for module, name in [(os, "read"), (os, "write"), (json, "loads"), (json, "dumps")]:
                monkeypatch.setattr(module, name, None)
        def test_children():
            pytest.raises(ChildProcessError, os.waitpid, -1, os.WNOHANG)
    """)
    assert project.figures() == {"test_mocks": 6, "test_children": 0}


def test_options_may_come_from_the_configuration(project):
    project.write("pytest.ini", "[pytest]\naddopts = --vram\n")
    project.suite("def test_it():\n    tensors('keep:6')\n")
    project.pytest()
    assert project.properties("test_it") == {"vram_mib": 6}
    assert "1 test collected" in project.pytest("--collect-only", **NO_GPU)


def test_a_pytest_within_a_test_is_only_a_child(project):
    project.write("inner.py", "import gpu\ndef test_inner():\n    gpu.tensors('keep:10')\n")
    project.suite("def test_it():\n    subprocess.run(['pytest', 'inner.py'], check=True)\n")
    assert project.figures() == project.figures("-n1") == {"test_it": 536}


def test_under_the_minvram_command_markers_get_a_warning(project):
    project.suite(MARKED + "        use_context()\n")
    assert "vram markers are not checked" in project.run("minvram", "run", "--cap", "1GiB", "--", "pytest")
    assert "measured twice" in project.run("minvram", "run", "--cap", "1GiB", "--", "pytest", "--vram", code=125)


def test_ctrl_c_keeps_the_figures_so_far(project):
    project.suite("""
        import os, signal, time
        # A job in the background starts with Ctrl-C ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def test_first():
            tensors("keep:6")
        def test_stopped():
            os.killpg(0, signal.SIGINT)
            time.sleep(100)
    """)
    in_its_own_group = "import os, sys; os.setsid(); os.execvp('pytest', sys.argv)"
    project.run("python", "-c", in_its_own_group, "--vram-baseline=vram.toml", "--vram-update", code=2)
    assert "mib = 6\n" in project.read("vram.toml")
