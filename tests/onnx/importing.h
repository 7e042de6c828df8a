#pragma once

#include <keen/onnx.h>

#include "tests/expect.h"
#include "tests/graph/anywhere.h"
#include "tests/onnx/models.h"

namespace keen::test {

inline OnnxModule imported(int opset, const std::string& text) {
  const Folder folder;
  return onnx_import(folder.write("model.onnx", model_bytes(opset, text)));
}

}  // namespace keen::test
