// Lets Graph::save(), Graph::load() and the keen command take .onnx files.

#include <keen/io/graph/onnx_format.h>
#include <keen/io/state_dict.h>
#include <keen/onnx/export.h>
#include <keen/onnx/export/exporter.h>
#include <keen/onnx/import.h>
#include <keen/onnx/import/signature.h>
#include <keen/onnx/proto/files.h>

namespace keen::detail::onnx {
namespace {

ir::Program read(std::shared_ptr<MappedFile> file) {
  const FileName name = *file;
  auto module = std::make_unique<OnnxModule>(plan_model(name, read_model(std::move(file))));
  try {
    return record_declared(name.op, module->signature(), [&](const Tensors& inputs) {
      Tensors results = module->forward(inputs);
      // Once nothing else holds the weights, the trace takes them with no copy.
      module.reset();
      return results;
    });
  } catch (const Error& error) {
    name.fail("it cannot be made a graph: {}: {}", error.op(), error.cause());
  }
}

EagerModel open(const FileName& name, Device device) {
  const auto module = std::make_shared<OnnxModule>(
      plan_model(name, read_model(std::make_shared<MappedFile>(name))));
  module->to(device);
  module->requires_grad_(false);
  return {module->signature(),
          [module](const StateDict& inputs) { return module->run_named(inputs); }};
}

void write(const FileName& name, const ir::Program& program, int64_t opset) {
  export_program(name, program,
                 opset != 0 ? OnnxExportOptions{.opset = opset} : OnnxExportOptions());
}

constexpr OnnxFormat kFormat{&read, &open, &write};
[[maybe_unused]] const bool kInstalled = install_onnx_format(kFormat);

}  // namespace
}  // namespace keen::detail::onnx
