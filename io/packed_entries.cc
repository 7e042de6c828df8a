#include <keen/io/packed_entries.h>

#include <keen/io/elements.h>
#include <keen/io/json.h>
#include <keen/ops/packed.h>

namespace keen::detail {
namespace {

constexpr std::string_view kPrefix = "keen.quantized.";

Tensor quantized(const FileName& file, const Tensor& bytes, const std::string& text) {
  const Json form = parse_json_object(file, "its description", text);
  std::vector<uint64_t> sizes;
  for (const Json& size : form["shape"].items) {
    if (size.kind != Json::kCount) file.fail("its shape is not whole numbers");
    sizes.push_back(size.count);
  }
  for (const Dtype dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    if (to_string(dtype) == form["dtype"].text) {
      return from_packed_bytes(bytes, quantization_named(form["format"].text),
                               checked_shape(file, "it", sizes), dtype);
    }
  }
  file.fail("it cannot have the dtype {}", in_quotes(form["dtype"].text));
}

}  // namespace

StateDict with_packed_bytes(const char* op, const StateDict& state) {
  StateDict stored = state;
  for (const auto& [key, value] : state.metadata()) {
    if (key.starts_with(kPrefix))
      fail(ErrorKind::kValue, op, "the metadata {} has a name that Keen keeps for itself",
           in_quotes(key));
  }
  for (auto& [name, tensor] : stored) {
    const std::optional<Quantization> format = quantization_of(tensor);
    if (!format) continue;
    const Tensor bytes = rows_shown(tensor, sizes_of(tensor), strides_of(tensor));
    if (!bytes.defined()) continue;
    stored.set_metadata(std::string(kPrefix) + name,
                        fmt::format(R"({{"format":"{}","dtype":"{}","shape":{}}})",
                                    to_string(*format), tensor.dtype(), tensor.sizes()));
    tensor = bytes;
  }
  return stored;
}

StateDict with_quantized_tensors(const FileName& file, const StateDict& stored) {
  StateDict state;
  for (const auto& [name, tensor] : stored) state[name] = tensor;
  for (const auto& [key, text] : stored.metadata()) {
    if (!key.starts_with(kPrefix)) {
      state.set_metadata(key, text);
      continue;
    }
    const std::string name = key.substr(kPrefix.size());
    // Another program may have dropped a tensor and kept the metadata.
    if (!state.contains(name)) continue;
    const FileName entry{file.op,
                         fmt::format("{}: the quantised tensor {}", file.path, in_quotes(name))};
    try {
      state[name] = quantized(entry, state[name], text);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kFile) throw;
      entry.fail("{}", error.cause());
    }
  }
  return state;
}

}  // namespace keen::detail
