"""Writes a GGUF file of every type with the gguf package, and the values that it reads from that.

usage: gguf_blocks.py FOLDER
"""

import sys
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import load_file, save_file

BLOCK_TYPES = [Type.Q8_0, Type.Q4_0, Type.Q5_0, Type.Q4_K, Type.Q5_K, Type.Q6_K]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(random, kind, shape):
    """Every bit is random, but that the scales are finite."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (*shape[:-1], shape[-1] // values, size), dtype=np.uint8)
    for byte in {Type.Q4_K: [1, 3], Type.Q5_K: [1, 3], Type.Q6_K: [209]}.get(kind, [1]):
        blocks[..., byte] &= 0xBF
    return blocks.reshape(*shape[:-1], -1)


def main(folder):
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(folder / "all.gguf", "none")
    writer.add_custom_alignment(64)
    writer.add_float32("real", 0.1)
    writer.add_int8("negative", -3)
    writer.add_bool("flag", True)
    writer.add_array("words", ['a"b', "é"])
    expected = {}
    for kind in BLOCK_TYPES:
        for shape in [(21, 768), (2, 3, 256), (512,)]:
            blocks = random_blocks(random, kind, shape)
            writer.add_tensor(f"{kind.name}.{len(shape)}", blocks, raw_dtype=kind)
            expected[f"{kind.name}.{len(shape)}"] = gguf.dequantize(blocks, kind)
    for dtype in ("float32", "float16", "float64", "int8", "int16", "int32", "int64"):
        expected[dtype] = (random.normal(size=(3, 5)) * 30).astype(dtype)
        writer.add_tensor(dtype, expected[dtype])
    finish(writer)
    save_file(expected, folder / "all.safetensors")

    writer = gguf.GGUFWriter(folder / "other.gguf", "none")
    writer.add_tensor("odd", random_blocks(random, Type.IQ4_NL, (1, 32)), raw_dtype=Type.IQ4_NL)
    finish(writer)

    # The package must read the same values from what Keen packed, and itself pack the same bytes.
    made = load_file(folder / "packed.safetensors")
    for kind in BLOCK_TYPES:
        name = kind.name.lower()
        assert np.array_equal(gguf.dequantize(made[name], kind), made[f"{name}.values"]), name
        if not name.endswith("k"):
            assert np.array_equal(gguf.quantize(made["source"], kind), made[name]), name


if __name__ == "__main__":
    main(Path(sys.argv[1]))
