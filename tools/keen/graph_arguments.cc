#include "tools/keen/graph_arguments.h"

#include <keen/core/fail.h>
#include <keen/device/threads.h>
#include <keen/io/file.h>
#include <keen/io/files.h>
#include <keen/io/formats.h>
#include <keen/io/npy.h>
#include <keen/io/npz.h>
#include <keen/io/safetensors.h>

#include <algorithm>
#include <charconv>

namespace keen::tool {
namespace {

using detail::fail;

std::pair<std::string, std::string> split(const char* flag, const std::string& text,
                                          const char* value) {
  const size_t sign = text.find('=');
  if (sign == std::string::npos)
    fail(ErrorKind::kValue, flag, "expected NAME={}, but got \"{}\"", value, text);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

/// It opens the file only once, since that may be a pipe.
StateDict read_inputs(const std::string& path, const GraphSignature& signature) {
  const auto file = std::make_shared<detail::MappedFile>(detail::FileName{"--inputs", path});
  switch (detail::format_of(*file)) {
    case detail::Format::kSafetensors: return detail::read_safetensors(file);
    case detail::Format::kZip: return detail::read_npz(*file);
    case detail::Format::kGguf:
    case detail::Format::kShardIndex: return load(path);
    case detail::Format::kNpy: break;
  }
  if (signature.inputs.size() != 1)
    file->fail("it holds one tensor, but the graph takes {}; use --input NAME=FILE",
               signature.inputs.size());
  return {{signature.inputs[0].name, detail::read_npy(*file)}};
}

}  // namespace

std::string path_of(const std::string& argument) {
  static bool is_taken = false;
  if (argument != "-") return argument;
  if (std::exchange(is_taken, true))
    fail(ErrorKind::kValue, "-", "only one file can come from standard input");
  return "/dev/stdin";
}

Graph load_graph(const GraphOptions& options) {
  if (options.threads != 0) set_num_threads(options.threads);
  GraphLoadOptions where;
  if (!options.device.empty()) where.device = Device(options.device);
  return Graph::load(path_of(options.model), where);
}

detail::EagerModel load_model(const GraphOptions& options) {
  if (!detail::has_extension(options.model, ".onnx")) {
    const Graph graph = load_graph(options);
    return {graph.signature(),
            [graph](const StateDict& inputs) { return graph.run_named(inputs); }};
  }
  if (options.threads != 0) set_num_threads(options.threads);
  const detail::FileName name{"onnx_import", options.model};
  return onnx_format(name).open(name, options.device.empty() ? Device() : Device(options.device));
}

StateDict given_inputs(const GraphSignature& signature, const GraphOptions& options) {
  StateDict inputs =
      options.inputs.empty() ? StateDict() : read_inputs(path_of(options.inputs), signature);
  for (const std::string& each : options.named_inputs) {
    const auto [name, file] = split("--input", each, "FILE");
    if (inputs.contains(name)) fail(ErrorKind::kValue, "--input", "\"{}\" is given twice", name);
    inputs[name] = load_tensor(path_of(file));
  }
  for (const TensorSignature& input : signature.inputs) {
    if (inputs.contains(input.name)) inputs[input.name] = inputs.at(input.name).to(input.device);
  }
  return inputs;
}

std::map<std::string, int64_t> chosen_sizes(const GraphSignature& signature,
                                            const GraphOptions& options) {
  std::map<std::string, int64_t> sizes;
  for (const DynamicSize& size : signature.dynamic)
    sizes[size.name] = std::max<int64_t>(size.min, 1);
  for (const std::string& each : options.sizes) {
    const auto [name, digits] = split("--size", each, "N");
    const auto size = std::ranges::find(signature.dynamic, name, &DynamicSize::name);
    if (size == signature.dynamic.end())
      fail(ErrorKind::kValue, "--size", "the graph has no dynamic size \"{}\"", name);
    int64_t& value = sizes[name];
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size() || value < size->min ||
        value > size->max)
      fail(ErrorKind::kValue, "--size", "{} is from {} to {}, but got \"{}\"", name, size->min,
           size->max, digits);
  }
  return sizes;
}

}  // namespace keen::tool
