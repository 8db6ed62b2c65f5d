"""torch.compile from empty caches. What it copies while tuning differs from run to run."""
import os
import tempfile

for cache in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
    os.environ[cache] = tempfile.mkdtemp()
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
from torch import nn

model = nn.Sequential(nn.Linear(2048, 8192), nn.GELU(), nn.LayerNorm(8192), nn.Linear(8192, 2048)).cuda().eval()
compiled = torch.compile(model, mode="reduce-overhead")
with torch.no_grad():
    for _ in range(4):
        compiled(torch.ones(4096, 2048).cuda()).cpu()
