"""usage: compare.py BENCH_RANKS MPIRUN...

Two ranks beside one and beside PyTorch's, the links between them, and what a cost model predicts.
"""

import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROUNDS = 5
BUCKET_BYTES = 25 << 20
TCP = ("--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")


def seconds_of(ranks: int, *command: object) -> list[float]:
    words = [*sys.argv[2:], "-n", str(ranks), *map(str, command)]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(words, env=variables, text=True)
    return [float(word) for word in output.split()]


def peer_seconds(layout: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("peer.py")
        return seconds_of(2, sys.executable, script, Path(folder) / "store", layout)[0]


def compare_steps(program: str) -> None:
    turns = [
        [seconds_of(ranks, program, mode)[0] for mode in ("eager", "compiled") for ranks in (1, 2)]
        + [peer_seconds(layout) for layout in ("contiguous_format", "channels_last")]
        for _ in range(ROUNDS)
    ]
    times = [1000 * median(column) for column in zip(*turns, strict=True)]
    peer = min(times[4:])
    print(f"resnet20_step in ms, on one thread a rank: medians of {ROUNDS} turns.\n")
    print(f"{'':10}{'1 rank':>8}{'2 ranks':>9}{'ratio':>8}{'PyTorch, 2':>12}{'ratio':>8}")
    for mode, one, two in (("eager", *times[:2]), ("compiled", *times[2:4])):
        print(f"{mode:10}{one:8.1f}{two:9.1f}{one / two:7.2f}x{peer:12.1f}{peer / two:7.2f}x")


def efficiency(ranks: int, latency: float, bandwidth: float) -> float:
    """The model of docs/performance.md, for 100 MB of gradients and 100 ms of computing."""
    gradients, step = 100e6, 0.1
    buckets = math.ceil(gradients / BUCKET_BYTES)
    talk = buckets * latency * math.log2(ranks) + 2 * (1 - 1 / ranks) * gradients / bandwidth
    return step / (step + max(talk - 2 / 3 * step, talk / buckets))


def predict(name: str, latency: float, bandwidth: float) -> None:
    shares = "".join(f"{efficiency(ranks, latency, bandwidth):8.0%}" for ranks in (8, 64, 1024))
    print(f"{name:24}{latency * 1e6:8.0f}{bandwidth / 1e9:8.1f}{shares}")


def main() -> None:
    program = sys.argv[1]
    compare_steps(program)
    print("\nAn all-reduce on two ranks, and the efficiency that is predicted from it.\n")
    print(f"{'':24}{'us':>8}{'GB/s':>8}{8:8}{64:8}{1024:8}")
    for name, flags in (("shared memory", ()), ("TCP on one machine", TCP)):
        latency, bucket = seconds_of(2, *flags, program, "links")
        predict(name, latency, BUCKET_BYTES / (bucket - latency))
    predict("10 Gbit/s, assumed", 100e-6, 1.25e9)
    predict("200 Gbit/s, assumed", 20e-6, 25e9)


if __name__ == "__main__":
    main()
