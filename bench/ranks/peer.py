"""Prints the seconds of resnet20_step under DistributedDataParallel on Gloo. mpirun starts it."""

import os
import sys
import time
from statistics import median

import torch
from torch import Tensor, distributed, nn


def conv_norm(width: int, out: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(width, out, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out))


class Residual(nn.Module):
    def __init__(self, width: int, out: int) -> None:
        super().__init__()
        self.first, self.second = conv_norm(width, out, 3, out // width), conv_norm(out, out, 3, 1)
        self.shortcut = nn.Identity() if width == out else conv_norm(width, out, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


def main() -> None:
    store, layout_name = sys.argv[1:]
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    widths = [16, 16, 16, 16, 32, 32, 32, 64, 64, 64]
    blocks = map(Residual, widths, widths[1:])
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
    net = nn.Sequential(conv_norm(3, 16, 3, 1), nn.ReLU(), *blocks, *head)
    images, labels = torch.randn(64 // size, 3, 32, 32), torch.randint(10, (64 // size,))
    for tensor in (images, *net.parameters()):
        if tensor.dim() == 4:
            tensor.data = tensor.data.to(memory_format=getattr(torch, layout_name))
    parallel = nn.parallel.DistributedDataParallel(
        net, forward_sync_buffers=False, gradient_as_bucket_view=True
    )
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
    seconds = []
    for _ in range(3 + 15):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(parallel(images), labels))
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        print(median(seconds[3:]))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
