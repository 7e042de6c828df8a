#pragma once

// What the drivers have in common, above all CUDA's and HIP's, whose languages and launches mirror
// each other.

#include <absl/container/inlined_vector.h>
#include <keen/device/hardware.h>

namespace keen::detail {

/// `own_words` define WARP, SHUFFLE(word, distance) and the conversions of float16.
std::string cuda_like_prelude(std::string_view own_words);

/// The arguments as both launch functions take them.
absl::InlinedVector<void*, 64> pointers_to(std::span<const hardware::Argument> arguments);

/// Throws if there are more than `most` blocks.
void check_grid(int64_t blocks, int64_t most);

/// A compiler's log from the line of its first error. Warnings of the prelude's unused functions
/// come before that.
std::string from_first_error(const std::string& log);

}  // namespace keen::detail
