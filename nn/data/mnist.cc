#include <keen/nn/data/mnist.h>

#include <keen/core/fail.h>
#include <keen/io/idx.h>

#include <filesystem>

namespace keen::data {
namespace {

namespace fs = std::filesystem;
using detail::fail;

constexpr const char* kOp = "load_mnist";
constexpr int64_t kSide = 28;
constexpr int64_t kClasses = 10;

std::string find_file(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  for (const fs::path& path : {folder / name, folder / (name + ".gz")}) {
    // A link that leads nowhere is reported when it is opened.
    if (fs::exists(fs::symlink_status(path, ignored))) return path.string();
  }
  fail(ErrorKind::kFile, kOp, "{}: no such file, with or without .gz{}", (folder / name).string(),
       fs::is_directory(folder, ignored) ? "" : "; there is no such folder either");
}

LabelledImages load_part(const fs::path& folder, const std::string& part) {
  const std::string image_file = find_file(folder, part + "-images-idx3-ubyte");
  const std::string label_file = find_file(folder, part + "-labels-idx1-ubyte");
  const Tensor images = load_idx(image_file);
  if (images.dtype() != kUInt8 || images.dim() != 3 || images.size(0) == 0 ||
      images.size(1) != kSide || images.size(2) != kSide) {
    fail(ErrorKind::kFile, kOp, "{}: expected uint8 images of {} by {}, but it holds {} {}",
         image_file, kSide, kSide, images.dtype(), images.sizes());
  }
  const Tensor labels = load_idx(label_file);
  if (labels.dtype() != kUInt8 || labels.dim() != 1 || labels.size(0) != images.size(0)) {
    fail(ErrorKind::kFile, kOp,
         "{}: expected a uint8 label for each of the {} images in {}, but it holds {} {}",
         label_file, images.size(0), image_file, labels.dtype(), labels.sizes());
  }
  const auto [largest, index] = labels.max(0);
  if (largest.item<int64_t>() >= kClasses) {
    fail(ErrorKind::kFile, kOp, "{}: label number {} is {}, but there are only {} classes",
         label_file, index.item<int64_t>(), largest.item<int64_t>(), kClasses);
  }
  return {images.unsqueeze(1), labels.to(kInt64)};
}

}  // namespace

Mnist load_mnist(const std::string& folder) {
  return detail::as_op(
      kOp, [&] { return Mnist{load_part(folder, "train"), load_part(folder, "t10k")}; });
}

}  // namespace keen::data
