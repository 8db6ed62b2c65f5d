"""Saves a Llama of 1B parameters with random weights, or a quantised copy of it.

Usage: quantised_llama.py bf16|int8|nf4 FOLDER. Make bf16 first. int8 needs torchao, and nf4 needs bitsandbytes.
"""

import sys

import torch
import transformers

kind, folder = sys.argv[1:]
if kind == "bf16":
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, num_key_value_heads=8, max_position_embeddings=8192
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
else:
    if kind == "int8":
        from torchao.quantization import Int8WeightOnlyConfig

        method = transformers.TorchAoConfig(Int8WeightOnlyConfig(version=2))
    elif kind == "nf4":
        method = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
        )
    else:
        sys.exit(__doc__)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        f"{folder}/llama-1b-bf16", quantization_config=method, device_map={"": "cuda"}, dtype=torch.bfloat16
    )
model.save_pretrained(f"{folder}/llama-1b-{kind}")
