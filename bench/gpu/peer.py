"""PyTorch's side, at its best in eager mode. keen_side.cc has the same workloads."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .sides import Settings


@dataclass(frozen=True)
class GptSizes:
    width: int
    heads: int
    length: int
    vocabulary: int
    blocks: int
    is_gpt2: bool


GPT = GptSizes(128, 4, 128, 256, 4, is_gpt2=False)
GPT2 = GptSizes(768, 12, 1024, 50257, 12, is_gpt2=True)


def configure() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def noise(sizes: tuple[int, ...], seed: int, device: str) -> Tensor:
    prime = 2147483647
    x = torch.arange(math.prod(sizes), device=device)
    x.add_(seed * 1000003).mul_(48271).remainder_(prime)
    return x.mul_(x).remainder_(prime).remainder_(65536).float().div_(32768).sub_(1).view(sizes)


def labels(sizes: tuple[int, ...], seed: int, classes: int, device: str) -> Tensor:
    return ((noise(sizes, seed, device) + 1) / 2 * classes).long()


class PeerSide:
    def __init__(self, work: Callable[[], Tensor], device: str, trains: bool = False) -> None:
        self._work = work
        self._device = device
        self._trains = trains
        if trains:
            self.result: list[float] = [work().item() for _ in range(5)]
        else:
            values = work().flatten()
            self.result = values[:: (values.numel() // 4000 + 1) | 1].tolist()

    def time(self, count: int) -> float:
        work = self._work
        with torch.inference_mode(not self._trains):
            start = time.perf_counter()
            for _ in range(count):
                work()
            if self._device != "cpu":
                torch.cuda.synchronize(self._device)
            return time.perf_counter() - start


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 32, 3, padding=1), nn.Conv2d(32, 64, 3, padding=1)
        self.fc1, self.fc2 = nn.Linear(3136, 128), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = F.max_pool2d(F.relu(self.conv2(x)), 2)
        scores: Tensor = self.fc2(F.relu(self.fc1(x.flatten(1))))
        return scores


class Block(nn.Module):
    def __init__(self, sizes: GptSizes) -> None:
        super().__init__()
        width = sizes.width
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.heads = sizes.heads
        self.approximate = "tanh" if sizes.is_gpt2 else "none"

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(x)).unflatten(2, (3 * self.heads, -1)).transpose(1, 2)
        q, k, v = heads.chunk(3, 1)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        x = x + self.down(F.gelu(self.up(self.norm2(x)), approximate=self.approximate))
        return x


class Gpt(nn.Module):
    def __init__(self, sizes: GptSizes) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.zeros(sizes.vocabulary, sizes.width))
        self.positions = nn.Parameter(torch.zeros(sizes.length, sizes.width))
        self.blocks = nn.Sequential(*(Block(sizes) for _ in range(sizes.blocks)))
        self.norm = nn.LayerNorm(sizes.width)
        self.head = None if sizes.is_gpt2 else nn.Linear(sizes.width, sizes.vocabulary)

    def forward(self, text: Tensor) -> Tensor:
        x = self.blocks(F.embedding(text, self.tokens) + self.positions[: text.size(1)])
        x = self.norm(x)
        scores: Tensor = F.linear(x, self.tokens) if self.head is None else self.head(x)
        return scores.flatten(0, 1)


def steps_of(net: nn.Module, x: Tensor, y: Tensor, device: str, mixed: bool = False) -> PeerSide:
    net.to(device)
    drawn = [weight for name, weight in net.state_dict().items() if "norm" not in name]
    for seed, weight in enumerate(drawn, 101):
        fan_in = 100 if weight.dim() == 1 else weight[0].numel()
        weight.copy_(noise(weight.shape, seed, device) / math.sqrt(fan_in))
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16) if mixed else nullcontext():
            loss = F.cross_entropy(net(x), y)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return PeerSide(step, device, trains=True)


def inference_of(name: str, s: Settings) -> Callable[[], Tensor]:
    if name in ("add_4", "add"):
        sizes = (4,) if name == "add_4" else (s.rows // 2, s.columns)
        a, b = (noise(sizes, seed, s.device) for seed in (1, 2))
        return lambda: a + b
    if name == "matmul":
        a, b = (noise((s.matmul_size,) * 2, seed, s.device).bfloat16() for seed in (1, 2))
        return lambda: a @ b
    x = noise((s.rows, s.columns), 1, s.device)
    if name == "sum":
        return x.add_(1).sum
    weight, bias = (noise((s.columns,), seed, s.device) for seed in (2, 3))
    works: dict[str, Callable[[], Tensor]] = {
        "copy": x.clone,
        "softmax": lambda: x.softmax(1),
        "layer_norm": lambda: F.layer_norm(x, (s.columns,), weight, bias),
    }
    return works[name]


def variants_of(name: str, s: Settings) -> Iterator[tuple[str, PeerSide]]:
    """The ways to run a workload, each with a label. The fastest counts."""
    if name == "cnn_step":
        x, y = noise((128, 1, 28, 28), 1, s.device), labels((128,), 2, 10, s.device)
        yield "row-major", steps_of(Cnn(), x, y, s.device)
        net = Cnn().to(memory_format=torch.channels_last)
        yield "channels-last", steps_of(net, x.to(memory_format=torch.channels_last), y, s.device)
    elif name in ("gpt_step", "gpt2_step"):
        sizes = GPT if name == "gpt_step" else GPT2
        shape = (1, 32) if sizes.is_gpt2 and s.device == "cpu" else (16, sizes.length)
        text = labels(shape, 1, sizes.vocabulary, s.device)
        following = labels((text.numel(),), 2, sizes.vocabulary, s.device)
        yield "", steps_of(Gpt(sizes), text, following, s.device, mixed=sizes.is_gpt2)
    else:
        with torch.inference_mode():
            side = PeerSide(inference_of(name, s), s.device)
        yield "", side
