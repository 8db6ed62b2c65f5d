"""DeepLabV3 on ever larger images, with random weights: each size leaves its blocks in the allocator's cache."""
import argparse

import torch
from torchvision.models.segmentation import deeplabv3_resnet50

parser = argparse.ArgumentParser()
parser.add_argument("--cudnn", choices=["on", "benchmark"], default="on")
args = parser.parse_args()

torch.manual_seed(0)
torch.backends.cudnn.benchmark = args.cudnn == "benchmark"
with torch.device("cuda"), torch.no_grad():
    model = deeplabv3_resnet50(weights=None, weights_backbone=None).eval()
    for height, width in [(720, 1280), (900, 1600), (1080, 1920)]:
        model(torch.rand(1, 3, height, width))
torch.cuda.synchronize()
print("allocated MiB", torch.cuda.max_memory_allocated() >> 20, "reserved MiB", torch.cuda.max_memory_reserved() >> 20)
