"""Embeds texts of mixed length with sentence-transformers, on a BERT with random weights. Takes the batch size."""
import random
import sys
import tempfile

import torch
from sentence_transformers import SentenceTransformer
from transformers import BertConfig, BertModel, BertTokenizer

batch = int(sys.argv[1]) if len(sys.argv) > 1 else 128
random.seed(0)
torch.manual_seed(0)
words = [f"word{number}" for number in range(1000)]
vocabulary = {token: number for number, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
texts = [" ".join(random.choices(words, k=random.randint(10, 380))) for _ in range(max(512, batch))]
with tempfile.TemporaryDirectory() as folder:
    BertModel(BertConfig()).save_pretrained(folder)
    BertTokenizer(vocab=vocabulary, model_max_length=512).save_pretrained(folder)
    model = SentenceTransformer(folder, device="cuda")
    embeddings = model.encode(texts, batch_size=batch, normalize_embeddings=True)
print("embeddings", embeddings.shape)
