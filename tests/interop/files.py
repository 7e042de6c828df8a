"""Python's side of files_test.cc."""

import io
import json
import pickle
import runpy
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

NUMPYS = ["float32", "float64", "int64", "int32", "uint8", "bool", "float16"]
NUMPYS += ["int16", "int8", "uint16", "uint32", "uint64"]
OTHERS = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
SAMPLE = torch.tensor([[0, 1, 2], [3, 4, 96]])
METADATA = {"note": "é\n"}


def samples(dtypes: list[str]) -> dict[str, torch.Tensor]:
    return {
        "scalar é": torch.tensor(2.5),
        "row": torch.tensor([-1, 2]),
        "empty": torch.zeros(0, 3),
        "transposed": SAMPLE.float().t().contiguous(),
    } | {name: SAMPLE.to(getattr(torch, name), copy=True) for name in dtypes}


TENSORS = samples(NUMPYS + OTHERS)
ARRAYS = {name: tensor.numpy() for name, tensor in samples(NUMPYS).items()}


def check(found: Any, expected: Any) -> None:
    assert sorted(found) == sorted(expected), sorted(found)
    for name, x in expected.items():
        y = found[name]
        assert (y.dtype, y.shape, y.tolist()) == (x.dtype, x.shape, x.tolist()), (name, y)


def read_keens(folder: Path) -> None:
    check(load_file(folder / "all.safetensors"), TENSORS)
    file: Any = safe_open(folder / "all.safetensors", "pt")
    assert file.metadata() == METADATA

    index = json.loads((folder / "shards/model.safetensors.index.json").read_bytes())
    shards = index["weight_map"]
    check({name: load_file(folder / "shards" / shards[name])[name] for name in shards}, TENSORS)
    assert index["metadata"]["total_size"] == sum(x.nbytes for x in TENSORS.values())

    for name in ("stored.npz", "compressed.npz"):
        check(np.load(folder / name), ARRAYS)
        assert list(np.load(folder / name)) == list(ARRAYS)
    check(np.load(folder / "none.npz"), {})
    check({name: np.load(folder / f"{name}.npy") for name in ARRAYS}, ARRAYS)
    assert np.load(folder / "row.npy", mmap_mode="r").tolist() == [-1, 2]


def write_safetensors(folder: Path) -> None:
    save_file(TENSORS, folder / "all.safetensors", METADATA)
    (folder / "shards").mkdir()
    shards = {name: f"model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(TENSORS)}
    for shard in set(shards.values()):
        save_file(
            {k: x for k, x in TENSORS.items() if shards[k] == shard}, folder / "shards" / shard
        )
    index = json.dumps({"metadata": {}, "weight_map": shards}, indent=2, sort_keys=True)
    (folder / "shards/model.safetensors.index.json").write_text(index)


class Pipe(io.BytesIO):
    """Makes zipfile put each member's sizes after its data."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        raise OSError


def write_arrays(folder: Path) -> None:
    np.savez(folder / "stored.npz", **ARRAYS)
    np.savez_compressed(folder / "compressed.npz", **ARRAYS)
    np.savez(folder / "none.npz")
    with mock.patch("zipfile.ZIP64_LIMIT", 1):
        np.savez_compressed(folder / "zip64.npz", **ARRAYS)
    np.savez_compressed(pipe := Pipe(), **ARRAYS)
    (folder / "streamed.npz").write_bytes(pipe.getvalue())

    for name, array in ARRAYS.items():
        for version in (1, 2, 3):
            with (folder / f"{name} {version}.npy").open("wb") as file:
                np.lib.format.write_array(file, array, (version, 0))
        np.save(folder / f"{name} fortran.npy", array.copy(order="F"))
        np.save(folder / f"{name} big.npy", array.astype(array.dtype.newbyteorder(">")))
    np.save(folder / "cube.npy", np.arange(24).reshape(2, 3, 4).astype(">i8", order="F"))


def write_other_arrays(folder: Path) -> None:
    dtypes = {"complex": "c8", "long": "g", "text": "U2", "bytes": "S2", "objects": "O"}
    dtypes |= {"dates": "M8[s]", "raw": "V2", "structured": "f4,i4"}
    for name, dtype in dtypes.items():
        np.save(folder / f"{name}.npy", np.zeros(2, dtype))
    np.savez(folder / "mixed.npz", x=np.ones(2), names=["a", "b"])
    with zipfile.ZipFile(folder / "twice.npz", "w") as archive:
        archive.write(folder / "cube.npy", "a")
        archive.write(folder / "cube.npy", "a.npy")
    with zipfile.ZipFile(folder / "notes.npz", "w") as archive:
        archive.writestr("notes.txt", "no array at all")


def write_false_archive(path: Path, method: int, fields: list[str]) -> None:
    """The array's header and the archive's directory agree on 128 MiB that are not there."""
    header = io.BytesIO()
    layout = {"descr": "|u1", "fortran_order": False, "shape": (2**27,)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("a.npy", header.getvalue())
        for field in fields:
            setattr(archive.getinfo("a.npy"), field, header.tell() + 2**27)


def exchange(keens: Path, ours: Path) -> None:
    read_keens(keens)
    write_safetensors(ours)
    write_arrays(ours)
    write_other_arrays(ours)
    write_false_archive(ours / "false_size.npz", zipfile.ZIP_DEFLATED, ["file_size"])
    write_false_archive(ours / "false_stored_size.npz", zipfile.ZIP_STORED, ["file_size"])
    write_false_archive(
        ours / "false_packed_size.npz", zipfile.ZIP_STORED, ["file_size", "compress_size"]
    )


def write_pickles(folder: Path) -> None:
    weight = SAMPLE.float().t()
    checkpoint = {"model": {"weight": weight, "tied": weight}, "epoch": 3}
    torch.save(checkpoint, folder / "it's.pt")
    torch.save(checkpoint, folder / "legacy.pth", _use_new_zipfile_serialization=False)
    torch.save({"model.weight": torch.nn.Parameter(weight), "model.tied": weight}, folder / "a.bin")
    arrays = {"model": {"weight": weight.numpy(), "tied": weight.numpy()}}
    for protocol in (0, 5):
        (folder / f"protocol{protocol}.pkl").write_bytes(pickle.dumps(arrays, protocol))
    net = torch.nn.ModuleDict({"model": torch.nn.Identity()})
    for name in ("weight", "tied"):
        net["model"].register_buffer(name, weight)
    torch.jit.save(torch.jit.script(net), folder / "script.pt")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*torch.jit.*")
    paths = [Path(argument) for argument in sys.argv[2:]]
    if sys.argv[1] == "exchange":
        exchange(*paths)
    elif sys.argv[1] == "pickle":
        write_pickles(*paths)
    else:
        runpy.run_path(str(paths[0]))
