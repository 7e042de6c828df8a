#pragma once

#include <map>
#include <string>

namespace keen::detail::onnx {

/// Gives out names that differ: "y", and for the same again "y_", "y_2", "y_3" and so on.
class UniqueNames {
 public:
  std::string take(const std::string& wanted) {
    size_t& uses = uses_[wanted];
    std::string name = wanted;
    while (uses++ > 0) {
      name = wanted + "_" + (uses > 2 ? std::to_string(uses - 1) : "");
      if (uses_.try_emplace(name, 1).second) break;
    }
    return name;
  }

 private:
  std::map<std::string, size_t> uses_;
};

}  // namespace keen::detail::onnx
