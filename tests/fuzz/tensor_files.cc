#include "tests/fuzz/checksums.h"
#include "tests/fuzz/gguf_bytes.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"

namespace keen::fuzz {
namespace {

using namespace std::string_literals;

/// What loads must save, if the format has room for it, and then load again.
void use(const StateDict& state) {
  for (const auto& [name, tensor] : state) {
    if (tensor.numel() > kMostElements) return;
    touch(tensor);
  }
  const std::string path = scratch_path("again.safetensors");
  if (!attempt([&] { save(state, path); })) return;
  if (!attempt([&] {
        if (load(path).keys() != state.keys()) report("a saved file has other keys");
      }))
    report("a saved file does not load");
}

StateDict some_state() {
  StateDict state;
  state["weight"] = arange(6.0).view({2, 3});
  state["step"] = tensor(7);
  state["none"] = zeros({0, 2}, kFloat16);
  state["mask.é"] = tensor({1, 0, 1}, kBool);
  state.set_metadata("note", "a \"b\"");
  return state;
}

Seeds safetensors_seeds() {
  return {saved("seed.safetensors", [](const auto& path) { save(some_state(), path); }),
          contents(KEEN_TESTS_DIR "/nn/checkpoint_v1.safetensors"),
          contents(KEEN_TESTS_DIR "/nn/quantized_v1.safetensors")};
}

/// The bytes are an index, beside shards that stay the same.
const std::string& shard_index() {
  static const std::string index = saved("model.safetensors.index.json", [](const auto& path) {
    save(some_state(), path, {.max_shard_bytes = 16});
  });
  return index;
}

Seeds npy_seeds() {
  Seeds seeds;
  for (const Dtype dtype : {kBool, kInt16, kFloat16, kFloat64}) {
    seeds.push_back(saved("seed.npy", [&](const auto& path) {
      save_tensor(arange(6).view({2, 3}).to(dtype), path);
    }));
  }
  const std::string header = "{'descr': '>i4', 'fortran_order': True, 'shape': (2L, 1,), }\n";
  seeds.push_back("\x93NUMPY\2\0"s + bytes_of(static_cast<uint32_t>(header.size())) + header +
                  bytes_of(1, 2));
  return seeds;
}

Seeds npz_seeds() {
  Seeds seeds;
  for (const bool compress : {false, true}) {
    seeds.push_back(saved(
        "seed.npz", [&](const auto& path) { save(some_state(), path, {.compress = compress}); }));
  }
  return seeds;
}

Seeds gguf_seeds() {
  using namespace gguf;
  const std::string keys =
      key("general.alignment", gguf::kUInt32, bytes_of(32)) + key("name", kString, text("é")) +
      key("rate", gguf::kFloat32, bytes_of(0.5F)) + key("flag", gguf::kBool, "\1") +
      key("lists", kArray, array(kArray, 2, texts({"a", "b"}) + array(gguf::kUInt64, 0, "")));
  Seeds seeds;
  // F32, F16, Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K and BF16.
  for (const uint32_t type : {0, 1, 2, 6, 8, 12, 13, 14, 30}) {
    const std::string tensor =
        text("w") + bytes_of(2U, uint64_t{256}, uint64_t{1}, type, uint64_t{0});
    seeds.push_back(padded(header(1, 5).append(keys).append(tensor)) +
                    std::string(type == 0 ? 1024 : 512, 'K'));
  }
  return seeds;
}

/// An odd length goes through gzip too.
void run_idx(const std::string& bytes) {
  const bool packs = bytes.size() % 2 == 1 && !bytes.starts_with("\x1f\x8b");
  touch(load_idx(write_scratch("file.idx", packs ? gzipped(bytes) : bytes)));
}

Seeds idx_seeds() {
  const std::string bytes = "\0\0\x08\2\0\0\0\1\0\0\0\3abc"s;
  return {bytes, gzipped(bytes), "\0\0\x0D\1\0\0\0\2abcdefgh"s};
}

}  // namespace

void add_tensor_file_targets(Targets& targets) {
  const auto run = [](const std::string& bytes) { use(load(write_scratch("file", bytes))); };
  targets.push_back({"safetensors", run, safetensors_seeds});
  targets.push_back({"shards",
                     [](const std::string& bytes) {
                       shard_index();
                       use(load(write_scratch("other.safetensors.index.json", bytes)));
                     },
                     [] { return Seeds{shard_index()}; }});
  targets.push_back(
      {"npy",
       [](const std::string& bytes) { touch(load_tensor(write_scratch("file.npy", bytes))); },
       npy_seeds});
  targets.push_back(
      {"npz",
       [](const std::string& bytes) { use(load(write_scratch("file.npz", mended_zip(bytes)))); },
       npz_seeds});
  targets.push_back({"gguf", run, gguf_seeds});
  targets.push_back({"idx", run_idx, idx_seeds});
}

}  // namespace keen::fuzz
