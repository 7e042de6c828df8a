"""Checks that the sides agree, times them in turns, and prints the table."""

import argparse
import contextlib
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch

from . import peer
from .sides import KeenSide, Settings, Side

TURN_SECONDS = 0.1
NOT_HERE = "resnet50_b1, and every compiled row"


@dataclass(frozen=True)
class Row:
    name: str
    # PyTorch's time over Keen's, or with `traffic`, Keen's share of the copy's bandwidth.
    target: float | None
    # The bytes read and written, for each byte of input.
    traffic: float = 0
    # As a fraction of the largest result. Sums in another order round otherwise.
    tolerance: float = 1e-5


ROWS = [
    Row("add_4", 2),
    Row("copy", None, traffic=2),
    Row("add", 0.85, traffic=1.5),
    Row("softmax", 0.85, traffic=2),
    Row("layer_norm", 0.85, traffic=2),
    Row("sum", 0.85, traffic=1),
    Row("matmul", 0.98, tolerance=1e-2),
    Row("cnn_step", 1.5, tolerance=1e-3),
    Row("gpt_step", 1.5, tolerance=1e-3),
    Row("gpt2_step", 1.0, tolerance=2e-2),
]


@dataclass(frozen=True)
class Timing:
    ours: float
    theirs: float
    variant: str


def check_agreement(ours: list[float], theirs: list[float], tolerance: float) -> None:
    if not ours or len(ours) != len(theirs):
        raise RuntimeError(f"Keen gives {len(ours)} results, and PyTorch {len(theirs)}")
    limit = tolerance * max(map(abs, theirs))
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if not abs(a - b) <= limit:
            raise RuntimeError(f"result {i} is {a}, and PyTorch's is {b}")


def calibrate(side: Side) -> int:
    """Warms it up, and returns how many runs fill a turn."""
    side.time(1)
    count = 1
    while (seconds := side.time(count)) < TURN_SECONDS / 2:
        count *= 2
    return math.ceil(count * TURN_SECONDS / seconds)


def measure(row: Row, program: str, settings: Settings, rounds: int) -> Timing:
    with contextlib.closing(KeenSide(program, settings)) as keen:
        keen.prepare(row.name)
        variants = dict(peer.variants_of(row.name, settings))
        for variant in variants.values():
            check_agreement(keen.result, variant.result, row.tolerance)
        sides: list[Side] = [keen, *variants.values()]
        counts = [calibrate(side) for side in sides]
        turns = [
            [side.time(count) / count for side, count in zip(sides, counts, strict=True)]
            for _ in range(rounds)
        ]
    ours, *theirs = (median(times) for times in zip(*turns, strict=True))
    return Timing(ours, *min(zip(theirs, variants, strict=True)))


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


class Table:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._input_bytes = settings.rows * settings.columns * 4
        self._copy_bandwidth: float | None = None

    def name_of(self, row: Row) -> str:
        return f"matmul_{self._settings.matmul_size}" if row.name == "matmul" else row.name

    def line(self, row: Row, timing: Timing) -> str:
        ratio = timing.theirs / timing.ours
        notes = [f"PyTorch {timing.variant}"] if timing.variant else []
        score: float | None = ratio
        if row.traffic:
            moved = row.traffic * self._input_bytes
            if row.name == "copy":
                self._copy_bandwidth = moved / min(timing.ours, timing.theirs)
            score = moved / timing.ours / self._copy_bandwidth if self._copy_bandwidth else None
            share = f", {score:.0%} of the faster copy" if score else ""
            notes.append(f"{moved / timing.ours / 1e9:.0f} GB/s{share}")
        if row.name == "add_4" and self._settings.device != "cpu":
            notes.append("a launch, which the host bounds")
        if row.name == "gpt2_step":
            notes.append("bf16 autocast")
        if row.name == "matmul":
            notes.append(
                f"bf16, {2 * self._settings.matmul_size**3 / timing.ours / 1e12:.3g} TFLOP/s"
            )
        if row.target and score and self._settings.device != "cpu":
            target = f"{row.target:.0%}" if row.traffic else f"{row.target}x"
            notes.append(f"target {target} {'met' if score >= row.target else 'MISSED'}")
        times = f"{duration(timing.ours):>11}{duration(timing.theirs):>11}"
        return f"{self.name_of(row):14}{times}{ratio:8.2f}x  {'; '.join(notes)}".rstrip()


def print_heading(settings: Settings, rounds: int) -> None:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    host = found[1] if found else "an unknown processor"
    if settings.device == "cpu":
        print(f"{host}, {torch.get_num_threads()} thread(s)")
        print("On the CPU the sizes are scaled down, and the targets do not apply.")
    else:
        print(f"{torch.cuda.get_device_name(settings.device)} on {host}")
    print(f"Eager PyTorch {torch.__version__} with its fused AdamW; TF32 is off on both sides.")
    print(f"Medians of {rounds} turns, each with one wait for the device, at its end.")
    mebibytes = settings.rows * settings.columns * 4 >> 20
    print(f"From copy to sum, {mebibytes} MiB of float32 go in, in rows of {settings.columns}.")
    print(f"\n{'workload':14}{'Keen':>11}{'PyTorch':>11}{'ratio':>9}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="bench_gpu, which is Keen's side")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    sizes = (1024, 4096, 512) if options.device == "cpu" else (65536, 4096, 8192)
    settings = Settings(options.device, *sizes)
    peer.configure()
    print_heading(settings, options.rounds)
    table = Table(settings)
    failures = 0
    for row in ROWS:
        try:
            line = table.line(row, measure(row, options.program, settings, options.rounds))
        except RuntimeError as error:
            line = f"{table.name_of(row):14}FAILED: {error}"
            failures += 1
        print(line, flush=True)
        # Keen's next process needs the card's memory too.
        torch.cuda.empty_cache()
    print(f"\nNot in the table yet: {NOT_HERE}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
