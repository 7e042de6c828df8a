"""Whether two tensors agree."""

import math

import torch
from torch import Tensor

# (rtol, atol)
TOLERANCES = {
    torch.float64: (1e-10, 1e-10),
    torch.float32: (1e-4, 1e-5),
    torch.float16: (2e-3, 2e-3),
    torch.bfloat16: (2e-2, 2e-2),
}
LONG_SUM = 32


def describe_kinds(actual: Tensor, expected: Tensor) -> str | None:
    if actual.dtype != expected.dtype:
        return f"dtype {actual.dtype}, not {expected.dtype}"
    if actual.shape != expected.shape:
        return f"shape {list(actual.shape)}, not {list(expected.shape)}"
    return None


def differing(actual: Tensor, expected: Tensor, scale: float) -> Tensor:
    """Which elements are not within the tolerance. Integers, NaN and infinities must be equal."""
    if actual.dtype not in TOLERANCES:
        if actual.is_floating_point():
            return actual.view(torch.uint8) != expected.to(actual.dtype).view(torch.uint8)
        return actual.to(torch.int64) != expected.to(torch.int64)
    rtol, atol = TOLERANCES[actual.dtype]
    # An exact result that is too large for the dtype is infinite there.
    rounded = expected.to(actual.dtype).double()
    wanted = torch.where(rounded.isinf(), rounded, expected.double())
    return ~torch.isclose(actual.double(), wanted, rtol, atol * scale, equal_nan=True)


def scale_of(expected: Tensor, terms: int, is_sum: bool) -> float:
    """What atol is multiplied by: 1, but for long sums the norm of the terms of one element.

    That is the root of their number where many elements become few. Where each element of a result
    is a sum, as in a matrix product, it is the root mean square of that result.
    """
    each = terms / max(expected.numel(), 1)
    scale = math.sqrt(each) if each >= LONG_SUM else 1.0
    if is_sum and expected.dtype in TOLERANCES:
        finite = expected[expected.isfinite()].double()
        if finite.numel() > 0:
            scale = max(scale, float(finite.square().mean().sqrt()))
    return scale


def describe_values(actual: Tensor, expected: Tensor, wrong: Tensor) -> tuple[str, float]:
    """The first of the wrong elements, and the largest relative error among them."""
    a, e = actual.double()[wrong], expected.double()[wrong]
    error = ((a - e).abs() / e.abs().clamp_min(1)).nan_to_num(math.inf).max()
    at = int(wrong.flatten().nonzero()[0])
    how = " by a NaN" if (a.isnan() | e.isnan()).all() else ""
    text = f"value {float(a[0])} at {at}, not {float(e[0])} ({a.numel()} differ{how})"
    return text, float(error)


def describe_distributions(actual: Tensor, expected: Tensor) -> str | None:
    """Kolmogorov and Smirnov's test, which two samples of one distribution fail once in 10^6."""
    a, b = (x.flatten().double().sort().values for x in (actual, expected))
    # Values that the two sides round differently are one value.
    points = torch.cat([a, b]) + 1e-5
    counts = [torch.searchsorted(x, points, right=True) for x in (a, b)]
    distance = float((counts[0] - counts[1]).abs().max()) / a.numel()
    limit = math.sqrt(-math.log(1e-6 / 2) / a.numel())
    return f"distributions {distance:.4f} apart, not {limit:.4f}" if distance > limit else None
