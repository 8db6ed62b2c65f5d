"""Twenty tests of the kinds that PyTorch projects have. Run with: pytest --vram scenarios/suite/gpu_suite.py"""

from __future__ import annotations

import subprocess
import sys
from typing import Any

import cupy
import pytest
import torch
import torchvision
from torch import nn

GPU = "cuda"
STEPS = 30


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device=GPU)


def infer(model: nn.Module, batch: torch.Tensor) -> torch.Tensor:
    with torch.inference_mode():
        for _ in range(STEPS):
            output = model(batch)
    assert output.isfinite().all()
    return output


def train(model: nn.Module, batch: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        output = model(batch)
        loss = (output[0] if isinstance(output, tuple) else output).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert min(losses) < losses[0]


def encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, device=GPU)
    return nn.Sequential(nn.TransformerEncoder(layer, 6), nn.Linear(768, 10, device=GPU))


def scores(queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    products = queries @ keys.T
    return products.softmax(-1)


@pytest.fixture(scope="module")
def resnet() -> Any:
    return torchvision.models.resnet50().to(GPU).eval()


@pytest.mark.parametrize("batch", [1, 16, 64])
def test_resnet_inference(resnet: nn.Module, batch: int) -> None:
    assert infer(resnet, random(batch, 3, 224, 224)).shape == (batch, 1000)


def test_resnet_in_half_precision(resnet: nn.Module) -> None:
    with torch.autocast(GPU, torch.bfloat16):
        assert infer(resnet, random(32, 3, 224, 224)).dtype == torch.bfloat16


def test_resnet_training() -> None:
    train(torchvision.models.resnet18().to(GPU), random(64, 3, 224, 224))


@pytest.mark.parametrize("length", [128, 1024])
def test_encoder_inference(length: int) -> None:
    assert infer(encoder().eval(), random(8, length, 768)).shape == (8, length, 10)


def test_encoder_training() -> None:
    train(encoder(), random(8, 512, 768))


def test_lstm_training() -> None:
    train(nn.LSTM(256, 512, 2, device=GPU), random(200, 32, 256))


def test_scores() -> None:
    assert scores(random(4096, 64), random(4096, 64)).sum().item() == pytest.approx(4096, rel=1e-3)


def test_large_buffer() -> None:
    assert torch.ones(1 << 30, device=GPU).max().item() == 1


def test_fft() -> None:
    signal = random(2048, 4096)
    assert torch.allclose(torch.fft.irfft2(torch.fft.rfft2(signal)), signal, atol=1e-3)


def test_solve() -> None:
    matrix, wanted = random(4096, 4096) + 200 * torch.eye(4096, device=GPU), random(4096, 8)
    assert torch.allclose(matrix @ torch.linalg.solve(matrix, wanted), wanted, atol=1e-2)


def test_sort() -> None:
    assert (random(1 << 24).sort().values.diff() >= 0).all()


def test_many_small_tensors() -> None:
    kept = [random(1024)]
    for _ in range(20_000):
        kept.append(kept[-1].tanh())
    assert kept[-1].abs().max() < 0.1


def test_second_stream() -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        matrix = torch.ones(4096, 4096, device=GPU)
        assert (matrix @ matrix).mean().item() == 4096


def test_cuda_graph() -> None:
    source, graph = torch.ones(1 << 24, device=GPU), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = source * 2 + 1
    graph.replay()
    assert result.max().item() == 3


@pytest.mark.parametrize("mib", [64, 256])
def test_cupy_beside_pytorch(mib: int) -> None:
    array = cupy.zeros(mib << 20, dtype="uint8")
    assert (torch.as_tensor(array, device=GPU) + 1).max().item() == 1


def test_child_process() -> None:
    script = "import cupy; print(cupy.zeros(100 << 20, dtype='uint8').nbytes)"
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 100 << 20
