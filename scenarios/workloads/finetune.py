"""finetune.py [BATCH]: three steps of AdamW on every weight of a 0.5B Qwen-shaped model, with random weights."""
import sys

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

torch.manual_seed(0)
config = Qwen2Config(vocab_size=151936, hidden_size=896, intermediate_size=4864, num_hidden_layers=24, num_attention_heads=14, num_key_value_heads=2, tie_word_embeddings=True, use_cache=False, attn_implementation="eager")
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for _ in range(3):
    tokens = torch.randint(0, 151936, (int(sys.argv[1]) if len(sys.argv) > 1 else 4, 512)).cuda()
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.4f}, weights {sum(weight.nbytes for weight in model.parameters()) >> 20} MiB")
