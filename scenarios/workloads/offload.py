"""Loads a model as most examples do: what does not fit stays on the host, and is streamed in for every token."""
import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

folder = Path(tempfile.gettempdir()) / "offload-checkpoint"
if "--prepare" in sys.argv:  # once, before measuring
    config = LlamaConfig(hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, num_key_value_heads=8)
    with torch.device("cuda"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    sys.exit()
model = AutoModelForCausalLM.from_pretrained(folder, device_map="auto", dtype=torch.bfloat16)
prompt = torch.ones(1, 64, dtype=torch.long, device="cuda")
model.generate(prompt, max_new_tokens=8, min_new_tokens=8, do_sample=False)
print(sum(weight.is_cuda for weight in model.parameters()), "weights on the GPU")
if "--timed" in sys.argv:  # a second call, because the first pays for loading kernels
    torch.cuda.synchronize()
    start = time.perf_counter()
    model.generate(prompt, max_new_tokens=8, min_new_tokens=8, do_sample=False).cpu()
    print(f"{8 / (time.perf_counter() - start):.1f} tokens a second")
