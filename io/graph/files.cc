#include <keen/io/graph/files.h>

#include <keen/dispatch/modes.h>
#include <keen/graph/background.h>
#include <keen/graph/graph.h>
#include <keen/graph/placement.h>
#include <keen/io/formats.h>
#include <keen/io/graph/binary.h>
#include <keen/io/graph/describe.h>
#include <keen/io/graph/onnx_format.h>
#include <keen/io/graph/text.h>
#include <keen/io/limits.h>

namespace keen {
namespace detail::ir {

Program read_program(const char* op, const std::string& path) {
  auto file = std::make_shared<MappedFile>(FileName{op, path});
  const std::string_view start = file->bytes().substr(0, 256);
  if (start.empty()) file->fail("the file is empty");
  if (document::kMagic.starts_with(start.substr(0, document::kMagic.size())))
    return document::read_binary(file);
  // A model starts with the tag of its first field.
  if (start[0] == '\x08' || has_extension(path, ".onnx")) {
    const OnnxFormat& format = onnx_format(*file);
    return format.read(std::move(file));
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    file->fail("it is UTF-16 or UTF-32; save it as UTF-8");
  if (start.find('\0') == std::string_view::npos) return document::read_text(*file);
  file->fail("it is neither a .keen file nor MLIR text nor an ONNX model");
}

void write_program(const char* op, const Program& program, const std::string& path) {
  const FileName name{op, path};
  if (has_extension(path, ".onnx")) return onnx_format(name).write(name, program, 0);
  const bool is_text = has_extension(path, ".mlir");
  if (!is_text && !has_extension(path, ".keen"))
    name.fail("expected a name that ends in .keen, .mlir or .onnx");
  as_op(op, [&] {
    const document::Block block = document::describe_program(program);
    if (document::depth_of(block) > limits::kGraphDepth)
      name.fail("the regions are nested too deeply: the limit is {}", limits::kGraphDepth);
    AtomicFile file(name);
    is_text ? document::write_text(file, block) : document::write_binary(file, block);
    file.commit();
  });
}

}  // namespace detail::ir

void Graph::save(const std::string& path) const {
  constexpr const char* kOp = "Graph::save";
  detail::refuse_in_trace(kOp, "save outside the traced function");
  if (detail::ir::executable_of(*this).has_state()) wait_for_runs_of(*executable_);
  const auto lock = executable_->hold_state();
  write_program(kOp, executable_->program(), path);
}

Graph Graph::load(const std::string& path, const GraphLoadOptions& options) {
  constexpr const char* kOp = "Graph::load";
  detail::refuse_in_trace(kOp, "load outside the traced function");
  const detail::Uncast uncast;
  detail::ir::Program program = detail::ir::read_program(kOp, path);
  try {
    const NoGradGuard no_grad;
    if (options.device) retarget(program, *options.device);
    place_captures(program);
    return Graph(
        std::make_shared<const detail::ir::Executable>(std::move(program), options.passes));
  } catch (const Error& error) {
    const bool is_elsewhere = error.kind() == ErrorKind::kDevice && !options.device;
    detail::fail(error.kind(), kOp, "{}: {}: {}{}", path, error.op(), error.cause(),
                 is_elsewhere ? "; the option `device` runs the graph on another" : "");
  }
}

}  // namespace keen
