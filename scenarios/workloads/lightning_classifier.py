"""One short epoch of ResNet-34 on random images under Lightning's Trainer, in mixed precision."""
import tempfile

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchvision.models import resnet34

CLASSES = 10


class Classifier(lightning.LightningModule):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.model = resnet34(num_classes=CLASSES)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        images, labels = batch
        loss = torch.nn.functional.cross_entropy(self.model(images), labels)
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


if __name__ == "__main__":
    lightning.seed_everything(0)
    data = TensorDataset(torch.randn(384, 3, 224, 224), torch.randint(CLASSES, (384,)))
    loader = DataLoader(data, batch_size=96, shuffle=True, num_workers=2, pin_memory=True)
    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(accelerator="gpu", devices=1, precision="16-mixed", max_epochs=1, log_every_n_steps=1, default_root_dir=folder)
        trainer.fit(Classifier(), loader)
