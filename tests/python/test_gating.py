"""Budgets and baselines."""

import re

import pytest

GATE = ["--vram-baseline", "vram.toml"]
UPDATE = [*GATE, "--vram-update"]
MODEL = """
    from gpu import tensors
    def load():
        tensors("keep:100")
    def forward():
        tensors("temporary:{}")
"""
SUITE = """
    import model
    def test_large():
        tensors("temporary:3000")
    def test_model():
        model.load()
        model.forward()
    def test_no_gpu():
        pass
"""


@pytest.fixture
def recorded(project):
    project.write("model.py", MODEL.format(50))
    project.suite(SUITE)
    assert "Wrote the figures of 2 tests" in project.pytest(*UPDATE)
    return project


def test_an_update_writes_what_the_first_release_did(recorded, root):
    assert recorded.read("vram.toml") == (root / "tests/fixtures/vram-format-1.toml").read_text()


@pytest.mark.parametrize("more", [[], ["-n2"]], ids=["plain", "xdist"])
def test_growth_under_a_larger_test_fails_that_test_and_names_the_function(project, root, more):
    project.write("vram.toml", (root / "tests/fixtures/vram-format-1.toml").read_text())
    project.write("model.py", MODEL.format(950))
    project.suite(SUITE)
    project.pytest(*GATE, *more, code=1)
    assert project.failures() == {
        "test_model": "GPU memory grew by 900 MiB: this test adds 1050 MiB, and its limit is 166 (the baseline's 150 plus 16).\n"
        "  +900 MiB at model.py:6 in forward\n"
        "If that is meant, run pytest with --vram-update."
    }
    assert project.properties("test_model") == {"vram_mib": 1050, "vram_baseline_mib": 150}


@pytest.mark.parametrize(("mib", "tolerance", "code"), [(66, None, 0), (68, None, 1), (52, "0", 1), (80, "20%", 0)])
def test_the_tolerance_is_exact(recorded, mib, tolerance, code):
    recorded.write("model.py", MODEL.format(mib))
    recorded.pytest(*GATE, *([f"--vram-tolerance={tolerance}"] if tolerance else []), code=code)
    assert list(recorded.failures()) == ["test_model"] * code


def test_new_tests_and_shrunken_ones_are_named(recorded):
    recorded.suite(SUITE.replace("3000", "1000") + "    def test_new():\n        tensors('keep:8')\n")
    output = recorded.pytest(*GATE)
    assert "Add them with --vram-update:\n  test_it.py::test_new (8 MiB)\n" in output
    assert "grow back until --vram-update:\n  test_it.py::test_large (1000 MiB)\n" in output


def test_a_test_that_has_left_the_gpu_fails_until_an_update_drops_it(recorded):
    recorded.suite(SUITE.replace('tensors("temporary:3000")', "pass"))
    recorded.pytest(*GATE, code=1)
    assert "no longer uses the GPU" in recorded.failures()["test_large"]
    recorded.pytest(*UPDATE)
    assert "test_large" not in recorded.read("vram.toml")


def test_an_update_keeps_comments_other_tests_and_the_figures_of_failures(recorded):
    before = recorded.read("vram.toml").replace("mib = 150\n", "mib = 150  # agreed\n")
    recorded.write("vram.toml", before)
    recorded.suite(SUITE.replace('3000")', '10"); assert False'))
    assert "Left out 1 test that did not pass" in recorded.pytest(*UPDATE, "-n2", code=1)
    recorded.pytest(*UPDATE, "-k", "model")
    assert recorded.read("vram.toml") == before


@pytest.mark.parametrize(
    "body",
    [
        "def test_large(subtests):\n    with subtests.test():\n        assert False\n",
        "def test_large(request):\n    request.addfinalizer(lambda: 1 / 0)\n",
    ],
    ids=["subtest", "teardown"],
)
def test_an_update_keeps_the_entry_of_a_test_that_failed_in_any_part(recorded, body):
    before = recorded.read("vram.toml")
    recorded.suite(body)
    recorded.pytest(*UPDATE, code=1)
    assert recorded.read("vram.toml") == before


@pytest.mark.parametrize("marker", ["flaky(reruns=1)", "xfail", "xfail(strict=True)"])
def test_no_rerun_and_no_xfail_hides_growth(recorded, marker):
    recorded.suite(f"""
        import functools
        load = functools.cache(lambda: tensors("keep:900"))
        @pytest.mark.{marker}
        def test_model():
            load()
            tensors("temporary:20")
    """)
    assert "GPU memory grew by 770 MiB" in recorded.pytest(*GATE, code=1)


def test_a_baseline_outside_the_project_changes_no_id(recorded):
    recorded.write("pytest.ini", "")
    recorded.write("../vram.toml", recorded.read("vram.toml"))
    recorded.write("model.py", MODEL.format(950))
    assert "grew by 900 MiB" in recorded.pytest("--vram-baseline", "../vram.toml", code=1)


def test_another_root_folder_does_not_make_every_test_new(recorded):
    recorded.pytest(*GATE, "--rootdir=..", code=1)
    assert 'the baseline has it as "test_it.py::test_model"' in recorded.failures()["test_model"]


def test_each_model_of_gpu_has_its_own_figures(recorded):
    assert "do not apply to Other" in recorded.pytest(*GATE, code=4, FAKE_GPU_NAMES="Other")
    recorded.pytest(*UPDATE, FAKE_GPU_NAMES="Other")
    for output in [recorded.pytest(*GATE), recorded.pytest(*GATE, FAKE_GPU_NAMES="Other")]:
        assert "New to the baseline" not in output


@pytest.mark.parametrize("arguments", [GATE, UPDATE], ids=["gate", "update"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("format = 1\n<<<<<<< HEAD\n", "vram.toml:2: this is an unresolved merge conflict"),
        ("format = 1\n[test.a.b]\nmib = -1\n", "vram.toml:3: the baseline is damaged"),
        ("format = 1\n[test.a.b]\n", "missing field `mib`"),
        ("format = 2\n", "upgrade it"),
        ("[tool.other]\n", "this is no baseline"),
    ],
)
def test_a_damaged_baseline_is_refused_and_left_as_it_is(project, arguments, text, cause):
    project.write("vram.toml", text)
    project.suite("def test_it():\n    open('ran', 'w')\n")
    assert cause in project.pytest(*arguments, code=4)
    assert project.read("vram.toml") == text
    assert not (project.folder / "ran").exists()


def test_any_name_of_a_test_finds_its_entry(project):
    project.write("pytest.ini", "[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = true\n")
    project.suite(r"""
        @pytest.mark.xdist_group("one")
        @pytest.mark.parametrize("name", ['a"b\\c.d', "x\ny", "名前@1", "'''"])
        def test_it(name):
            tensors("temporary:8")
    """)
    project.pytest(*UPDATE, "-n2", "--dist=loadgroup")
    project.pytest(*GATE)
    assert [project.properties(name)["vram_baseline_mib"] for name in project.cases()] == [8] * 4


BUDGETS = """
    import unittest

    @pytest.mark.vram("100MiB")
    def test_within():
        tensors("temporary:100")

    @pytest.mark.vram("100MiB")
    def test_over():
        tensors("temporary:102")

    @pytest.mark.vram(size="0.5GiB")
    class TestCase(unittest.TestCase):
        def test_inherited(self):
            subprocess.run(["workload", "context"], check=True)

    @pytest.mark.vram("1MiB")
    def test_broken():
        tensors("temporary:50")
        raise ValueError("its own fault")

    def test_unmarked():
        tensors("temporary:1000")
"""


@pytest.mark.parametrize("more", [[], ["-n2"], ["--vram"], UPDATE], ids=["alone", "xdist", "option", "update"])
def test_a_marker_is_a_budget(project, more):
    project.suite(BUDGETS)
    project.pytest(*more, code=1)
    failures = project.failures()
    assert "its own fault" in failures.pop("test_broken")
    assert failures == {
        "test_over": "GPU memory is 2 MiB over budget: this test adds 102 MiB, and may add 100.\n  +102 MiB at test_it.py:12 in test_over",
        "test_inherited": "GPU memory is 14 MiB over budget: this test adds 526 MiB, and may add 512.\n  +526 MiB at child processes",
    }
    assert project.properties("test_within") == {"vram_mib": 100, "vram_budget_mib": 100}


@pytest.mark.parametrize(("marker", "cause"), [("", "needs one size"), ("(2048)", "no unit"), ("('2G')", "ambiguous")])
def test_a_bad_marker_fails_its_test(project, marker, cause):
    project.suite(f"@pytest.mark.vram{marker}\ndef test_it():\n    pass\n")
    project.pytest(code=1)
    assert cause in project.failures()["test_it"]


FALLS_BACK = """
    def test_falls_back():
        tensors("optional:{}", "temporary:10")
    def test_gives_up():
        tensors("optional:{}")
        if {}:
            pytest.skip("no room")
    def test_drops_its_cache():
        tensors("temporary:5000", "temporary:5002", "empty:0")
"""


@pytest.mark.parametrize("more", [[], ["-n2", "-k", "not cache"]], ids=["plain", "xdist"])
def test_a_refusal_that_the_baseline_lacks_fails_that_test(project, more):
    project.suite(FALLS_BACK.format(100, 100, False))
    project.pytest(*UPDATE)
    project.suite(FALLS_BACK.format(9000, 9000, True))
    project.pytest(*GATE, *more, code=1)
    failures = project.failures()
    assert sorted(failures) == ["test_falls_back", "test_gives_up"]
    assert "went without:\n  +9000 MiB at test_it.py:5 in test_falls_back" in failures["test_falls_back"]
    project.pytest("--vram", *more)


def test_a_refusal_that_the_baseline_has_passes(project, root):
    project.suite(FALLS_BACK.format(9000, 9000, True))
    project.pytest(*UPDATE)
    assert project.read("vram.toml") == (root / "tests/fixtures/vram-with-refusals.toml").read_text()
    project.pytest(*GATE)
    project.suite(FALLS_BACK.format(9500, 9000, True))
    project.pytest(*GATE, code=1)
    assert list(project.failures()) == ["test_falls_back"]


def test_a_shared_fixtures_refusal_is_known_whichever_test_comes_first(project):
    suite = """
        @pytest.fixture(scope="session")
        def model():
            tensors("optional:{}")
        def test_one(model):
            tensors("temporary:10")
        def test_two(model):
            tensors("temporary:10")
    """
    project.suite(suite.format(100))
    project.pytest(*UPDATE)
    project.suite(suite.format(9000))
    project.pytest(*GATE, code=1)
    project.pytest(*UPDATE)
    project.pytest(*GATE, "-k", "two")


def test_a_budget_is_not_met_by_going_without(project):
    project.suite('@pytest.mark.vram("1GiB")\ndef test_it():\n    tensors("optional:9000")')
    project.pytest(code=1)
    assert "+9000 MiB" in project.failures()["test_it"]


SHARED = """
    @pytest.fixture(scope="session")
    def weights():
        tensors("keep:{}")
    @pytest.fixture(scope="module", params=["small"])
    def model(weights):
        tensors("keep:30")
    def test_one(model):
        tensors("temporary:10")
    def test_two(model):
        tensors("temporary:10")
"""


def test_an_update_writes_each_shared_fixture_as_an_entry(project, root):
    project.suite(SHARED.format(100))
    assert "of 2 tests and 2 shared fixtures to" in project.pytest(*UPDATE)
    assert project.read("vram.toml") == (root / "tests/fixtures/vram-with-fixtures.toml").read_text()


@pytest.mark.parametrize("more", [[], ["-n2"], ["-k", "two"]], ids=["plain", "xdist", "another_first"])
def test_a_shared_fixture_that_grows_fails_the_test_that_made_it(project, root, more):
    project.write("vram.toml", (root / "tests/fixtures/vram-with-fixtures.toml").read_text())
    project.suite(SHARED.format(100))
    project.pytest(*GATE, *more)
    project.suite(SHARED.format(3000))
    project.pytest(*GATE, *more, code=1)
    assert "grew by 2900 MiB: the shared fixture test_it.py::weights adds 3000 MiB" in min(project.failures().values())


def test_each_shared_fixture_has_a_name_of_its_own_that_shows_no_more_than_a_tests_id(project):
    project.suite("""
        @pytest.fixture(scope="session", params=["/home/me/secret", pytest.param((1,), id="two")], ids=["one", None])
        def declared():
            tensors("keep:10")
        @pytest.fixture(scope="session")
        def indirect():
            tensors("keep:10")
        @pytest.mark.parametrize("other", [1, 2])
        def test_declared(declared, other):
            pass
        @pytest.mark.parametrize("indirect", [{"a": 1}], indirect=True, ids=["small"])
        def test_named(indirect):
            pass
        @pytest.mark.parametrize("indirect", [{"a": 2}], indirect=True)
        def test_numbered(indirect):
            pass
        @pytest.mark.parametrize("indirect", [{"a": 3}], indirect=True)
        def test_numbered_too(indirect):
            pass
        class TestA:
            @pytest.fixture(scope="module")
            @classmethod
            def indirect(cls):
                tensors("keep:10")
            def test_it(self, indirect):
                pass
    """)
    project.pytest(*UPDATE)
    names = re.findall(r'test_it.py::(\S+) \(fixture\)', project.read("vram.toml"))
    assert sorted(re.sub(r"\[[0-9a-f]{4}\]", "[digest]", name) for name in names) == [
        "TestA::indirect",
        "declared[one]",
        "declared[two]",
        "indirect[digest]",
        "indirect[digest]",
        "indirect[small]",
    ]


def test_a_fixtures_entry_does_not_stand_in_for_those_of_tests(project):
    project.suite(SHARED.format(100))
    project.pytest(*UPDATE)
    project.suite(SHARED.format(100).replace('tensors("temporary:10")', "pytest.skip()"))
    assert "vram.toml applied to a test" in project.pytest(*GATE, code=1)


def test_a_shared_fixture_that_grows_is_red_though_its_test_is_skipped(project):
    project.suite(SHARED.format(100))
    project.pytest(*UPDATE)
    project.suite(SHARED.format(3000).replace("def test_one(model):", "def test_one(model):\n        pytest.skip()"))
    assert "grew by 2900 MiB" in project.pytest(*GATE, code=1)


@pytest.mark.parametrize("more", [[], ["-n2"]], ids=["plain", "xdist"])
def test_a_gate_to_which_no_entry_applied_is_red(recorded, more):
    assert "vram.toml applied to a test" in recorded.pytest(*GATE, *more, "-k", "no_gpu", code=1)
    (recorded.folder / "test_it.py").rename(recorded.folder / "test_moved.py")
    assert "vram.toml applied to a test" in recorded.pytest(*GATE, *more, code=1)
    for runs_no_test in ["--collect-only", "--setup-only", "--cache-show"]:
        recorded.pytest(*GATE, runs_no_test)


def test_a_child_in_the_background_counts(project):
    project.suite("""
        @pytest.mark.vram("100MiB")
        def test_seen():
            subprocess.run("workload context alloc:1000 watched &", shell=True, capture_output=True)
    """)
    project.pytest(code=1)
    assert "this test adds 1526 MiB" in project.failures()["test_seen"]


def test_a_child_in_the_background_that_is_out_of_sight_fails_its_test(project):
    # It has gone when its test ends, so only polling can find it, and that gives no sign to wait
    # for. So the child comes back, for longer each time, until its test fails.
    project.suite("""
        import os
        @pytest.mark.vram("100MiB")
        @pytest.mark.parametrize("ms", [100 << doublings for doublings in range(10)])
        def test_unseen(ms):
            own = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "FAKE_GPU_FOLDER")}
            subprocess.run(f"workload context alloc:1000 sleep:{ms} &", shell=True, env=own, capture_output=True)
    """)
    project.pytest("--exitfirst", code=1)
    (failure,) = project.failures().values()
    assert "out of minvram's sight" in failure
