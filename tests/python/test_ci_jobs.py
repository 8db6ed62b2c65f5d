"""Runs the steps of the GitHub Action, and the GitLab job, as their runners would."""

import re

import pytest
import yaml

COMMAND = "workload context alloc:100 launch"


@pytest.fixture
def act(project, root, wheel):
    """Runs the action's scripts. Returns what they printed, and what the last step would upload."""

    def act(code, **given):
        action = yaml.safe_load((root / "action.yml").read_text())
        inputs = {name: it.get("default", "") for name, it in action["inputs"].items()} | {"wheel": wheel} | given
        values = {f"inputs.{name}": value for name, value in inputs.items()}

        def fill(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values.get(found[1], ""), text)

        runner = {"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": root, "RUNNER_TEMP": project.folder.parent}
        runner |= {"GITHUB_OUTPUT": project.folder / "outputs", "GITHUB_STEP_SUMMARY": project.folder / "summary.md"}
        *scripts, upload = action["runs"]["steps"]
        for step in scripts:
            assert "${{" not in step["run"]
            project.write("outputs", "")
            variables = runner | {name: fill(value) for name, value in step["env"].items()}
            shell = [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            folder = fill(step.get("working-directory", "."))
            printed = project.run(*shell, code=code if step is scripts[-1] else 0, folder=folder, **variables)
            outputs = [line.split("=", 1) for line in project.read("outputs").splitlines()]
            values |= {f"steps.{step['id']}.outputs.{name}": value for name, value in outputs}
        return printed, fill(upload["with"]["path"])

    return act


def test_a_check_that_fits_leaves_a_summary_and_results(project, act):
    _, uploaded = act(0, command=COMMAND, budget="1GiB")
    assert "1024" in project.read("summary.md")
    assert [case.is_passed for case in project.cases(f"{uploaded}/junit.xml").values()] == [True]
    assert "1024" in project.read(f"{uploaded}/results/trials.csv")


def test_growth_fails_the_step_with_an_annotation(project, act):
    (project.folder / "my app").mkdir()
    scenario = "[[workload]]\nname = 'it'\ncommand = ['workload', 'context', 'alloc:{}', 'launch']\n"
    inputs = {"scenarios": "\n-a b.toml\n", "baseline": "base line.toml", "working-directory": "my app"}
    project.write("my app/-a b.toml", scenario.format(100))
    act(0, options="--update --repeats 1", **inputs)
    project.write("my app/-a b.toml", scenario.format(200))
    printed, uploaded = act(1, **inputs)
    assert re.search("(?m)^::error.*726", printed)
    assert project.cases(f"{uploaded}/junit.xml")["it"].is_failure


@pytest.mark.parametrize("name", ["scenarios", "command", "budget", "baseline", "options"])
def test_no_input_is_run_by_a_shell(project, act, name):
    text = "$(sh -c '>ran') `sh -c '>ran'` \"; >ran; \" '; >ran; '"
    inputs = {"command": "" if name == "scenarios" else COMMAND, "budget": "1GiB", name: text}
    act(125 if name == "command" else 2, **inputs)
    assert not (project.folder / "ran").exists()


@pytest.mark.parametrize("joint", ["\n", " && ", "; ", " | "])
def test_a_second_command_is_refused_unless_a_shell_runs_it(act, joint):
    both = f"true{joint}{COMMAND}"
    assert "must be one command" in act(2, command=both, budget="600MiB")[0]
    act(1, command=f"sh -c \\\n'{both}'", budget="600MiB", options="--repeats 1")


def test_an_open_quote_is_named(act):
    assert "::error::minvram: the input `command` cannot be split" in act(2, command="sh -c 'x")[0]


def test_the_gitlab_job_installs_what_it_uses(project, root, wheel):
    job = yaml.safe_load((root / "docs/ci/gitlab.yml").read_text())["gpu-memory"]
    project.write("minvram.toml", f"[[workload]]\nname = 'it'\ncommand = {COMMAND.split()}\n")
    project.run("minvram", "check", "minvram.toml", "--baseline", "minvram.baseline.toml", "--update", "--repeats", "1")
    script = "\n".join([*job["before_script"], "command -v minvram", *job["script"]])
    assert ".minvram/bin/minvram\n" in project.run("sh", "-ec", script, MINVRAM_WHEEL=wheel)
    assert project.cases(job["artifacts"]["reports"]["junit"])["it"].is_passed
    assert project.read(f"{job['artifacts']['paths'][0]}/trials.csv")
