"""Runs a model of 1 GiB, deletes it, and exits with whatever the process still holds."""
import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--cache", choices=["kept", "emptied"], default="kept")
args = parser.parse_args()

with torch.device("cuda"), torch.no_grad():
    model = torch.nn.Sequential(*[torch.nn.Linear(8192, 8192, bias=False) for _ in range(4)])
    model(torch.ones(64, 8192))
del model
if args.cache == "emptied":
    torch.cuda.empty_cache()
torch.cuda.synchronize()
print("now allocated MiB", torch.cuda.memory_allocated() >> 20, "now reserved MiB", torch.cuda.memory_reserved() >> 20)
