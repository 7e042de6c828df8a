#include <keen/core/fail.h>
#include <keen/io/files.h>
#include <keen/io/formats.h>
#include <keen/io/graph/files.h>
#include <keen/io/print.h>

#include "tools/keen/graph_arguments.h"

namespace keen::tool {

void run_graph(const GraphOptions& options) {
  const detail::EagerModel model = load_model(options);
  StateDict results;
  for (const auto& [name, tensor] : model.run(given_inputs(model.signature, options))) {
    if (tensor.defined()) results[name] = tensor;
  }
  if (options.output.empty()) {
    for (const auto& [name, tensor] : results) fmt::print("{} = {}\n", name, tensor);
  } else if (!detail::has_extension(options.output, ".npy")) {
    save(results, options.output);
  } else if (results.size() == 1) {
    save_tensor(results.begin()->second, options.output);
  } else {
    detail::fail(ErrorKind::kValue, "--output",
                 "an .npy file holds one tensor, but the graph gives {}; use .npz", results.size());
  }
}

void translate_graph(const GraphOptions& options) {
  if (options.opset != 0 && !detail::has_extension(options.output, ".onnx"))
    detail::fail(ErrorKind::kValue, "--opset", "only an .onnx file has one");
  const detail::ir::Program program = detail::ir::read_program("translate", path_of(options.model));
  if (options.opset == 0) return write_program("translate", program, options.output);
  const detail::FileName name{"translate", options.output};
  onnx_format(name).write(name, program, options.opset);
}

}  // namespace keen::tool
