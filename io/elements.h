#pragma once

// A tensor's elements on their way to and from a file, in any format.

#include <keen/core/tensor.h>
#include <keen/io/file.h>
#include <keen/io/state_dict.h>

#include <bit>
#include <memory>
#include <span>

namespace keen::detail {

static_assert(std::endian::native == std::endian::little, "elements are written as they lie");

/// The sizes that a file gives for `what`. Throws if no tensor could have them. The bytes of one
/// that passes can be counted with no overflow.
Shape checked_shape(const FileName& file, std::string_view what, std::span<const uint64_t> sizes);

inline size_t byte_count(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

/// Turns every byte of a new bool tensor that is not 0 into 1, as kernels expect.
void mend_bools(const Tensor& tensor);

/// A tensor on the file's own bytes, which must be aligned. It keeps the file mapped.
Tensor mapped_tensor(const std::shared_ptr<MappedFile>& file, char* data, const Shape& shape,
                     Dtype dtype);

/// The same for the bytes from `offset`, which are copied if they are not aligned.
Tensor tensor_in_file(const std::shared_ptr<MappedFile>& file, uint64_t offset, const Shape& shape,
                      Dtype dtype);

/// Throws, naming the entry, unless all have values to write; and if they are too many to load.
void check_savable(const char* op, const StateDict& state);

/// A tensor's elements in row-major order, from any device and layout, in bounded memory.
class ElementReader {
 public:
  ElementReader(const char* op, Tensor tensor);

  /// The next bytes, which last until the next call. Empty at the end. Waits for the work that
  /// writes the tensor, and throws if that has failed.
  std::string_view next();

 private:
  Tensor next_view();

  const char* op_;
  Tensor tensor_;
  Tensor piece_;
  int64_t done_ = 0;
};

void write_elements(AtomicFile& file, const Tensor& tensor);

}  // namespace keen::detail
