#pragma once

#include <keen/images/image_file.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace keen::data {

struct ImageFolderOptions {
  /// The classes, in the order of their labels. Give a test set the training set's classes(), so
  /// that the labels agree even if it lacks some. Left empty, the subfolders' names, sorted.
  std::vector<std::string> classes = {};
  /// Lets a subfolder with no image be a class. With `classes` it always may.
  bool allow_empty = false;
  LoadImageOptions load = {};
};

/// A data set of the PNG and JPEG files under `root`, which has a subfolder for each class. The
/// folders are listed once, and a file is read each time that it is asked for. Copies share the
/// list, and several threads may use it at once.
class ImageFolder {
 public:
  explicit ImageFolder(const std::string& root, const ImageFolderOptions& options = {});

  int64_t size() const;
  /// The image, as load_image() gives it, and its label as a 0-d int64 tensor.
  std::array<Tensor, 2> get(int64_t index) const;

  /// The file that get(index) reads.
  const std::string& path(int64_t index) const;
  /// An image's place in classes(), with no file read.
  int64_t label(int64_t index) const;
  /// Their names, in the order of their labels.
  const std::vector<std::string>& classes() const;
  /// The paths of what was left out: hidden files and folders, those that systems leave behind,
  /// files with other extensions, and files that are in no subfolder.
  const std::vector<std::string>& skipped() const;

 private:
  struct Listing;
  std::shared_ptr<const Listing> listing_;
};

}  // namespace keen::data
