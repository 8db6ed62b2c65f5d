"""Single operations of PyTorch, forwards and backwards. Prints the most that each one's tensors take, as CSV."""
import gc
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
Operation = tuple[str, Callable[..., Any], list[Any]]


def floats(*shape: int, dtype: torch.dtype = F32) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)


def integers(below: int, *shape: int) -> torch.Tensor:
    return torch.randint(below, shape, device="cuda")


def attention() -> Iterator[Operation]:
    attend = F.scaled_dot_product_attention
    for dtype in (F32, BF16):
        def heads(count: int = 16, length: int = 1024, width: int = 64, dtype: torch.dtype = dtype) -> torch.Tensor:
            return floats(4, length, count, width, dtype=dtype).transpose(1, 2)

        kind = str(dtype)[6:]
        yield f"attention {kind}", attend, [heads(), heads(), heads()]
        yield f"attention causal dropout {kind}", partial(attend, is_causal=True, dropout_p=0.1), [heads(), heads(), heads()]
        yield f"attention mask {kind}", attend, [heads(), heads(), heads(), integers(2, 4, 1, 1024, 1024).bool()]
        yield f"attention odd mask {kind}", attend, [*(heads(length=1001) for _ in range(3)), integers(2, 4, 1, 1001, 1001).bool()]
        yield f"attention bias {kind}", attend, [heads(), heads(), heads(), floats(4, 16, 1024, 1024, dtype=dtype)]
        yield f"attention permuted bias {kind}", attend, [heads(), heads(), heads(), floats(1, 1024, 1024, 16, dtype=dtype).detach().permute(0, 3, 1, 2)]
        yield f"attention grouped {kind}", partial(attend, enable_gqa=True, is_causal=True), [heads(), heads(4), heads(4)]
        yield f"attention grouped mask {kind}", partial(attend, enable_gqa=True), [heads(), heads(4), heads(4), integers(2, 4, 1, 1024, 1024).bool()]
        yield f"attention one token {kind}", attend, [heads(length=1), heads(length=4096), heads(length=4096)]
        yield f"attention three dimensions {kind}", attend, [floats(16, 1024, 64, dtype=dtype) for _ in range(3)]
        for width in (20, 160, 256, 512):
            yield f"attention width {width} {kind}", attend, [heads(4, width=width) for _ in range(3)]


def layers() -> Iterator[Operation]:
    for dtype in (F32, BF16):
        kind, image, text = str(dtype)[6:], partial(floats, 16, 64, 128, 128, dtype=dtype), partial(floats, 16, 512, 1024, dtype=dtype)
        on_images = [nn.Conv2d(64, 128, 3, padding=1), nn.Conv2d(64, 128, 1), nn.Conv2d(64, 64, 7, groups=64), nn.ConvTranspose2d(64, 32, 2, 2), nn.BatchNorm2d(64), nn.GroupNorm(8, 64), nn.InstanceNorm2d(64), nn.MaxPool2d(3, 2), nn.AdaptiveAvgPool2d(7), nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=2, mode="bilinear")]
        for number, layer in enumerate(on_images):
            yield f"{type(layer).__name__} {number} {kind}", layer.to("cuda", dtype), [image()]
            yield f"{type(layer).__name__} {number} channels last {kind}", layer, [image().contiguous(memory_format=torch.channels_last)]
        on_texts = [nn.Linear(1024, 2048), nn.LayerNorm(1024), nn.RMSNorm(1024), nn.Dropout(), nn.GELU(), nn.Softmax(-1), nn.LogSoftmax(-1), nn.Conv1d(512, 512, 3), nn.TransformerEncoderLayer(1024, 16, batch_first=True)]
        for layer in on_texts:
            yield f"{type(layer).__name__} {kind}", layer.to("cuda", dtype), [text()]
            yield f"{type(layer).__name__} transposed {kind}", layer, [floats(16, 1024, 512, dtype=dtype).transpose(1, 2)]
        yield f"TransformerEncoderLayer eval {kind}", on_texts[-1].eval(), [text()]
        yield f"Embedding {kind}", nn.Embedding(32000, 1024).to("cuda", dtype), [integers(32000, 16, 512)]
        yield f"cross_entropy {kind}", F.cross_entropy, [floats(4096, 8000, dtype=dtype), integers(8000, 4096)]
        yield f"softmax to float32 {kind}", partial(F.softmax, dim=-1, dtype=F32), [text()]
    yield "softmax to float32 float16", partial(F.softmax, dim=-1, dtype=F32), [floats(16, 512, 1024, dtype=F16)]
    for recurrent in (nn.LSTM, nn.GRU, nn.RNN):
        yield f"{recurrent.__name__}", recurrent(512, 1024, 2, batch_first=True).cuda(), [floats(64, 128, 512)]
        yield f"{recurrent.__name__} both ways", recurrent(256, 256, 3, dropout=0.1, bidirectional=True).cuda(), [floats(300, 32, 256)]


def others() -> Iterator[Operation]:
    matrix = partial(floats, 4096, 4096)
    yield "sort", torch.sort, [floats(64, 128000)]
    yield "sort short rows", torch.sort, [floats(8192, 1024)]
    yield "sort one row", torch.sort, [floats(1 << 23)]
    yield "topk", partial(torch.topk, k=50), [floats(64, 128000)]
    yield "multinomial", partial(torch.multinomial, num_samples=1), [floats(64, 128000).detach().abs()]
    yield "cumsum", partial(torch.cumsum, dim=0), [matrix()]
    yield "sum", partial(torch.sum, dim=0), [matrix()]
    yield "sum of booleans", torch.sum, [matrix() > 0]
    yield "mean to float32", partial(torch.mean, dtype=F32), [matrix(dtype=BF16)]
    yield "mixed types", torch.mul, [matrix(), matrix(dtype=BF16)]
    yield "where", torch.where, [matrix() > 0, matrix(), matrix(dtype=BF16)]
    yield "index", lambda table, rows: table[rows], [matrix(), integers(4096, 8192)]
    yield "product of slices", lambda left, right: left[:, ::2] @ right[::2], [matrix(), matrix()]
    yield "batched product", lambda left, right: left.transpose(1, 2) @ right.permute(0, 2, 3, 1), [floats(8, 512, 16, 64), floats(8, 512, 16, 64)]
    yield "used twice", lambda it: it.sin() * it.cos(), [matrix()]
    yield "to the host", lambda it: it.t()[::2].cpu(), [matrix().detach()]
    yield "from the host", lambda it: it.t()[::2].to("cuda", BF16), [torch.ones(4096, 4096)]
    yield "cdist", torch.cdist, [floats(4096, 256), floats(4096, 256)]
    yield "logsumexp", partial(torch.logsumexp, dim=1), [matrix()]
    yield "binary_cross_entropy_with_logits", F.binary_cross_entropy_with_logits, [matrix(), matrix().detach()]
    yield "mse_loss", F.mse_loss, [matrix(), matrix().detach()]
    yield "l1_loss", F.l1_loss, [matrix(), matrix().detach()]
    yield "rfft", lambda it: torch.fft.rfft(it).abs(), [matrix()]
    mixed = nn.Sequential(nn.Linear(1024, 4096), nn.LayerNorm(4096), nn.Linear(4096, 1024), nn.Softmax(-1)).cuda()
    yield "autocast", torch.autocast("cuda", F16)(mixed), [floats(16, 512, 1024)]


def peak_kib(work: Callable[..., Any], inputs: list[Any], with_gradients: bool) -> int:
    gc.collect()  # a tensor of an earlier operation must not be freed during this one
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with nullcontext() if with_gradients else torch.no_grad():
        result = work(*inputs)
    result = result[0] if isinstance(result, tuple) else result
    if with_gradients and result.requires_grad:
        weights = list(work.parameters()) if isinstance(work, nn.Module) else []
        torch.autograd.grad(result, [it for it in inputs + weights if it.requires_grad], torch.ones_like(result))
    return int(torch.cuda.max_memory_allocated() - before) >> 10


if __name__ == "__main__":
    # Each thread's first product takes cuBLAS's workspaces, which stay.
    peak_kib(nn.Linear(64, 64).cuda(), [floats(64, 64)], True)
    gc.freeze()  # so that each collection is quick
    print("operation,forward_kib,both_kib")
    for group in (attention, layers, others):
        for name, work, inputs in group():
            print(name, peak_kib(work, inputs, False), peak_kib(work, inputs, True), sep=",")
