#pragma once

// The pieces of a GGUF file, which Keen reads and does not write.

#include <cstdint>
#include <vector>

#include "tests/fuzz/scratch.h"

namespace keen::fuzz::gguf {

enum Type : uint8_t {
  kUInt32 = 4,
  kInt32 = 5,
  kFloat32 = 6,
  kBool = 7,
  kString = 8,
  kArray = 9,
  kUInt64 = 10
};

inline std::string header(uint64_t tensors, uint64_t keys) {
  return "GGUF" + bytes_of(uint32_t{3}, tensors, keys);
}

inline std::string text(const std::string& value) {
  return bytes_of(uint64_t{value.size()}) + value;
}

inline std::string key(const std::string& name, Type type, const std::string& value) {
  return text(name) + bytes_of(uint32_t{type}) + value;
}

inline std::string array(Type type, uint64_t count, const std::string& items) {
  return bytes_of(uint32_t{type}, count) + items;
}

inline std::string texts(const std::vector<std::string>& values) {
  std::string items;
  for (const std::string& value : values) items += text(value);
  return array(kString, values.size(), items);
}

inline std::string padded(std::string bytes) {
  bytes.resize((bytes.size() + 31) / 32 * 32);
  return bytes;
}

}  // namespace keen::fuzz::gguf
