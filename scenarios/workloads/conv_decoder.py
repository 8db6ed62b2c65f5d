"""Decodes a latent to a 1024-pixel image in half precision. cuDNN takes large workspaces, and can do without them."""
import torch
from torch import nn


def stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(32, outputs), nn.SiLU(), nn.Conv2d(outputs, outputs, 3, padding=1))


torch.manual_seed(0)
decoder = nn.Sequential(nn.Conv2d(4, 512, 3, padding=1), stage(512, 512), stage(512, 512), stage(512, 256), nn.Conv2d(256, 3, 3, padding=1)).cuda().half()
with torch.inference_mode():
    image = decoder(torch.randn(1, 4, 128, 128).cuda().half())
print(image.cpu().shape)
