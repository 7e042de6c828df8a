"""Keen as a runtime: ONNX's own node tests, and real models beside ONNX Runtime."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import onnx

from .comparison import check_close, check_forms, check_to_scale
from .exports import run_in_runtime
from .worker import TYPES, RefusedError, Worker, WrongError

Cases = Iterator[tuple[str, Callable[[], str]]]

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


NOT_RELABELLED = [
    "expanded",
    "bernoulli|training|random",
    # ONNX Runtime fails these in their own opset too.
    "downsample_scales_(linear|cubic)_align_corners",
    # It counts from the end before opset 11 too, where the standard has such an index give no 1.
    "onehot_negative_indices",
]


def read_arrays(folder: Path, kind: str) -> list[Any]:
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def has_keens_types(model: Path) -> bool:
    graph = onnx.load(model).graph
    codes = [each.type.tensor_type.elem_type for each in [*graph.input, *graph.output]]
    known = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in TYPES.values()}
    return known.issuperset(codes)


def run_node_test(worker: Worker, test: Path) -> str:
    model, data = test / "model.onnx", test / "test_data_set_0"
    # The others must still be refused cleanly.
    worker.write("inputs", read_arrays(data, "input") if has_keens_types(model) else [])
    try:
        ways = worker.ask("import", model, worker.folder)
    except RefusedError as refusal:
        if "not supported" in str(refusal):
            raise
        raise WrongError(refusal) from None
    expected = read_arrays(data, "output")
    for way in ways:
        got = worker.read(way)
        check_forms(way, got, expected)
        if "bernoulli" in test.name:
            return "random, and so not compared"
        for a, b in zip(got, expected, strict=True):
            # The bounds of ONNX's own runner.
            check_close(way, a, b, 2**-6 if b.dtype.name == "bfloat16" else 1e-3, 1e-7)
    return "passed, and traced too" if "traced" in ways else "passed eagerly"


def node_cases(worker: Worker) -> Cases:
    for test in sorted(NODE_TESTS.iterdir()):
        yield re.sub("^test_", "", test.name), partial(run_node_test, worker, test)


def run_relabelled(worker: Worker, test: Path, opset: int) -> str:
    model = onnx.load(test / "model.onnx")
    model.opset_import[0].version = opset
    model.ir_version = 8
    path = worker.folder / "model.onnx"
    onnx.save(model, path)
    inputs = read_arrays(test / "test_data_set_0", "input")
    try:
        onnx.checker.check_model(model, full_check=True)
        expected = run_in_runtime(path, [inputs])[0]
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return "not valid in that opset"
    except (RefusedError, WrongError):
        return "not run by ONNX Runtime"
    worker.write("inputs", inputs)
    for way in worker.ask("import", path, worker.folder):
        check_to_scale(way, worker.read(way), expected, 2e-3)
    return "passed"


def opset_cases(worker: Worker) -> Cases:
    """The node tests are of recent opsets. Labelled as older, ONNX Runtime has their results."""
    for test in sorted(NODE_TESTS.iterdir()):
        if re.search("|".join(NOT_RELABELLED), test.name):
            continue
        for opset in [9, 10, 11, 13, 17] if has_keens_types(test / "model.onnx") else []:
            yield f"{test.name} {opset}", partial(run_relabelled, worker, test, opset)


def sentences(batch: int, length: int) -> list[Any]:
    """The last is half padding."""
    tokens = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.ones_like(tokens)
    mask[-1, length // 2 + 1 :] = 0
    return [tokens, mask, np.zeros_like(tokens)]


def images(batch: int) -> list[Any]:
    return [np.random.default_rng(batch).standard_normal((batch, 3, 224, 224), np.float32)]


def compare_model(worker: Worker, model: Path, inputs: list[Any]) -> str:
    worker.write("inputs", inputs)
    ways = worker.ask("import", model, worker.folder)
    if "traced" not in ways:
        raise WrongError("it cannot be traced")
    expected = run_in_runtime(model, [inputs])[0]
    worst = max(check_to_scale(way, worker.read(way), expected, 1e-4) for way in ways)
    print(f"{model.name} at {list(inputs[0].shape)}: within {worst:.1e} of the output's scale")
    return "passed"


def tune_model(worker: Worker, model: Path, inputs: list[Any]) -> str:
    worker.write("inputs", inputs)
    first, *_, last = map(float, worker.ask("tune", model, worker.folder))
    print(f"{model.name}: 20 steps take the loss from {first:.3f} to {last:.3f}")
    if not last < 0.9 * first:
        raise WrongError("the loss does not fall")
    return "passed"


def model_cases(worker: Worker, folder: Path) -> Cases:
    minilm = folder / "minilm.onnx"
    for sizes in [(1, 1), (3, 7), (2, 128), (1, 512)]:
        yield f"minilm {sizes}", partial(compare_model, worker, minilm, sentences(*sizes))
    for name in ["resnet50", "mobilenet_v2", "vit"]:
        for batch in [1, 3]:
            model = folder / f"{name}.onnx"
            yield f"{name} {batch}", partial(compare_model, worker, model, images(batch))
    yield "minilm tuned", partial(tune_model, worker, minilm, sentences(4, 16))
