"""Talks to worker.cc, which explains the protocol."""

import math
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, cast

import torch
from torch import Tensor

from .table import Sample


@dataclass(frozen=True)
class Refusal:
    message: str


Outcome = list[Tensor] | Refusal


class WorkerDiedError(RuntimeError):
    pass


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Worker:
    """Keen, in a process of its own, held at or below one instruction set."""

    def __init__(self, command: Sequence[str], isa: str | None = None) -> None:
        environment = {key: value for key, value in os.environ.items() if key[:7] != "MALLOC_"}
        if isa is not None:
            environment["KEEN_ISA"] = isa
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        self._in = cast(IO[bytes], self._process.stdin)
        self._out = cast(IO[bytes], self._process.stdout)
        self._send("list")
        self.isa = self._line()
        self.samples = [Sample.parse(i, self._line()) for i in range(int(self._line()))]

    def close(self) -> None:
        self._in.close()
        if self._process.wait() != 0:
            raise WorkerDiedError(f"the worker ended with the status {self._process.returncode}")

    def draw(self, sample: Sample, n: int, m: int, dtype: torch.dtype, seed: int) -> list[Tensor]:
        self._send(f"draw {sample.number} {n} {m} {dtype_name(dtype)} {seed}")
        return self._tensors(int(self._line()))

    def run(self, sample: Sample, inputs: Sequence[Tensor], order: int, layout: str) -> Outcome:
        self._send(f"run {sample.number} {order} {layout}", inputs)
        line = self._line()
        if line.startswith("error "):
            return Refusal(line.removeprefix("error "))
        return self._tensors(int(line))

    def load(self, sample: Sample, inputs: Sequence[Tensor], order: int) -> None:
        self._send(f"load {sample.number} {order}", inputs)

    def time(self, seconds: float) -> float:
        self._send(f"time {seconds}")
        return float(self._line())

    def _send(self, command: str, tensors: Sequence[Tensor] | None = None) -> None:
        parts = [f"{command} {'' if tensors is None else len(tensors)}\n".encode()]
        for x in tensors or []:
            parts.append(" ".join(map(str, [dtype_name(x.dtype), x.dim(), *x.shape])).encode())
            flat = torch.empty(x.numel(), dtype=x.dtype).copy_(x.detach().reshape(-1))
            parts.append(b"\n" + flat.view(torch.uint8).numpy().tobytes())
        try:
            self._in.writelines(parts)
            self._in.flush()
        except BrokenPipeError:
            raise self._died() from None

    def _died(self) -> WorkerDiedError:
        return WorkerDiedError(f"the worker ended with the status {self._process.wait()}")

    def _line(self) -> str:
        line = self._out.readline()
        if not line:
            raise self._died()
        return line.decode().rstrip("\n")

    def _tensors(self, count: int) -> list[Tensor]:
        tensors = []
        for _ in range(count):
            name, _rank, *words = self._line().split()
            dtype = getattr(torch, name)
            sizes = [int(word) for word in words]
            data = bytearray(self._out.read(math.prod(sizes) * dtype.itemsize))
            flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
            tensors.append(flat.reshape(sizes).clone())
        return tensors
