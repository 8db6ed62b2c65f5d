"""Three steps of AdamW on a model of T5-small's shape, with random weights and padded inputs."""
import torch
from transformers import T5Config, T5ForConditionalGeneration

BATCH, SOURCE, TARGET = 12, 384, 96

torch.manual_seed(0)
config = T5Config(decoder_start_token_id=0)
model = T5ForConditionalGeneration(config).to("cuda").train()
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
for step in range(3):
    mask = (torch.arange(SOURCE) < torch.randint(SOURCE // 2, SOURCE + 1, (BATCH, 1))).long()
    batch = {"input_ids": torch.randint(2, config.vocab_size, (BATCH, SOURCE)) * mask, "attention_mask": mask, "labels": torch.randint(2, config.vocab_size, (BATCH, TARGET))}
    outputs = model(**{name: tensor.to("cuda") for name, tensor in batch.items()})
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("step", step, "loss", outputs.loss.item())
