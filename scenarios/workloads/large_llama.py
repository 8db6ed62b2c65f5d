"""A Llama of 49B parameters in bfloat16, with random weights, that generates four tokens: too large for an H100."""
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

torch.manual_seed(0)
config = LlamaConfig(vocab_size=128256, hidden_size=8192, intermediate_size=28672, num_hidden_layers=55, num_attention_heads=64, num_key_value_heads=8)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
prompt = torch.randint(0, 128000, (1, 128)).cuda()
tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=4, max_new_tokens=4, do_sample=False, pad_token_id=0)
print("tokens", *tokens[0, -4:].tolist())
