"""image_server.py PORT: ResNet-50 behind LitServe, which runs the requests of one second as one batch. Needs: pip install litserve"""
import sys

import litserve
import torch
from torchvision.models import resnet50

SIZE = 1024


class Classifier(litserve.LitAPI):  # type: ignore[misc, unused-ignore]
    def setup(self, device: str) -> None:
        self.model = resnet50().eval().cuda()

    def predict(self, requests: list[object]) -> list[dict[str, int]]:
        with torch.no_grad():
            scores = self.model(torch.rand(len(requests), 3, SIZE, SIZE, device="cuda"))
        return [{"class": index} for index in scores.argmax(1).tolist()]


if __name__ == "__main__":
    server = litserve.LitServer(Classifier(max_batch_size=256, batch_timeout=1.0), accelerator="cuda", devices=1)
    server.run(host="127.0.0.1", port=int(sys.argv[1]), generate_client_file=False)
