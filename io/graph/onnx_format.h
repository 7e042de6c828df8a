#pragma once

// How graph files reach ONNX, which is in a library of its own. A program need not link that: it is
// loaded from beside this one when a file first needs it.

#include <keen/graph/graph.h>
#include <keen/graph/program.h>
#include <keen/io/file.h>

#include <functional>
#include <memory>

namespace keen::detail {

/// A model that runs with no trace, and so may take sizes from values.
struct EagerModel {
  GraphSignature signature;
  std::function<StateDict(const StateDict&)> run;
};

struct OnnxFormat {
  ir::Program (*read)(std::shared_ptr<MappedFile> file);
  EagerModel (*open)(const FileName& name, Device device);
  /// An opset of 0 is the default one.
  void (*write)(const FileName& name, const ir::Program& program, int64_t opset);
};

/// The library calls this when it loads.
bool install_onnx_format(const OnnxFormat& format);

/// Throws, naming the file, if this Keen was built without it.
const OnnxFormat& onnx_format(const FileName& file);

}  // namespace keen::detail
