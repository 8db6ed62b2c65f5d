"""bert_lengths.py [BATCHES]: BERT with random weights, on batches of mixed size and length, which fragment the cache."""
import random
import sys

import torch
from transformers import BertConfig, BertModel

random.seed(0)
with torch.device("cuda"):
    model = BertModel(BertConfig()).eval()
with torch.no_grad():
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 12):
        tokens = torch.ones(random.randint(8, 64), random.randint(32, 512), dtype=torch.long, device="cuda")
        model(tokens).pooler_output.cpu()
