#pragma once

// Programs in files, as they are: nothing is optimised, and no device is touched.

#include <keen/graph/program.h>

#include <string>

namespace keen::detail::ir {

/// Reads and checks a file of any format. The values have the devices that the file names, but
/// the captures' tensors are all on the host. Errors are of the kind kFile, and name `op`.
Program read_program(const char* op, const std::string& path);

/// `path` must end in .keen, .mlir or .onnx. The captures' tensors may be on
/// any device, and nothing may write to them meanwhile.
void write_program(const char* op, const Program& program, const std::string& path);

}  // namespace keen::detail::ir
