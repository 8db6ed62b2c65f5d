"""Four steps of Adam on a two-layer LSTM language model, which carries its state from batch to batch."""
import torch
from torch import nn

WORDS, WIDTH, BATCH, LENGTH = 30000, 1024, 64, 100

torch.manual_seed(0)
embedding, lstm, head = nn.Embedding(WORDS, WIDTH), nn.LSTM(WIDTH, WIDTH, 2, dropout=0.2, batch_first=True), nn.Linear(WIDTH, WORDS)
model = nn.ModuleList([embedding, lstm, head]).cuda()
optimizer = torch.optim.Adam(model.parameters())
state = None
for step in range(4):
    tokens = torch.randint(WORDS, (BATCH, LENGTH + 1)).cuda()
    output, (hidden, cell) = lstm(embedding(tokens[:, :-1]), state)
    state = hidden.detach(), cell.detach()
    loss = nn.functional.cross_entropy(head(output).flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.25)
    optimizer.step()
    print("step", step, "loss", loss.item())
