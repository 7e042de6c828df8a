"""Runs one case on both sides, and says how they differ."""

import functools
import math
import random
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from . import comparison, oracle
from .cases import Case, without_ties
from .table import Property, Sample
from .worker import Outcome, Refusal, Worker


@dataclass(frozen=True)
class Finding:
    """`what` is "accepts", "refuses", "result", "gradient" or "second gradient"."""

    sample: Sample
    case: Case
    what: str
    detail: str
    # The largest difference between two values, relative to the larger of PyTorch's and 1.
    error: float = math.inf
    # Keen's result is what PyTorch gives once every input is float64.
    is_exact: bool = False


class Trial:
    def __init__(self, worker: Worker, sample: Sample, case: Case, seed: int) -> None:
        self.sample = sample
        self.case = case
        own_seed = zlib.crc32(f"{seed} {sample.source} {case}".encode())
        drawn = worker.draw(sample, case.n, case.m, case.dtype, own_seed)
        self.inputs = case.change(sample, drawn, random.Random(own_seed))
        if sample.has(Property.ANY_OF_TIES):
            self.inputs[0] = without_ties(self.inputs[0])
        self.order = case.order(sample)
        torch.manual_seed(own_seed)
        self.expected = oracle.evaluate(sample, self.inputs, self.order)
        self.variables = sum(
            spec.has_gradient and x.is_floating_point()
            for x, spec in zip(self.inputs, sample.inputs, strict=True)
        )

    @functools.cached_property
    def exact(self) -> Outcome:
        """PyTorch's answer in float64. Keen may be near that instead of making its errors too."""
        widened = [
            x if spec.has_own_dtype or not x.is_floating_point() else x.double()
            for x, spec in zip(self.inputs, self.sample.inputs, strict=True)
        ]
        return oracle.evaluate(self.sample, widened, self.order)

    @property
    def orders_compared(self) -> int:
        if isinstance(self.expected, Refusal) or len(self.expected) == 1:
            return 0
        return 1 if len(self.expected) <= 1 + self.variables else 2

    def findings(self, worker: Worker) -> list[Finding]:
        actual = worker.run(self.sample, self.inputs, self.order, self.case.layout)
        if isinstance(actual, Refusal):
            refusal = Finding(self.sample, self.case, "refuses", actual.message)
            return [] if isinstance(self.expected, Refusal) else [refusal]
        if isinstance(self.expected, Refusal):
            found = [Finding(self.sample, self.case, "accepts", self.expected.message)]
        else:
            found = list(self._compare(actual, self.expected))
        if not found:
            return []
        is_exact = self._is_exact(actual)
        return [replace(each, is_exact=is_exact) for each in found]

    def _is_exact(self, actual: Sequence[Tensor]) -> bool:
        """Where PyTorch lacks a kernel or has another dtype, float64 still says what is right."""
        widened = [
            x.long()
            if spec.has_own_dtype and x.dtype == torch.int32
            else x
            if spec.has_own_dtype
            else x.double()
            for x, spec in zip(self.inputs, self.sample.inputs, strict=True)
        ]
        order = self.order if self.case.kind == "plain" and self.variables > 0 else 0
        wanted = oracle.evaluate(self.sample, widened, order)
        if isinstance(wanted, Refusal):
            return False
        rounded = [
            (e if a.is_floating_point() or a.dtype == torch.bool else e.long()).to(a.dtype)
            for a, e in zip(actual, wanted, strict=False)
        ]
        return not any(self._compare(actual, rounded))

    def _compare(self, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> Iterator[Finding]:
        terms = max(x.numel() for x in [*self.inputs, expected[0]])
        for i, wanted in enumerate(expected):
            what = "result" if i == 0 else "gradient" if i <= self.variables else "second gradient"
            error = math.inf
            detail = comparison.describe_kinds(actual[i], wanted)
            if detail is not None:
                yield Finding(self.sample, self.case, what, f"tensor {i} has the {detail}")
                return
            if self.sample.has(Property.RANDOM):
                detail = comparison.describe_distributions(actual[i], wanted)
            elif (wrong := self._wrong_elements(i, actual[i], wanted, terms)).any():
                detail, error = comparison.describe_values(actual[i], wanted, wrong)
            if detail is not None:
                yield Finding(self.sample, self.case, what, f"tensor {i} has the {detail}", error)

    def _wrong_elements(self, i: int, actual: Tensor, expected: Tensor, terms: int) -> Tensor:
        # A second gradient is always a sum, over the first ones.
        is_sum = self.sample.has(Property.SUMS) or i > self.variables
        scale = comparison.scale_of(expected, terms, is_sum)
        wrong = comparison.differing(actual, expected, scale)
        if i > 0:
            # At a singular point, the formula decides between an infinity, NaN and 0.
            wrong &= expected.isfinite() | (actual.isfinite() & (actual != 0))
        if wrong.any() and not isinstance(self.exact, Refusal) and i < len(self.exact):
            wrong &= comparison.differing(actual, self.exact[i], scale)
        return wrong
