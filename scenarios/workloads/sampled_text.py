"""Samples several continuations of each prompt from a 0.6B Qwen3-shaped model with random weights."""
import torch
from transformers import AutoModelForCausalLM, Qwen3Config

torch.manual_seed(0)
config = Qwen3Config(hidden_size=1024, intermediate_size=3072, num_hidden_layers=28, num_attention_heads=16, num_key_value_heads=8, tie_word_embeddings=True)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
prompts = torch.randint(1, config.vocab_size, (6, 320)).cuda()
tokens = model.generate(prompts, attention_mask=torch.ones_like(prompts), do_sample=True, temperature=0.7, top_k=40, top_p=0.9, num_return_sequences=4, min_new_tokens=16, max_new_tokens=16, pad_token_id=0)
print("sampled", tokens.cpu().shape)
