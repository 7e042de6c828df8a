"""Talks to tests/onnx/worker.cc, which explains the protocol."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

import onnx

TYPES = {
    name: onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(proto))
    for name, proto in {
        "F64": "DOUBLE", "F32": "FLOAT", "F16": "FLOAT16", "BF16": "BFLOAT16", "BOOL": "BOOL",
        "F8_E4M3": "FLOAT8E4M3FN", "F8_E5M2": "FLOAT8E5M2",
        **{f"{u[:1] or 'I'}{bits}": f"{u}INT{bits}" for u in ["", "U"] for bits in [8, 16, 32, 64]},
    }.items()
}  # fmt: skip


class RefusedError(Exception):
    pass


class WrongError(Exception):
    pass


class Worker:
    def __init__(self, program: str, folder: Path) -> None:
        self.folder = folder
        self._program = program
        self._start()

    def _start(self) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([self._program], stdin=pipe, stdout=pipe, text=True)

    def ask(self, *fields: object) -> list[str]:
        print(*fields, sep="\t", file=self._process.stdin, flush=True)
        status, *answer = cast(IO[str], self._process.stdout).readline().rstrip("\n").split("\t")
        if status == "refused":
            raise RefusedError(answer[0])
        if status != "ok":
            ending = self._process.wait()
            self._start()
            raise WrongError(f"crashed with the status {ending}")
        return answer

    # The safetensors package gives NumPy none of the narrow floats.

    def write(self, name: str, arrays: Sequence[Any]) -> None:
        header, data = {}, b""
        for number, array in enumerate(arrays):
            dtype = next(name for name, each in TYPES.items() if each == array.dtype)
            span = [len(data), len(data) + array.nbytes]
            header[str(number)] = {"dtype": dtype, "shape": array.shape, "data_offsets": span}
            data += array.tobytes()
        text = json.dumps(header).encode()
        path = self.folder / f"{name}.safetensors"
        path.write_bytes(len(text).to_bytes(8, "little") + text + data)

    def read(self, name: str) -> list[Any]:
        whole = (self.folder / f"{name}.safetensors").read_bytes()
        start = 8 + int.from_bytes(whole[:8], "little")
        header = json.loads(whole[8:start])
        header.pop("__metadata__", None)
        arrays = []
        for entry in (header[str(number)] for number in range(len(header))):
            data = whole[start:][slice(*entry["data_offsets"])]
            arrays.append(np.frombuffer(data, TYPES[entry["dtype"]]).reshape(entry["shape"]))
        return arrays
