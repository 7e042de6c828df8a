"""The inputs that each sample is tried on."""

import math
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .table import M, N, Property, Sample
from .worker import dtype_name

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
AROUND_VECTORS = [7, 8, 9, 15, 16, 17, 31, 33]
# Enough for every kernel to use threads.
LARGE = 70_000
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, 0.0, -0.0]

Change = Callable[[Sample, list[Tensor], random.Random], list[Tensor]]


@dataclass(frozen=True)
class Case:
    kind: str
    dtype: torch.dtype = torch.float32
    n: int = 3
    m: int = 5
    layout: str = "row-major"
    change: Change = lambda _sample, inputs, _random: inputs
    highest_order: int = 2

    def __str__(self) -> str:
        return f"{self.kind}, {dtype_name(self.dtype)}, n={self.n}, m={self.m}, {self.layout}"

    def order(self, sample: Sample) -> int:
        """How many derivatives are compared."""
        if sample.has(Property.CONSTANT):
            return 0
        return min(self.highest_order, 2 if self.dtype in FLOATS[:2] else 1)


def of_values(change: Callable[[Tensor, random.Random], Tensor]) -> Change:
    """Changes each floating-point input that has no pattern to keep."""
    return lambda sample, inputs, chance: [
        change(x, chance)
        if x.is_floating_point() and spec.is_plain and not spec.has_own_dtype
        else x
        for x, spec in zip(inputs, sample.inputs, strict=True)
    ]


def of_input(index: int, change: Callable[[Tensor, random.Random], Tensor]) -> Change:
    return lambda _sample, inputs, chance: [
        change(x, chance) if i == index else x for i, x in enumerate(inputs)
    ]


def sprinkle(x: Tensor, chance: random.Random) -> Tensor:
    share = chance.choice([0.03, 0.3])
    flat = x.flatten().clone()
    for i in range(flat.numel()):
        if chance.random() < share:
            flat[i] = chance.choice(SPECIAL_VALUES)
    return flat.view(x.shape)


def spoil_one(value: int) -> Callable[[Tensor, random.Random], Tensor]:
    def change(x: Tensor, chance: random.Random) -> Tensor:
        flat = x.flatten().clone()
        flat[chance.randrange(flat.numel())] = value
        return flat.view(x.shape)

    return change


def without_ties(x: Tensor) -> Tensor:
    """Evenly spaced values in the same order."""
    if not x.is_floating_point():
        return x
    ranks = x.flatten().argsort().argsort().view(x.shape)
    return (ranks / max(x.numel(), 1) * 4 - 2).to(x.dtype)


def converter_to(dtype: torch.dtype) -> Callable[[Tensor, random.Random], Tensor]:
    """What a number becomes that is too large for a dtype is not defined."""
    return lambda x, _: x.double().clamp(-999, 999).to(dtype)


def shortened(x: Tensor, chance: random.Random, length: int | None = None) -> Tensor:
    dim = chance.randrange(x.dim())
    return x.narrow(dim, 0, x.size(dim) - 1 if length is None else length)


RESHAPINGS: dict[str, Callable[[Tensor, random.Random], Tensor]] = {
    "0-d": lambda x, _: x.flatten()[0],
    "one dimension fewer": lambda x, _: x[0],
    "one dimension more": lambda x, _: torch.stack([x, x]),
    "one size less": shortened,
    "one size 1": lambda x, chance: shortened(x, chance, 1),
}


def size_cases(sample: Sample) -> Iterator[Case]:
    if sample.uses(N):
        yield Case("empty", n=0)
    yield Case("size 1", n=1)
    if sample.uses(M):
        yield Case("empty", m=0)
        yield Case("size 1", n=1, m=1)
    rank = max(len(each.sizes) for each in sample.inputs)
    for size in AROUND_VECTORS[: 8 if rank < 5 else 3]:
        yield Case("vector edge", n=2, m=size) if sample.uses(M) else Case("vector edge", n=size)
    if sample.uses(M) and sample.uses(N):
        # Many short rows take other paths than a few long ones.
        yield Case("short rows", n=150, m=3, highest_order=1)
        yield Case("short rows", torch.float64, 150, 2, "stepped", highest_order=1)
    large = sample.size_for(LARGE)
    yield Case("large", n=large, m=large)
    yield Case("large", torch.float64, large, large, "permuted")
    if sample.uses(M) and sample.uses(N):
        yield Case("long", n=min(sample.size_for(LARGE) * 10, 700), highest_order=1)


def refusal_cases(sample: Sample) -> Iterator[Case]:
    """Inputs that may no longer fit together. Keen must refuse them exactly if PyTorch does."""
    free = [i for i, spec in enumerate(sample.inputs) if not spec.has_own_dtype]
    for i, spec in enumerate(sample.inputs):
        for name, change in RESHAPINGS.items() if spec.sizes else []:
            yield Case(f"input {i}: {name}", change=of_input(i, change), highest_order=1)
        if spec.has_own_dtype:
            for value in [-1, 5, -6]:
                change_one = of_input(i, spoil_one(value))
                yield Case(f"input {i}: holds {value}", change=change_one, highest_order=0)
        if spec.has_own_dtype or len(free) > 1:
            for dtype in [torch.float64, torch.float16, torch.int32, torch.bool]:
                convert = of_input(i, converter_to(dtype))
                yield Case(f"input {i}: {dtype_name(dtype)}", change=convert, highest_order=0)


def cases_of(sample: Sample) -> Iterator[Case]:
    if sample.has(Property.RANDOM):
        size = sample.size_for(400_000)
        for dtype in FLOATS[:2]:
            yield Case("distribution", dtype, size, size)
        return
    has_ties = not sample.has(Property.ANY_OF_TIES)
    for dtype in FLOATS + INTEGERS if has_ties else FLOATS[:2]:
        yield Case("plain", dtype)
    for layout in ["permuted", "stepped", "channels-last"]:
        yield Case("layout", layout=layout)
    yield from size_cases(sample)
    if has_ties:
        # Whether an infinite weight meets the zeros of a padding depends on the kernel.
        has_weights = re.match("conv|(batch|instance)_norm", sample.op)
        special = of_input(0, sprinkle) if has_weights else of_values(sprinkle)
        for dtype in FLOATS[:3]:
            yield Case("NaN and infinities", dtype, 4, 9, change=special, highest_order=0)
        whole = of_values(lambda x, _: x.round())
        yield Case("zeros and ties", torch.float64, 4, change=whole, highest_order=1)
    yield from refusal_cases(sample)
