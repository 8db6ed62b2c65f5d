"""Saves a mixture of experts whose routers send every token to the same experts: the most uneven routing there is.

Usage: same_experts.py MODEL FOLDER
"""

import sys

import torch
from transformers import AutoConfig, AutoModelForCausalLM

name, folder = sys.argv[1:]
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name))
routers = [weight for key, weight in model.named_parameters() if ".router." in key or ".gate." in key]
if not routers:
    sys.exit(f"{name} has no routers")
for weight in routers:
    torch.nn.init.zeros_(weight)
model.save_pretrained(folder)
