"""A language model of Llama 3.1 8B's shape, random weights: two prompts of different length, and a short answer to each."""
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

torch.manual_seed(0)
config = LlamaConfig(vocab_size=128256, hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, num_attention_heads=32, num_key_value_heads=8, max_position_embeddings=8192)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
for length in (700, 2048):
    prompt = torch.randint(0, 128000, (2, length)).cuda()
    tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=16, max_new_tokens=16, do_sample=False, pad_token_id=0)
    assert tokens.shape == (2, length + 16)
