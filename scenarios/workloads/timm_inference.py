"""The five likeliest classes of three batches of images, from timm's ConvNeXt-B with random weights."""
import timm
import torch

torch.manual_seed(0)
model = timm.create_model("convnext_base", pretrained=False).cuda().eval()
classes = []
with torch.inference_mode():
    for _ in range(3):
        images = torch.randn(96, 3, 224, 224).cuda()
        classes.append(model(images).softmax(dim=-1).topk(5).indices.cpu())
print("classes", torch.cat(classes).shape)
