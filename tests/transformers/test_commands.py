"""minvram itself, on the real transformers and a stand-in for Hugging Face."""

import csv
import itertools
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import transformers
from minvram_runner.errors import one_line
from tiny import DECODER, GPT2

COMMIT = "0123abcd" * 5


def test_a_family_that_candle_lacks_is_measured_on_transformers_and_says_so_first(write, minvram, tmp_path):
    write(GPT2)
    done = minvram("find --model tiny --repeats 1 --step 4MiB --out out --param sequence_length=8")
    assert done.stdout.startswith(f"Runtime: transformers {transformers.__version__}, torch ")
    assert "since candle cannot run tiny" in done.stdout.splitlines()[0]
    (row,) = csv.DictReader((tmp_path / "out/summary.csv").read_text().splitlines())
    assert row["runtime"].startswith("transformers 5")
    # 6.86 million parameters of four bytes, and under 1 MiB besides.
    assert row["minimum_mib"] == "28"
    assert "GPT2LMHeadModel with 27 MiB of weights" in done.stdout


def test_a_repositorys_own_code_never_runs_even_from_within_its_folder(write, minvram, tmp_path):
    config = write({"model_type": "llama", **DECODER, "auto_map": {"AutoConfig": "own.A", "AutoModelForCausalLM": "own.B"}})
    for name in ("own", "torch", "json"):
        config.with_name(f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = minvram("run --cap 1GiB --runtime transformers --model . --param dtype=bfloat16", folder="tiny")
    assert "LlamaForCausalLM: 2 iterations" in done.stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("preset", "expected"), [("resnet18", "[1, 1000]"), ("segformer-b0", "[1, 150, 128, 128]")])
def test_a_preset_runs(preset, expected, minvram):
    assert f"of shape {expected}" in minvram(f"run --cap 1GiB --runtime transformers --model {preset}").stdout


@pytest.fixture
def hub(tmp_path):
    """Serves the folder `served` as team/tiny, and notes each file that is fetched."""
    fetched = []
    # The repository team/busy is team/tiny, but answers every third request with 429.
    is_busy = itertools.cycle([True, False, False])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, _, name, _, _, file = self.path.split("/", 5)
            path = tmp_path / "served" / file
            code, error = {"gated": (401, "GatedRepo"), "wrong": (401, "RepoNotFound")}.get(name, (200, ""))
            if name == "busy" and next(is_busy):
                code = 429
            if code == 200 and not path.exists():
                code, error = 404, "EntryNotFound"
            body = path.read_bytes() if code == 200 else b""
            self.send_response(code)
            headers = {"X-Error-Code": error, "X-Repo-Commit": COMMIT, "ETag": f'"{file}"', "Content-Length": len(body)}
            headers["Retry-After"] = 0
            for header, value in headers.items():
                self.send_header(header, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            fetched.append(self.path.rsplit("/", 1)[1])
            self.wfile.write(self.do_HEAD())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
    yield {**settings, "HF_HUB_DISABLE_TELEMETRY": "1"}, fetched
    server.shutdown()


def test_only_the_config_is_downloaded_unless_real_weights_are_asked_for(hub, minvram, tmp_path):
    settings, fetched = hub
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**GPT2)).save_pretrained(tmp_path / "served", max_shard_size="20MB")
    line = "run --cap 1GiB --runtime transformers --model team/tiny"
    minvram(line, **settings)
    assert fetched == ["config.json"]
    minvram(f"{line} --param weights=real", **settings)
    shards = json.loads((tmp_path / "served/model.safetensors.index.json").read_text())["weight_map"].values()
    assert fetched == ["config.json", "model.safetensors.index.json", *sorted(set(shards))]
    assert "passed" in minvram(f"{line} --param weights=real").stderr


def test_weights_in_one_file_are_downloaded_and_a_repository_with_none_is_refused(hub, write, minvram, tmp_path):
    settings, fetched = hub
    write(GPT2, "served")
    line = "run --cap 1GiB --runtime transformers --model team/tiny --param weights=real"
    assert "team/tiny has no model.safetensors: use weights=random" in minvram(line, 2, **settings).stderr
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**GPT2)).save_pretrained(tmp_path / "served")
    assert "passed" in minvram(line, **settings, HF_HOME="relative").stderr
    assert fetched[-1] == "model.safetensors"


def test_a_local_file_of_weights_may_have_any_name_and_shards_stay_in_their_folder(minvram, tmp_path):
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**GPT2)).save_pretrained(tmp_path / "tiny")
    (tmp_path / "tiny/model.safetensors").rename(tmp_path / "tiny/tuned.safetensors")
    assert "passed" in minvram("run --cap 1GiB --model tiny/tuned.safetensors --param weights=real").stderr
    (tmp_path / "tiny/model.safetensors.index.json").write_text('{"weight_map": {"a": "../tuned.safetensors"}}')
    assert "a file in the same folder" in minvram("run --cap 1GiB --model tiny", 2).stderr


def test_a_busy_hub_is_asked_again(hub, write, minvram):
    write({"model_type": "gpt2", **GPT2}, "served")
    assert "passed" in minvram("run --cap 1GiB --runtime transformers --model team/busy", **hub[0]).stderr


def test_a_librarys_advice_can_be_pasted():
    error = ImportError("Run `pip install -U compressed-tensors>=0.15.0`.")
    assert one_line(error) == 'ImportError: Run `pip install -U "compressed-tensors>=0.15.0"`.'


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("wrong", 2, "Hugging Face has no such model"),
        ("gated", 125, "team/gated is gated: accept its terms"),
        ("unreachable", 125, "Is the network there?"),
        ("tiny", 2, "may be too old for it"),
    ],
)
def test_a_model_that_cannot_be_had_gets_one_line_before_any_trial(name, code, cause, hub, write, minvram, tmp_path):
    write({"model_type": "next_year"}, "served")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"} if name == "unreachable" else {}
        done = minvram(f"find --runtime transformers --model team/{name}", code, **{**hub[0], **endpoint})
    (line,) = done.stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "results").exists()
