"""The runner's parts, called directly: each kind of model, and each refusal."""

import re

import pytest
import torch
import transformers
from minvram_runner import architecture, description, files, quantisation, weights, work
from minvram_runner.errors import Mistake
from safetensors.torch import load_file, save_file
from tiny import DECODER, GPT2, MODELS, T5, TEXT

LLAMA = {"model_type": "llama", **DECODER}


def describe(config):
    return description.describe(files.find_config(request(config)), "cpu")


def request(config):
    weights = [str(config.with_name("model.safetensors"))]
    return {"config": str(config), "weights": weights, "device": "cpu", "is_quantised": False}


def run(config, capsys, **values):
    """The peak in bytes, and the last line."""
    model = describe(config)
    sizes = {"positions": ("sequence_length", 8), "new_tokens": ("new_tokens", 3), "usual_image_size": ("image_size", 48)}
    usual = {"batch": 2, "iterations": 2, "dtype": model["dtype"], "weights": "random"}
    usual |= dict(pair for name, pair in sizes.items() if model["inputs"][name])
    work.run(request(config), {name: str(value) for name, value in (usual | values).items()})
    *_, peak, last = capsys.readouterr().out.splitlines()
    return int(peak.split()[1]), last


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_runs_and_takes_as_much_with_random_weights_as_with_a_checkpoint(name, write, capsys):
    fields, expected, shape = MODELS[name]
    if fields["model_type"] not in transformers.CONFIG_MAPPING:
        assert transformers.__version__.startswith("4.")
        with pytest.raises(Mistake, match="may be too old for it"):
            describe(write(fields))
        return
    config = write(fields)
    random, last = run(config, capsys)
    assert last == f"{expected}: 2 iterations; every output was finite, of shape {shape}"

    # These weights come from transformers' own initialiser, and not from the runner.
    real = getattr(transformers, expected)._from_config(architecture.config_of(files.Found(fields, None)))
    if name == "t5":
        real.lm_head.weight = torch.nn.Parameter(torch.randn_like(real.lm_head.weight))
    real.save_pretrained(config.parent)
    write(fields)
    assert describe(config)["parameters"] == real.num_parameters()
    assert run(config, capsys, weights="real")[0] == pytest.approx(random, rel=0.02 if name == "experts" else 1e-3)


def test_the_peak_has_the_weights_and_the_cache_of_keys_and_values(write, capsys):
    config = write({**LLAMA, "max_position_embeddings": 512, "num_hidden_layers": 40, "num_key_value_heads": 2})
    short, long = (run(config, capsys, batch=1, sequence_length=length)[0] for length in (100, 200))
    cache = 100 * 40 * 2 * 32 * 4
    assert cache < long - short < 1.2 * cache
    assert short > 4 * describe(config)["parameters"] + cache
    assert run(config, capsys, batch=1, sequence_length=100, dtype="bf16")[0] < 0.6 * short


@pytest.mark.parametrize(
    ("fields", "positions"),
    [
        (GPT2, 256),
        ({"model_type": "mpt", "d_model": 32, "n_heads": 2, "n_layers": 1, "max_seq_len": 48}, 48),
        ({"model_type": "roberta", **TEXT, "max_position_embeddings": 66}, 64),
        ({**LLAMA, "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}}, 256),
    ],
)
def test_the_longest_sequence_runs(fields, positions, write, capsys):
    config = write(fields)
    assert describe(config)["inputs"]["positions"] == positions
    new = {"new_tokens": 1} if describe(config)["inputs"]["new_tokens"] else {}
    assert "finite" in run(config, capsys, sequence_length=positions, **new)[1]


def test_a_head_that_the_config_does_not_tie_is_counted(write):
    tied, untied = (describe(write({"model_type": "t5", **T5, "tie_word_embeddings": it})) for it in (True, False))
    assert untied["parameters"] - tied["parameters"] == 32128 * 32
    saved_again = describe(write({"model_type": "t5", **T5, "scale_decoder_outputs": False}))
    assert saved_again["parameters"] == untied["parameters"]


@pytest.mark.parametrize(
    ("fields", "caveats"),
    [
        (LLAMA, []),
        (MODELS["encoder"][0], ["runs as RobertaModel, and not as its config's RobertaForMaskedLM"]),
        ({**LLAMA, "architectures": ["Old"]}, ["runs as LlamaForCausalLM, and not as its config's Old"]),
        ({"model_type": "llava"}, ["gets only text here. Images or audio need more"]),
    ],
)
def test_a_run_that_differs_from_the_config_says_so(fields, caveats, write):
    assert describe(write(fields))["caveats"] == caveats


def test_the_files_beside_the_config_give_the_image_size_the_head_and_the_dtype(write):
    config = write({"model_type": "vit"})
    config.with_name("preprocessor_config.json").write_text('{"size": {"shortest_edge": 800, "longest_edge": 1333}}')
    assert describe(config)["inputs"]["usual_image_size"] == 800
    config = write({**LLAMA, "architectures": ["LlamaForCausalLM"]}, "embedder")
    config.with_name("modules.json").write_text('[{"type": "sentence_transformers.models.Pooling"}]')
    save_file({"norm.weight": torch.ones(4, dtype=torch.bfloat16)}, config.with_name("model.safetensors"))
    assert [describe(config)[key] for key in ("class", "dtype")] == ["LlamaModel", "bf16"]


def test_quantised_weights_that_were_widened_are_a_failure():
    model = torch.nn.Linear(1024, 1024, bias=False, dtype=torch.bfloat16)
    model.hf_quantizer = "any"
    quantisation.check_held(model, 2 << 20)
    with pytest.raises(Mistake, match="from 1 to 2 MiB"):
        quantisation.check_held(model, 1 << 20)


@pytest.mark.parametrize("name", ["llama", "encoder"])
def test_output_that_is_not_finite_is_a_failure(name, write, capsys):
    config = write(MODELS[name][0])
    weights.load(request(config), torch.float32, is_real=False).save_pretrained(config.parent)
    tensors = load_file(config.with_name("model.safetensors"))
    broken = {key: it * float("nan") if "norm.weight" in key.lower() else it for key, it in tensors.items()}
    save_file(broken, config.with_name("model.safetensors"), {"format": "pt"})
    with pytest.raises(SystemExit, match="not finite"):
        run(config, capsys, weights="real")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model_type": "next_year"}, "does not know the architecture 'next_year', and may be too old"),
        ({"model_type": "bert", "architectures": ["OwnForMaskedLM"], "auto_map": {}}, "never runs a repository's"),
        ({"model_type": "detr", "backbone_kwargs": {"trust_remote_code": True}}, "trust_remote_code asks for"),
        ({**LLAMA, "torch_dtype": "auto"}, "torch_dtype is 'auto'"),
        ({"model_type": "videomae", "architectures": ["VideoMAEForVideoClassification"]}, "takes video"),
        ({"model_type": "vits", "architectures": ["VitsModel"]}, "makes audio"),
        ({"model_type": "siglip2"}, "takes spatial_shapes"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}, "never runs a repository's own code"),
        ({**LLAMA, "_attn_implementation": "someone/kernels"}, "asks for a repository's own code"),
        ({"hidden_size": 8}, "names no model_type"),
        ({**LLAMA, "hidden_size": "big"}, "cannot build this model"),
        ({**LLAMA, "num_hidden_layers": 10**9}, "the limit is 1024"),
        ({"model_type": "patchtst"}, "takes past_values, which --model cannot measure"),
        ({**LLAMA, "quantization": {"bits": 4}}, "quantization says that it is quantised"),
        ({**LLAMA, "quantization_config": {"quant_method": "next_year"}}, "quantised with next_year, which cannot"),
        ({**LLAMA, "quantization_config": {"quant_method": "gptq", "bits": 4}}, "quantised with gptq"),
        ({**LLAMA, "quantization_config": {"quant_method": "fp8"}}, "quantised with fp8"),
        ({**LLAMA, "quantization_config": {"quant_method": "mxfp4"}}, "quantised with mxfp4"),
        ({"model_type": "llava", "text_config": {"quantization_config": {"quant_method": "fp8"}}}, "with fp8"),
    ],
)
def test_a_refusal_names_the_file_and_its_cause_in_one_line(fields, cause, write):
    config = write(fields)
    with pytest.raises(Mistake, match=f"^{re.escape(str(config))}: [^\n]*{re.escape(cause)}[^\n]*$"):
        describe(config)


@pytest.mark.skipif(transformers.__version__.startswith("4."), reason="transformers 4 has its own FP8 kernel")
def test_fp8_on_a_card_that_has_it_names_the_missing_kernels_before_any_download(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    found = files.Found({**LLAMA, "quantization_config": {"quant_method": "fp8"}}, None)
    with pytest.raises(Mistake, match="^it is quantised with fp8[^\n]*pip install kernels"):
        quantisation.method_of(found, "cuda")


def test_a_package_that_is_missed_only_as_the_model_runs_is_named_in_one_line(write, capsys, monkeypatch):
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda *_: __import__("fast_kernels"))
    with pytest.raises(SystemExit, match="^the model needs another package: [^\n]*'fast_kernels'$"):
        run(write(LLAMA), capsys)


def test_a_quantisation_that_the_config_does_not_declare_is_refused(write):
    config = write(LLAMA)
    save_file({"lm_head.weight": torch.zeros(4, 4, dtype=torch.int8)}, config.with_name("model.safetensors"))
    with pytest.raises(Mistake, match="lm_head.weight is quantised to I8"):
        files.download_weights(request(config))
    config.with_name("hf_quant_config.json").write_text("{}")
    with pytest.raises(Mistake, match="hf_quant_config.json says that it is quantised"):
        describe(config)


def test_a_checkpoint_that_lacks_its_weights_is_a_failure(write, capsys):
    config = write(LLAMA)
    save_file({"other.weight": torch.zeros(4, 4)}, config.with_name("model.safetensors"), {"format": "pt"})
    with pytest.raises(SystemExit, match="lack"):
        run(config, capsys, weights="real")
