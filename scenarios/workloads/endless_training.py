"""Trains for ever, or for the number of steps given. With `leak`, it keeps each step's output."""
import itertools
import sys

import torch
from torch import nn

torch.manual_seed(0)
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, batch_first=True), 6).cuda()
optimizer = torch.optim.AdamW(model.parameters())
steps = [int(word) for word in sys.argv[1:] if word.isdigit()]
kept = []
for _ in range(*steps) if steps else itertools.count():
    output = model(torch.randn(32, 256, 512).cuda())
    loss = output.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if "leak" in sys.argv:
        kept.append(output[0, :64].detach().clone())
    loss.item()
