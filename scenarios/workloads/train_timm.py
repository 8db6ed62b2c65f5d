"""Four steps of SGD on timm's EfficientNetV2-S with random weights, in fp16 with a GradScaler."""
import timm
import torch

torch.manual_seed(0)
model = timm.create_model("tf_efficientnetv2_s", pretrained=False, num_classes=100, drop_path_rate=0.1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
criterion = torch.nn.CrossEntropyLoss(label_smoothing=0.1)
scaler = torch.amp.GradScaler()
for step in range(4):
    images, labels = torch.randn(40, 3, 256, 256).cuda(), torch.randint(100, (40,)).cuda()
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.float16):
        loss = criterion(model(images), labels)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    print("step", step, "loss", loss.item())
