"""A small mixture of experts, random weights: the routing decides the size of each expert's batch."""
import torch
from transformers import AutoModelForCausalLM, MixtralConfig

torch.manual_seed(0)
config = MixtralConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=6, num_attention_heads=16, num_key_value_heads=4)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
prompt = torch.randint(0, 32000, (8, 600)).cuda()
tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=12, max_new_tokens=12, do_sample=False, pad_token_id=0)
assert tokens.shape == (8, 612)
