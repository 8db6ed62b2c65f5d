"""Models by name, and programs that use the usual packages."""

import json

import pytest

pytest.importorskip("transformers")

LLAMA = {
    "model_type": "llama",
    "vocab_size": 32000,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 4,
    "num_attention_heads": 16,
    "dtype": "bfloat16",
    "eos_token_id": 0,
}


def write_model(folder, **fields):
    (folder.path / "model").mkdir()
    (folder.path / "model/config.json").write_text(json.dumps({**LLAMA, **fields}))


@pytest.mark.parametrize(
    "program",
    [
        "experts_generate",
        "lora",
        "lightning_classifier",
        "sentence_embeddings",
        "trainer_checkpointed",
        "diffusion",
        "timm_inference",
    ],
)
def test_a_program_is_within_3_percent_of_a_real_gpu(program, folder, root):
    (truth,) = (
        int(it["minimum_mib"]) for it in folder.rows(root / "results/estimate-truths.csv") if it["program"] == program
    )
    done = folder.estimate((root / f"scenarios/workloads/{program}.py").read_text())
    assert done.minimum == pytest.approx(truth, rel=0.03)
    assert done.row["warnings"] == "estimated"


def test_a_model_by_name_needs_neither_a_gpu_nor_its_weights(folder):
    write_model(folder)
    done = folder.minvram(
        "estimate --model model --out out --param weights=real --param sequence_length=1024,2000 --param new_tokens=2"
    )
    short, long = folder.rows("out/summary.csv")
    assert short["weights_mib"] == "763"
    assert 763 + 684 < int(short["minimum_mib"]) < int(long["minimum_mib"]) < 1800
    assert "really runs your program" not in done.stderr


def test_a_quantised_model_counts_at_its_checkpoints_size(folder):
    write_model(folder, quantization_config={"quant_method": "awq", "bits": 4})
    line = "estimate --model model --param sequence_length=16 --param new_tokens=2"
    assert "the size of its safetensors is not known" in folder.minvram(line, 125).stderr
    index = {"metadata": {"total_size": 380 << 20}, "weight_map": {"lm_head.weight": "part-1.safetensors"}}
    (folder.path / "model/model.safetensors.index.json").write_text(json.dumps(index))
    assert "less sure" in folder.minvram(f"{line} --out out").words
    (row,) = folder.rows("out/summary.csv")
    assert (row["weights_mib"], row["warnings"]) == ("380", "estimated;quantised")
    assert 380 + 684 < int(row["minimum_mib"]) < 380 + 684 + 100


def test_a_program_that_quantises_its_model_gets_no_number(folder):
    write_model(folder)
    done = folder.estimate(
        """
        from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig
        AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("model")).save_pretrained("saved")
        AutoModelForCausalLM.from_pretrained("saved", quantization_config=BitsAndBytesConfig(load_in_8bit=True))
    """,
        code=125,
    )
    assert "it loads a quantised model" in done.stderr


@pytest.mark.parametrize("device_map", ["'auto'", "'cuda'", "{'': 0}"])
def test_device_map_loads_onto_the_gpu_and_no_made_up_token_ends_the_text(device_map, folder):
    write_model(folder)
    done = folder.estimate(f"""
        from transformers import AutoConfig, AutoModelForCausalLM
        AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("model")).save_pretrained("saved")
        model = AutoModelForCausalLM.from_pretrained("saved", device_map={device_map})
        print("weights", torch.cuda.memory_allocated() >> 20)
        for options in [{{}}, {{"do_sample": True, "top_p": 0.9}}, {{"num_beams": 3}}]:
            assert model.generate(torch.ones(1, 4, dtype=torch.long).to(model.device), max_new_tokens=6, **options).shape == (1, 10)
    """)
    assert "weights 762\n" in done.printed
    assert not (folder.path / "saved").exists()
