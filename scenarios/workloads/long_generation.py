"""long_generation.py [TEXTS]: GPT-2 sized decoding, random weights. Each text makes about a million events, and the cache keeps growing."""
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

# Plain attention, since a fused kernel may be built anew for each length.
with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(n_positions=2048, attn_implementation="eager")).half().eval()
    prompt = torch.ones(16, 16, dtype=torch.long)
for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 1):
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=1500, max_new_tokens=1500, do_sample=False, pad_token_id=0)
    assert tokens.shape == (16, 1516)
