"""Scores batches of images against captions, with a model of CLIP ViT-B/16's shape and random weights."""
import torch
from transformers import CLIPConfig, CLIPModel

torch.manual_seed(0)
with torch.device("cuda"):
    model = CLIPModel(CLIPConfig(vision_config={"patch_size": 16})).eval()
captions = torch.randint(1, 49406, (200, 32))
captions[:, -1] = model.config.text_config.eos_token_id
captions = captions.cuda()
with torch.no_grad():
    for _ in range(3):
        images = torch.randn(128, 3, 224, 224).cuda()
        outputs = model(input_ids=captions, attention_mask=torch.ones_like(captions), pixel_values=images)
        best = outputs.logits_per_image.softmax(dim=1).max(dim=1)
        print(f"mean confidence {best.values.mean().item():.4f}")
