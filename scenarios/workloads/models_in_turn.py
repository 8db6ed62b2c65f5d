"""Three models with random weights, one after another, with `empty_cache` between them."""
import torch
from torchvision.models import densenet121, efficientnet_b4, vgg16

results = []
for make, batch in [(vgg16, 16), (efficientnet_b4, 40), (densenet121, 64)]:
    with torch.device("cuda"), torch.no_grad():
        results.append(make().half().eval()(torch.rand(batch, 3, 256, 256).half()))
    torch.cuda.empty_cache()
torch.cat(results).cpu()
