"""Three steps of transformers' Trainer on a small Llama with random weights: bf16, gradient checkpointing and accumulation."""
import tempfile

import torch
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(0)
config = LlamaConfig(vocab_size=32000, hidden_size=768, intermediate_size=2048, num_hidden_layers=8, num_attention_heads=12, num_key_value_heads=4, tie_word_embeddings=True, use_cache=False)
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32000, (24, 1024))]
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(output_dir=folder, max_steps=3, per_device_train_batch_size=4, gradient_accumulation_steps=2, gradient_checkpointing=True, bf16=True, logging_steps=1, report_to="none")
    Trainer(model=LlamaForCausalLM(config), args=arguments, train_dataset=data).train()
