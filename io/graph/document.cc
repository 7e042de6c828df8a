#include <keen/io/graph/document.h>

#include <keen/core/fail.h>

#include <algorithm>

namespace keen::detail::document {

Type type_of(const Tensor& like) {
  Type type{like.dtype(), {}};
  for (const Dim size : sizes_of(like))
    type.sizes.push_back(size.is_symbolic() ? kDynamic : size.value());
  return type;
}

const char* short_name(Dtype dtype) {
  constexpr std::array<const char*, kDtypeCount> kNames{
      "f32", "f64", "i64",  "i32",  "ui8",  "i1",       "f16",   "bf16",
      "i16", "i8",  "ui16", "ui32", "ui64", "f8E4M3FN", "f8E5M2"};
  static_assert(kNames.back() != nullptr);
  return kNames.at(static_cast<size_t>(dtype));
}

std::string to_string(const Type& type) {
  std::string text = "tensor<";
  for (const int64_t size : type.sizes)
    text += size == kDynamic ? "?x" : std::to_string(size) + "x";
  return text + short_name(type.dtype) + ">";
}

int depth_of(const Block& block) {
  int depth = 0;
  for (const Node& node : block.nodes) {
    for (const Block& region : node.regions) depth = std::max(depth, 1 + depth_of(region));
  }
  return depth;
}

void check_version(int64_t version) {
  if (version >= 1 && version <= kVersion) return;
  fail(ErrorKind::kFile, "", "it has the format version {}, but this Keen reads only up to {}{}",
       version, kVersion, version > kVersion ? "; use a newer one" : "");
}

}  // namespace keen::detail::document
