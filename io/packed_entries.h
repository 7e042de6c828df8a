#pragma once

// Safetensors has no quantised types. Such a tensor is stored under its own key as its packed
// bytes, with the metadata `keen.quantized.KEY` = {"format": "q4_0", "dtype": "float32", "shape":
// [64, 32]}.

#include <keen/io/file.h>
#include <keen/io/state_dict.h>

namespace keen::detail {

/// What to write. A view that is not whole rows is dequantised, which keeps its values.
StateDict with_packed_bytes(const char* op, const StateDict& state);

/// What was meant, from what was read.
StateDict with_quantized_tensors(const FileName& file, const StateDict& stored);

}  // namespace keen::detail
