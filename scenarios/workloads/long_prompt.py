"""long_prompt.py MODEL BATCH LENGTH: a language model with random weights reads a prompt, and adds four tokens.

llama-8b has fused attention, and its memory grows in step with the length. That of llama-1b-eager grows with its square.
gpt2 has only 1,024 positions.
"""
import sys

import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

LLAMA = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072}
CONFIGS = {
    "llama-8b": LlamaConfig(hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, **LLAMA),
    "llama-1b-eager": LlamaConfig(hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, attn_implementation="eager", **LLAMA),
    "gpt2": GPT2Config(),
}
batch, length = map(int, sys.argv[2:])
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(CONFIGS[sys.argv[1]], dtype=torch.bfloat16).eval()
prompt = torch.ones(batch, length, dtype=torch.long).cuda()
tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=4, max_new_tokens=4, do_sample=False, pad_token_id=0)
assert tokens.cpu().shape == (batch, length + 4)
