"""Keen's exports, through ONNX's checker, on ONNX Runtime, and back in Keen."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

import onnx
from tools import reference

from ..table import Property
from .comparison import check_forms, check_to_scale
from .worker import RefusedError, Worker, WrongError

Cases = Iterator[tuple[str, Callable[[], str]]]

# The standard ops that each must come out as, so that runtimes can fuse them.
NETWORKS = {
    "cnn": {"Conv", "Relu", "MaxPool", "Gemm"},
    "resnet": {"Conv", "Relu", "Gemm"},
    "lstm": {"LSTM"},
    "gru": {"GRU"},
    "gpt": {"LayerNormalization", "Gemm"},
    "control": {"Loop"},
}


def run_in_runtime(model: Path, inputs: Sequence[Sequence[Any]]) -> list[list[Any]]:
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options)
        names = [each.name for each in session.get_inputs()]
        return [session.run(None, dict(zip(names, each, strict=True))) for each in inputs]
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error):
            raise RefusedError(f"ONNX Runtime: {error}") from None
        raise WrongError(f"ONNX Runtime: {error}") from None


def check_export(worker: Worker, request: Sequence[object], is_random: bool = False) -> str:
    try:
        count = int(worker.ask(*request, worker.folder)[0])
    except RefusedError as refusal:
        if re.search("no translation|trace|replay|dynamic", str(refusal)):
            raise
        raise WrongError(refusal) from None
    model = worker.folder / "model.onnx"
    onnx.checker.check_model(model, full_check=True)
    if worker.read("outputs0")[0].dtype.name.startswith(("bfloat", "float8")):
        raise RefusedError("ONNX Runtime cannot hand NumPy a result of this type")
    theirs = run_in_runtime(model, [worker.read(f"inputs{i}") for i in range(count)])
    for i in range(count):
        expected = worker.read(f"outputs{i}")
        for what, got in [("ONNX Runtime", theirs[i]), ("the import", worker.read(f"again{i}"))]:
            if is_random:
                check_forms(what, got, expected)
            else:
                check_to_scale(what, got, expected, 2e-5)
    return "random, and so not compared" if is_random else "passed"


def check_network(worker: Worker, name: str, opset: int) -> str:
    outcome = check_export(worker, ["network", name, opset])
    first, second = (worker.read(f"outputs{i}")[0].ravel() for i in [0, 1])
    if (first == second[: first.size]).all():
        raise WrongError("its result does not depend on its input")
    wanted = NETWORKS[name] | ({"Gelu"} if name == "gpt" and opset >= 20 else set())
    found = {node.op_type for node in onnx.load(worker.folder / "model.onnx").graph.node}
    if not wanted <= found:
        raise WrongError(f"it has no {sorted(wanted - found)}")
    return outcome


def network_cases(worker: Worker, opset: int) -> Cases:
    for name in NETWORKS:
        yield name, partial(check_network, worker, name, opset)


class Samples:
    """Keeps count of the public ops whose every sample passes."""

    def __init__(self, worker: Worker, opset: int) -> None:
        self._worker = worker
        self._opset = opset
        self._outcomes: defaultdict[str, set[str]] = defaultdict(set)

    def cases(self) -> Cases:
        fields = self._worker.ask("list")
        for number, (name, bits) in enumerate(zip(fields[::3], fields[1::3], strict=True)):
            is_random = bool(int(bits) & Property.RANDOM)
            yield f"{name} #{number}", partial(self._check, name.split()[0], number, is_random)

    def _check(self, op: str, number: int, is_random: bool) -> str:
        outcome = "wrong"
        try:
            for variant in [2 * number, 2 * number + 1]:
                outcome = "wrong"
                outcome = check_export(self._worker, ["sample", variant, self._opset], is_random)
        except RefusedError as refusal:
            outcome = re.sub(r" at \S+:\d+|^.*these have ", "", str(refusal))
            raise
        finally:
            self._outcomes[op].add(outcome)
        return outcome

    def report(self, is_verbose: bool) -> int:
        public = {op: self._outcomes[op] for op in reference.op_names() & set(self._outcomes)}
        whole = [op for op, outcomes in public.items() if outcomes == {"passed"}]
        for op in sorted(set(public) - set(whole)) if is_verbose else []:
            print(f"  {op}: {'; '.join(sorted(public[op]))}")
        print(f"every sample passes for {len(whole)} of {len(public)} public ops")
        return len(whole)
