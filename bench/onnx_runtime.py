#!/usr/bin/env python3
"""ONNX Runtime's side of ./run bench --onnx. It answers as bench/worker.cc does."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

MODELS = ["resnet50.onnx", "minilm.onnx"]


def inputs_of(model: str) -> list[Any]:
    if model == "minilm.onnx":
        tokens = np.arange(1000, 1128)[None]
        return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
    words = np.random.RandomState(1).randint(0, 2**32, (1, 3, 224, 224), dtype=np.uint32)
    return [(words >> 8).astype(np.float32) * np.float32(2**-23) - 1]


def prepare(model: str) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(Path(os.environ["KEEN_MODELS"]) / model, options)
    feed = {each.name: x for each, x in zip(session.get_inputs(), inputs_of(model), strict=True)}
    return lambda: session.run(None, feed)[0]


def seconds_for(run: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        run()
    return time.perf_counter() - start


def resident_bytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))


def main() -> None:
    run: Callable[[], Any] = list
    for line in sys.stdin:
        request, number = line.split()[0], int(line.split()[1])
        if request == "list":
            print(*(f"{model} plain" for model in MODELS), flush=True)
        elif request == "prepare":
            run = prepare(MODELS[number])
            values = run().ravel()
            print(*values[:: 251 if values.size > 4096 else 1], flush=True)
        elif request == "time":
            print(seconds_for(run, number), flush=True)
        elif request == "peak":
            before = resident_bytes("VmRSS:")
            seconds_for(prepare(MODELS[number]), 3)
            print(resident_bytes("VmHWM:") - before, flush=True)


if __name__ == "__main__":
    main()
