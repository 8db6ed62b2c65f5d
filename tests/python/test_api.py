"""The Python API on the fake GPU, and a notebook under the real Jupyter kernel."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import minvram

PROGRAM = "import sys\nfrom gpu import tensors, use_context\nuse_context()\ntensors('keep:100')\ntensors(f'keep:{sys.argv[1]}')\n"
JOB = ["python3", "job.py"]


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.environment.items():
        monkeypatch.setenv(name, value)
    project.write("job.py", PROGRAM)


def test_find_gives_the_figures_and_a_folder_that_the_command_reads(project, capsys):
    need = minvram.find([*JOB, "{n}"], params={"n": 50}, repeats=1, margin="100MiB", like="l4", thorough=False)
    assert (need.case, need.minimum_mib, need.recommended_mib, need.is_estimate) == ("job[n=50]", 676, 776, False)
    assert (need.warnings, need.rows[0]["context_mib"]) == ([], 526)
    assert need.fits is True and need.notes[0].startswith("It fits L4")
    assert minvram.find(["sh", "-c", "workload context alloc:$N"], env={"N": "600"}, repeats=1, like="1GiB").fits is False
    assert need.folder.is_absolute() and "776" in project.run("minvram", "report", need.folder)
    assert capsys.readouterr().err == ""


def test_a_warning_has_its_code_and_its_words_and_text_stays_text(capsys):
    script = "workload context alloc:100 || exit; python3 -c 'import time; time.sleep(60)' &"
    need = minvram.find(["sh", "-c", script], name="<b>&", repeats=1, step="256MiB", progress=True)
    assert need.warnings == ["left_running"]
    page = need._repr_html_()
    assert "left a process running" in page and "left_running" not in page
    assert "&lt;b&gt;&amp;" in page and f">{need.recommended_mib}<" in page
    assert "trial 1: control" in capsys.readouterr().err


def test_fit_takes_a_range_and_none_fitting_is_an_answer():
    largest = minvram.fit([*JOB, "{n}"], params={"n": range(20, 1000, 20)}, cap="1GiB", repeats=1)
    assert (largest.parameter, largest.largest, largest.next, largest.limited_by) == ("n", 180, 200, "memory")
    assert ">180<" in largest._repr_html_() and (largest.folder / "fit.csv").exists()
    assert minvram.fit([*JOB, "{n}"], params={"n": range(500, 502)}, cap="1GiB", repeats=1).largest is None


def test_explain_names_the_lines_also_of_a_run_that_ran_out():
    whole = minvram.explain([*JOB, "300"])
    assert (whole.level_mib, sum(whole.roles.values())) == (926, 926)
    assert [(it.mib, it.place) for it in whole.holders[1:]] == [(300, "job.py:5 in <module>"), (100, "job.py:4 in <module>")]
    assert "job.py:5 in &lt;module&gt;" in whole._repr_html_()
    failed = minvram.explain([*JOB, "300"], max="800MiB", host_memory="0MiB")
    assert failed.basis == "refusal" and "refused request was at job.py:5" in failed.notes[0]


@pytest.mark.parametrize(
    ("call", "code", "start"),
    [
        (lambda: minvram.find(), 2, "give either a command or model"),
        (lambda: minvram.find("python3 'job.py"), 2, "the command cannot be split"),
        (lambda: minvram.find(JOB, params={"n": [1, 2]}), 2, "a call measures one case"),
        (lambda: minvram.find(JOB, params={"n": range(2)}), 2, "only fit searches a range"),
        (lambda: minvram.find(JOB, param="n=1"), 2, "give parameters as params="),
        (lambda: minvram.find("python3 job.py > out"), 2, "no shell runs the command"),
        (lambda: minvram.find(print), 2, "a command is a string or a list"),
        (lambda: minvram.find(JOB, repeat=1), 2, "unexpected argument '--repeat' found\n\n  tip: a similar argument exists"),
        (lambda: minvram.fit(JOB, params={"n": range(0)}, like="l4"), 2, "the range of n is empty"),
        (lambda: minvram.find(JOB, margin=200), 2, "invalid value '200' for '--margin"),
        (lambda: minvram.find(JOB, bogus=1), 2, "unexpected argument '--bogus'"),
        (lambda: minvram.find(JOB, like="l5"), 2, '"l5" is not in the catalogue'),
        (lambda: minvram.find(JOB), 125, "could not measure: the workload fails with no cap"),
        (lambda: minvram.explain(["nowhere"]), 125, "could not measure: cannot start"),
        (lambda: minvram.estimate([sys.executable, "-c", "pass"]), 125, "could not measure: "),
        (lambda: minvram.find([*JOB, "1"], list=True), 125, "minvram gave no answer"),
    ],
)
def test_no_answer_is_one_error_with_its_cause(call, code, start):
    with pytest.raises(minvram.MinvramError) as raised:
        call()
    assert (raised.value.exit_code, str(raised.value)[: len(start)]) == (code, start)
    assert "Usage:" not in str(raised.value)


def test_an_interrupt_leaves_no_trial_running(project):
    def interrupt():
        while not Path("pid").exists():
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        minvram.find([sys.executable, "-c", "import os, time; os.symlink(f'/proc/{os.getpid()}', 'pid'); time.sleep(300)"])
    signal.signal(signal.SIGINT, usual)
    assert os.path.islink("pid") and not Path("pid").exists()


def test_a_notebooks_line_is_named_by_its_cell(project):
    def cell(kind, source):
        return {"cell_type": kind, "source": source, "metadata": {}, "id": str(len(source))} | (
            {"outputs": [], "execution_count": None} if kind == "code" else {}
        )

    start = ["from gpu import *  # größer\n", "%env A=1\n", "use_context()\n", "%time tensors('keep:100')"]
    cells = [cell("markdown", "# Title"), cell("code", start), cell("code", "\ntensors('keep:300')\n")]
    project.write("it.ipynb", json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))
    explained = minvram.explain("jupyter execute it.ipynb")
    places = [it.place for it in explained.holders if it.file]
    assert places == ["it.ipynb:cell 3:2 in <module>", "it.ipynb:cell 2:4 in <module>"]
    # The recording keeps the names.
    (project.folder / "it.ipynb").unlink()
    assert places[0] in project.run("minvram", "explain", explained.folder)
    assert "<module> (it.ipynb:cell 3:2)" in (explained.folder / "explain.folded").read_text()
