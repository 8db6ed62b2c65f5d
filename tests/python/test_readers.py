"""Outputs for other tools go through public parsers of their formats."""

import ast

import kubernetes_validate
import pytest
import yaml
from junitparser import Error, Failure, JUnitXml

# It would end a comment, a string or an element, if it were not escaped.
NAME = "a \"b\" '#: <c> & ]]> é"


def test_junit_has_a_pass_a_failure_and_an_error(project):
    def workload(name, script):
        return f"[[workload]]\nname = '''{name}'''\ncommand = ['sh', '-c', '{script}']\n"

    project.write("noise", "\x1b[31m\0</error>\n")
    cases = [("fits", "workload context launch"), (NAME, "workload context alloc:100 launch"), ("broken", "cat noise; exit 1")]
    project.write("s.toml", "".join(workload(*case) for case in cases))
    project.run("minvram", "check", "s.toml", "--budget", "600MiB", "--repeats", "1", "--junit", "junit.xml", code=1)
    results = {name: [type(it) for it in case.result] for name, case in project.cases().items()}
    assert results == {"fits": [], NAME: [Failure], "broken": [Error]}
    report = JUnitXml.fromfile(str(project.folder / "junit.xml"))
    assert (report.tests, report.failures, report.errors) == (3, 1, 1)


@pytest.fixture
def emit(project):
    project.run("minvram", "find", "--name", NAME, "--out", "found", "--", "workload", "context", "alloc:4000")
    return lambda kind, gpus: project.run("sh", "-c", f"minvram plan found --emit {kind} --gpus {gpus} 2> notes")


@pytest.mark.parametrize(
    ("kind", "gpus", "limits"),
    [("hami", "l4", {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 4726}), ("mig", "h100-mig", {"nvidia.com/mig-1g.10gb": 1})],
)
def test_the_lines_for_kubernetes_make_a_valid_pod(emit, kind, gpus, limits):
    lines = yaml.safe_load(emit(kind, gpus))
    metadata = {"name": "it", **lines.pop("metadata", {})}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "it", **lines}]}}
    kubernetes_validate.validate(pod, "1.37", strict=True)
    assert lines == {"resources": {"limits": limits}}


def test_the_line_for_ray_is_a_decorator(emit):
    (actor,) = ast.parse(emit("ray", "l4") + "class Actor: pass\n").body
    (call,) = actor.decorator_list
    options = {it.arg: ast.literal_eval(it.value) for it in call.keywords}
    assert ast.unparse(call.func) == "ray.remote"
    assert options == {"num_gpus": pytest.approx(4726 / 22518, abs=1e-4), "accelerator_type": "L4"}
