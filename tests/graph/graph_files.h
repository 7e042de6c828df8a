#pragma once

// What the tests of .keen and .mlir files share.

#include <zlib.h>

#include <cstring>

#include "tests/graph/anywhere.h"

namespace keen::test {

inline std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline std::string replaced(std::string text, const std::string& old, const std::string& with) {
  const size_t at = text.find(old);
  EXPECT_NE(at, std::string::npos) << old << " is not in " << text;
  return at == std::string::npos ? text : text.replace(at, old.size(), with);
}

/// Gives an altered .keen file the checksum that it should now have.
inline std::string with_checksum(std::string bytes) {
  const auto* data = reinterpret_cast<const Bytef*>(bytes.data());
  const uint32_t sum = crc32_z(crc32_z(0, data + 64, bytes.size() - 64), data + 16, 48);
  std::memcpy(&bytes[12], &sum, sizeof(sum));
  return bytes;
}

/// The graph of the files of version 1. It has every kind of node, and its results can be worked
/// out by hand.
inline Graph everything() {
  const Tensor kernel = ones({2, 1, 3, 3});
  const Tensor table = arange(100.0).view({10, 10});
  const Tensor calls = zeros({}, kInt64);
  return trace(
      [&, row = table[2], column = table.select(1, 3)](const Tensor& images) {
        const Tensor sums = conv2d(images, kernel, {}, {.padding = 1}).flatten(1).sum(1);
        const Tensor doubled = while_loop([](const Tensor& x) { return x.amin() < 100; },
                                          [](const Tensor& x) { return x * 2; }, {sums})[0];
        const Tensor chosen = cond(sums[0] > 40, [&] { return row; }, [&] { return column; });
        return Tensors{doubled, chosen, nonzero(sums > 40), calls.add_(1), rand({1}) < 2, Tensor()};
      },
      {ones({2, 1, 2, 2})},
      {.dynamic = {{.name = "batch", .max = 8}},
       .inputs = {"images"},
       .outputs = {"doubled", "chosen", "large", "calls", "true", "nothing"}});
}

class GraphFiles : public testing::Test {
 protected:
  std::string saved(const Graph& graph, const std::string& name) const {
    graph.save(folder.path() + "/" + name);
    return contents(folder.path() + "/" + name);
  }
  Graph loaded(const std::string& name, const std::string& bytes) const {
    // A new file, since a graph may still have the old one mapped.
    std::filesystem::remove(folder.path() + "/" + name);
    return Graph::load(folder.write(name, bytes));
  }

  /// It loads and runs, or throws an Error. Returns whether it loads.
  bool survives(const std::string& name, const std::string& bytes, const Tensors& inputs) const {
    try {
      const Graph graph = loaded(name, bytes);
      // An altered loop may never end.
      if (to_string(graph).find("while") == std::string::npos) graph.run(inputs);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Folder folder;
};

}  // namespace keen::test
