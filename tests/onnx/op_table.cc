#include <keen/onnx/export/op_call.h>
#include <keen/onnx/import/node_call.h>
#include <keen/onnx/proto/files.h>

#include "tests/onnx/worker.h"

namespace keen::test {

std::string op_table() {
  namespace onnx = detail::onnx;
  std::vector<std::string> direct;
  std::vector<std::string> expanded;
  std::vector<std::string> refused;
  for (const auto& [op, has_function] : onnx::standard_ops())
    (onnx::importers().contains(op) ? direct : has_function ? expanded : refused).push_back(op);
  std::vector<std::string> written;
  std::vector<std::string> lacking;
  std::set<std::string> own{"cond", "while", "while_grad", "read_size"};
  for (const detail::Op* op : detail::registered_ops()) own.insert(op->name);
  for (const std::string& op : own)
    (onnx::exporters().contains(op) ? written : lacking).push_back(op);

  const auto row = [](const char* what, const std::vector<std::string>& ops) {
    return fmt::format("| {} | {} | `{}` |\n", what, ops.size(), fmt::join(ops, "`, `"));
  };
  constexpr const char* kHead = "| | count | ops |\n|---|---|---|\n";
  return fmt::format(
      "# ONNX: the ops\n\n"
      "`./run conformance --onnx table` writes this page from the library. [ONNX](onnx.md) has the "
      "limits on types and attributes.\n\n"
      "## Import\n\nThe standard ops of opset {}.\n\n{}{}{}{}\n"
      "## Export\n\nKeen's primitives, of which the public ops are composed. `keen inspect` lists "
      "those of a graph.\n\n{}{}{}",
      onnx::kNewestOpset, kHead, row("translated", direct),
      row("run as their function bodies", expanded), row("refused", refused), kHead,
      row("translated", written), row("refused", lacking));
}

}  // namespace keen::test
