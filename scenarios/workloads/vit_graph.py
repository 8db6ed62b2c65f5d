"""A vision transformer with random weights, captured in a CUDA graph for each of two batch sizes. They share one pool."""
import torch
from torchvision.models import vit_b_16

with torch.device("cuda"):
    model = vit_b_16().eval()
graphs, pool, side = [], torch.cuda.graph_pool_handle(), torch.cuda.Stream()
with torch.no_grad():
    for batch in (16, 48):
        images, graph = torch.rand(batch, 3, 224, 224, device="cuda"), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            model(images)
        with torch.cuda.graph(graph, pool=pool):
            graphs.append((graph, images, model(images)))
for graph, _, scores in graphs:
    graph.replay()
    scores.cpu()
