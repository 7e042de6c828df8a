#pragma once

// What a file may ask of its reader. docs/limits.md states each of these.

#include <keen/io/file.h>

#include <cstdint>

namespace keen::detail::limits {

/// In one file, or in the shards of one index. The largest published models have about half.
inline constexpr size_t kTensors = 250'000;
/// What the format's own library allows.
inline constexpr size_t kSafetensorsHeaderBytes = 100'000'000;
/// Only the fields of a structured array make a header longer than a few hundred bytes.
inline constexpr size_t kNpyHeaderBytes = size_t{1} << 20;
inline constexpr size_t kGgufKeys = 10'000;
inline constexpr int kGgufListDepth = 8;

inline constexpr int kJsonDepth = 32;
/// A value takes up to 50 times more room in a tree than in the text.
inline constexpr size_t kJsonValues = size_t{1} << 23;

/// Of a graph's regions, of an attribute's lists, and of a size's brackets.
inline constexpr int kGraphDepth = 64;
inline constexpr size_t kSizeExpressionBytes = 4096;
/// Of subgraphs and calls of functions together. Protobuf itself parses hardly more.
inline constexpr int kOnnxDepth = 30;

inline constexpr int64_t kTokens = int64_t{1} << 22;
inline constexpr size_t kTokenizerSteps = 32;
inline constexpr size_t kTemplateTokens = 1024;

inline constexpr uint64_t kExpansion = 100;
/// Above the 1,032 to 1 that deflate can reach.
inline constexpr uint64_t kCompression = 1100;
inline constexpr uint64_t kFreeBytes = uint64_t{256} << 20;

/// Bounds what a file unfolds into, where its format can say a thing once and use it many times:
/// to `ratio` times its bytes, and kFreeBytes more.
class Allowance {
 public:
  Allowance(FileName file, uint64_t bytes, uint64_t ratio = kExpansion)
      : file_(std::move(file)), ratio_(ratio) {
    add_source(bytes);
  }

  /// Counts more bytes that are known to exist.
  void add_source(uint64_t bytes) { left_ += ratio_ * bytes; }

  /// Throws unless `bytes` are left for `what`, a plural. Call it before they are allocated.
  void take(uint64_t bytes, const char* what) {
    if (bytes > left_) {
      file_.fail("its {} would pass the limit of {} times its size and {} MiB more", what, ratio_,
                 kFreeBytes >> 20);
    }
    left_ -= bytes;
  }

 private:
  FileName file_;
  uint64_t ratio_;
  uint64_t left_ = kFreeBytes;
};

inline void check_tensor_count(const FileName& file, uint64_t count) {
  if (count > kTensors) file.fail("it has {} tensors, and the limit is {}", count, kTensors);
}

}  // namespace keen::detail::limits
