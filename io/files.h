#pragma once

// Tensors in the files that Python reads and writes. What is wrong with a file is an Error of the
// kind kFile, which names the path and the cause.

#include <keen/io/state_dict.h>

#include <string>

namespace keen {

struct SaveOptions {
  /// Deflates an .npz file.
  bool compress = false;
  /// For shards: the most bytes of elements in one, by default 5 GB. A larger tensor has its own.
  std::optional<int64_t> max_shard_bytes = {};
};

struct LoadOptions {
  Device device = {};
};

/// Writes the format that the name ends in: .safetensors, .npz, or .safetensors.index.json for
/// shards, which a folder stands for too. A failure leaves what was there whole. Quantised tensors
/// stay packed, except in NumPy's formats, which get their values.
void save(const StateDict& state, const std::string& path, const SaveOptions& options = {});

/// Reads safetensors, GGUF, npz or an index of shards, whatever the file's name, or the one model
/// in a folder. Safetensors and GGUF are mapped, not copied; a write to one never reaches the file.
StateDict load(const std::string& path, const LoadOptions& options = {});

/// Writes an .npy file, or any that save() writes, with the key "tensor".
void save_tensor(const Tensor& tensor, const std::string& path, const SaveOptions& options = {});

/// Reads an npy file, or any that load() reads if it holds one tensor.
Tensor load_tensor(const std::string& path, const LoadOptions& options = {});

}  // namespace keen
