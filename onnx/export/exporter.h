#pragma once

#include <keen/graph/program.h>
#include <keen/io/file.h>
#include <keen/onnx/export.h>

namespace keen::detail::onnx {

/// onnx_export() of a program. Nothing may write to its captures meanwhile.
void export_program(const FileName& name, ir::Program program, const OnnxExportOptions& options);

}  // namespace keen::detail::onnx
