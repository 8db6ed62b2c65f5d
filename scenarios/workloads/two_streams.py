"""Two vision models with random weights, each on its own stream, so that neither can use the other's cache."""
import torch
from torchvision.models import convnext_tiny, swin_t

with torch.device("cuda"):
    models = [(convnext_tiny().eval(), torch.cuda.Stream()), (swin_t().eval(), torch.cuda.Stream())]
torch.cuda.synchronize()
with torch.no_grad():
    for batch in (8, 32, 20):
        for model, stream in models:
            with torch.cuda.stream(stream):
                model(torch.rand(batch, 3, 224, 224, device="cuda")).cpu()
