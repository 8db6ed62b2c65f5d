"""`--runtime vllm` and a plain `vllm serve`, with the real runner and clients, and a stand-in for vLLM."""

import csv
import json
import re
import shlex

import pytest

MIB = 1 << 20
# The stand-in's context and weights, and what its requests take while they run.
FIXED = 526 + 1000 + 100
MODULES = ["torch", "vllm/__init__", "vllm/engine/arg_utils", "vllm/entrypoints/cli/serve", "vllm/utils/argparse_utils"]
MODULES += ["vllm/usage/usage_lib", "vllm/v1/core/kv_cache_utils", "vllm/v1/engine/llm_engine"]
CONFIG = {"architectures": ["LlamaForCausalLM"], "max_position_embeddings": 4096}
# Each such request takes 10 blocks.
TINY = "--runtime vllm --model tiny --param sequence_length=150 --param new_tokens=10"


class Machine:
    """A project on a machine that has the stand-in."""

    def __init__(self, project, root):
        self.project, self.packages = project, project.folder.parent / "site-packages"
        self.install("vllm_stand_in.py", (root / "tests/programs/vllm_stand_in.py").read_text())
        for module in MODULES:
            self.install(f"{module}.py", "from vllm_stand_in import *\n")
        self.install("vllm-0.dist-info/entry_points.txt", "[console_scripts]\nvllm = vllm_stand_in:main\n")
        self.set_version("vllm", "0.26.0")
        self.set_version("torch", "2.11.0")
        self.model("tiny")

    def install(self, name, text):
        (self.packages / name).parent.mkdir(parents=True, exist_ok=True)
        (self.packages / name).write_text(text)

    def set_version(self, package, version):
        self.install(f"{package}-0.dist-info/METADATA", f"Name: {package}\nVersion: {version}\n")

    def model(self, name, **changes):
        (self.project.folder / name).mkdir()
        self.project.write(f"{name}/config.json", json.dumps(CONFIG | changes))

    def minvram(self, line, **more):
        return self.project.run("minvram", *shlex.split(line), **more)

    def rows(self, file):
        return list(csv.DictReader(self.project.read(file).splitlines()))

    def served(self):
        """The words of each server that was started, but for its address."""
        file = self.project.folder / "served"
        return [["vllm", *json.loads(line)[:-4]] for line in file.read_text().splitlines()] if file.exists() else []


@pytest.fixture
def machine(project, root):
    return Machine(project, root)


def flag(line, name):
    words = shlex.split(line)
    return words[words.index(name) + 1]


def test_find_ends_with_the_line_that_ran_under_the_cap_to_ask_for(machine):
    output = machine.minvram(f"find --out out --repeats 1 {TINY} --param batch=20")
    (summary,), trials, line = machine.rows("out/summary.csv"), machine.rows("out/trials.csv"), output.splitlines()[-1]
    assert line == summary["serve_line"]
    assert machine.served() == [shlex.split(line)] * len(trials)
    assert line.endswith(
        f"tiny --max-model-len 160 --max-num-seqs 20 --max-num-batched-tokens 2048 --kv-cache-memory-bytes {201 * MIB} "
        "--gpu-memory-utilization 0.01 --load-format dummy --skip-tokenizer-init"
    )
    # It needs 1868 or 1870 MiB, and the next step of 32 is 1888.
    assert (summary["minimum_mib"], summary["recommended_mib"], summary["warnings"]) == ("1888", "2088", "")
    assert (summary["prediction"], summary["weights_mib"]) == ("agreed", "1000")
    assert summary["runtime"] == "vllm 0.26.0, torch 2.11.0"
    assert sorted((it["cap_mib"], it["outcome"]) for it in trials) == [
        ("", "pass"),
        ("1856", "too_small"),
        ("1888", "pass"),
        ("2088", "pass"),
    ]
    parts = dict(re.findall(r"^(Weights|Cache|Graphs|CUDA|The rest) +(\d+) MiB", output, re.MULTILINE))
    assert parts == {"Weights": "1000", "Cache": "201", "Graphs": "0", "CUDA": "526", "The rest": "161"}
    assert line in machine.minvram("plan out --gpus l4")
    machine.minvram(re.search("Try it: +minvram (.*)", output)[1])


def test_a_few_mib_between_runs_do_not_make_a_need_that_varies(machine):
    machine.minvram(f"find --out out --repeats 4 {TINY} --param batch=20")
    (summary,) = machine.rows("out/summary.csv")
    assert (summary["minimum_mib"], summary["trials"], summary["warnings"]) == ("1888", "13", "")


def test_every_trial_compiles_as_a_first_start_does(machine):
    for out in ["first", "second"]:
        machine.minvram(f"find --out {out} --repeats 1 {TINY}", TO_COMPILE="1514")
        assert machine.rows(f"{out}/summary.csv")[0]["minimum_mib"] == str(526 + 1000 + 1514)


def test_the_cache_follows_what_vllm_says_of_the_model_and_its_arguments(machine):
    machine.model("windowed", sliding_window=64)
    long = "run --cap 4GiB --runtime vllm --param batch=3 --param sequence_length=1000 --param new_tokens=25"
    machine.minvram(f"{long} --model tiny")
    machine.minvram(f"{long} --model windowed")
    machine.minvram(f"{long} --model tiny --param dtype=f16 --engine-args '--kv-cache-dtype fp8 --max-num-batched-tokens 99'")
    lines = [shlex.join(words) for words in machine.served()]
    sizes = [int(flag(line, "--kv-cache-memory-bytes")) for line in lines]
    assert sizes == [(3 * 65 + 1) * MIB, (3 * 4 + 1) * MIB, (3 * 65 + 1) * MIB // 2]
    assert "--dtype float16 --kv-cache-dtype fp8 --max-num-batched-tokens 99" in lines[2]
    assert lines[2].count("--max-num-batched-tokens") == 1


def test_a_step_is_as_short_as_the_load_allows_but_holds_an_image(machine):
    machine.model("small-images", image_tokens=256)
    machine.model("large-images", image_tokens=2496)
    for model in ["tiny", "small-images", "large-images"]:
        machine.minvram(f"run --cap 4GiB --runtime vllm --model {model}")
    assert [flag(shlex.join(words), "--max-num-batched-tokens") for words in machine.served()] == ["144", "2048", "2496"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"PREEMPTED": "2"}, "vLLM preempted a request for want of room, 2 times"),
        ({"ROOM": "3.5"}, "room for only 3.50 of the 4 requests"),
        ({"MOST_NEW_TOKENS": "9"}, "served only in part"),
    ],
)
def test_a_request_that_is_preempted_would_wait_or_is_cut_short_is_no_pass(machine, fault, cause):
    assert cause in machine.minvram(f"find {TINY} --param batch=4", code=125, **fault)


def test_fit_gives_the_most_users_for_each_length_in_few_trials(machine):
    line = "fit --out out --repeats 1 --cap 6GiB --runtime vllm --model tiny --param new_tokens=16"
    output = machine.minvram(f"{line} --param batch=1..512 --param sequence_length=144,1584")
    rows = machine.rows("out/fit.csv")
    # A user takes 12 MiB, or 102.
    room = 6144 - 200 - FIXED - 4
    assert [(int(it["largest"]), it["limited_by"]) for it in rows] == [(room // 12, "memory"), (room // 102, "memory")]
    for row in rows:
        assert int(row["trials"]) <= 8
        assert flag(row["serve_line"], "--max-num-seqs") == row["largest"]
        assert shlex.split(row["serve_line"]) in machine.served()
        assert row["serve_line"] in output
    plan = machine.minvram("plan out --gpus l4")
    assert "--model tiny --runtime vllm" in plan or "--runtime vllm --model tiny" in plan
    assert rows[0]["serve_line"] in plan


def test_fit_gives_the_longest_request_and_ends_at_the_models_own_limit(machine):
    line = "fit --repeats 1 --runtime vllm --model tiny --param batch=8 --param sequence_length=16..100000:16"
    machine.minvram(f"{line} --cap {200 + FIXED + 18 + 8 * 101 + 2}MiB --out small")
    machine.minvram(f"{line} --cap 7GiB --out large")
    cells = [(it["largest"], it["limited_by"]) for out in ["small", "large"] for it in machine.rows(f"{out}/fit.csv")]
    assert cells == [("1600", "memory"), ("4080", "not_memory")]


def test_two_models_are_proved_together_with_a_line_for_each(machine):
    machine.model("other")
    workloads = '[[workload]]\nmodel = "tiny"\n[[workload]]\nmodel = "other"\nengine_args = "--enforce-eager"\n'
    machine.project.write("two.toml", f'runtime = "vllm"\nparams = {{ batch = [8] }}\n{workloads}')
    output = machine.minvram("run two.toml --together --cap 4GiB --out out")
    rows = machine.rows("out/together.csv")
    assert [it["verdict"] for it in rows] == ["fits", "fits"]
    assert sorted(shlex.split(it["serve_line"]) for it in rows) == sorted(machine.served())
    assert output.endswith("".join(f"# {it['case']}\n{it['serve_line']}\n" for it in rows))
    assert rows[1]["serve_line"] in machine.minvram("plan out --gpus l4")
    assert "vllm serve" not in machine.minvram("run two.toml --together --cap 3GiB", code=1)


def test_check_and_explain_take_it(machine):
    check = f"check --repeats 1 --name it {TINY} --param batch=20 --baseline b.toml"
    machine.minvram(f"{check} --engine-args=--kv-cache-dtype=fp8 --update")
    assert 'runtime = "vllm"' in machine.project.read("b.toml")
    machine.minvram(f"{check} --engine-args=--kv-cache-dtype=fp8")
    machine.minvram(check, code=1)
    assert re.search(r"18(68|70) MiB at the tightest moment", machine.minvram(f"explain {TINY} --param batch=20"))


def test_a_preset_needs_no_download_and_a_token_is_never_shown(machine):
    token = "hf_" + "a1B2" * 9
    output = machine.minvram(f"find --out out --repeats 1 --runtime vllm --model llama-3.2-1b --engine-args '--hf-token {token}'")
    folder = machine.project.folder.parent / ".cache/minvram/llama-3.2-1b"
    assert output.splitlines()[-1].startswith(f"vllm serve {folder} ")
    assert json.loads((folder / "config.json").read_text())["architectures"] == ["LlamaForCausalLM"]
    assert token in machine.served()[0]
    assert token not in output + machine.project.read("out/summary.csv")


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--model foo", 2, "vLLM 0.26.0 lacks the architecture of foo, FooForCausalLM"),
        ("--model bert", 2, "BertModel does not continue a text"),
        ("--model resnet50", 2, "resnet50 does not continue a text"),
        ("--model tiny --param sequence_length=4081", 2, "sequence_length must be a whole number from 1 to 4080"),
        ("--model tiny --param batch=3000", 2, "batch is at most 2048"),
        ("--model tiny --engine-args '-tp 2'", 2, "--tensor-parallel-size: it spreads the model over several GPUs"),
        ("--model tiny --engine-args '--max-num-seqs 2'", 2, "--max-num-seqs: set the parameter batch"),
        ("--model tiny --engine-args=--bogus", 2, "vLLM does not take --engine-args: unrecognized arguments: --bogus"),
        ("--model tiny --engine-args '--gpu-memory-utilization 0.92'", 2, "minvram sizes the cache"),
        ("--model tiny/other.json", 2, "vLLM reads only a folder's config.json"),
        ("--model packed", 2, "vLLM has no dummy weights for bitsandbytes"),
        ("--model tiny --device cpu", 2, "measures a GPU's memory"),
        ("--model tiny --for 5s", 2, "--for stops a job, and a server runs"),
        ("--model tiny --param weights=real", 2, "With weights=random, the config alone is enough"),
        ("--model tiny --max 1GiB", 125, "the weights do not fit in the 1024 MiB of --max"),
    ],
)
def test_a_mistake_gets_one_line_before_any_trial(machine, options, code, cause):
    machine.model("foo", architectures=["FooForCausalLM"])
    machine.model("bert", architectures=["BertModel"])
    machine.model("packed", quantised_with="bitsandbytes")
    machine.project.write("tiny/other.json", json.dumps(CONFIG))
    output = machine.minvram(f"find --runtime vllm {options}", code=code)
    assert any(cause in line for line in output.splitlines()), output
    assert "Traceback" not in output
    assert not machine.served()


def test_no_vllm_and_an_old_one_are_named(machine):
    machine.set_version("vllm", "0.9.2")
    assert "this is vLLM 0.9.2, and minvram needs 0.26 or later" in machine.minvram(f"find {TINY}", code=125)
    assert "has no vllm. Run `pip install vllm`" in machine.minvram(f"find {TINY}", code=125, PYTHONPATH="")


def test_a_plain_server_is_told_to_pin_its_cache_and_the_command_works(machine):
    machine.project.write("load.py", """
        import json, sys, urllib.request
        urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}", json.dumps({"prompt": [1], "max_tokens": 1}).encode())
    """)  # fmt: skip
    server = "--ready-url http://127.0.0.1:{port}/health --load 'python3 load.py {port}' --settle 0s"
    command = "python3 -m vllm_stand_in serve tiny --port {port} --max-model-len 1600 --max-num-seqs 4"
    assert "vllm serve never ends" in machine.minvram("find -- vllm serve tiny", code=2)
    output = machine.minvram(f"find --out plain --repeats 1 --step 256MiB {server} -- {command}")
    assert output.index("This vLLM sizes itself by the card") < output.index("trial 2")
    assert "one request of 1600 tokens takes 100" in " ".join(output.split())
    pinned = re.search("^minvram find (.*)", output, re.MULTILINE)[1]
    assert 401 * MIB <= int(flag(pinned, "--kv-cache-memory-bytes")) <= 502 * MIB
    assert "sizes itself" not in machine.minvram(f"find --out pinned --repeats 1 --step 256MiB {pinned}")
    plain, pinned = (int(machine.rows(f"{out}/summary.csv")[0]["minimum_mib"]) for out in ["plain", "pinned"])
    assert (plain > 6000, pinned) == (True, 2304)
