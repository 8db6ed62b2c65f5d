"""Three steps of SGD on a language model of eight encoder layers, in plain PyTorch."""
import torch
from torch import nn

WORDS, WIDTH = 50000, 1024

torch.manual_seed(0)
with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(WIDTH, 16, 4096, batch_first=True)
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), nn.TransformerEncoder(layer, 8), nn.Linear(WIDTH, WORDS))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for _ in range(3):
    tokens = torch.randint(0, WORDS, (4, 256)).cuda()
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.4f}")
