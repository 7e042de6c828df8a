#pragma once

#include <keen/core/device.h>
#include <keen/core/dtype.h>
#include <keen/core/header.h>
#include <keen/core/operand.h>
#include <keen/core/scalar.h>
#include <keen/core/shape.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace keen {

class Generator;
class Tensor;
class TensorIndex;
struct SignAndLogabsdet;
struct ValuesAndIndices;

/// What a new tensor is to be. A field that is left out has the function's default.
struct TensorOptions {
  std::optional<Dtype> dtype = {};
  std::optional<Device> device = {};
  bool requires_grad = false;
};

/// The generator that a random op draws from; `{}` is default_generator(). Only for parameters.
class GeneratorArg {
 public:
  GeneratorArg() = default;
  GeneratorArg(const Generator& generator) : generator_(&generator) {}
  const Generator& operator*() const;

 private:
  const Generator* generator_ = nullptr;
};

namespace detail {
Tensor view_bytes(const Tensor& x, Dtype dtype);
[[noreturn]] void throw_undefined();
size_t dimension_index(const char* op, const Header& header, int64_t dim);
void* checked_data(const Tensor& tensor, Dtype dtype);
/// Writes the elements to host memory in row-major order, converted to `dtype`.
void read_elements(const Tensor& tensor, Dtype dtype, void* out);
/// Returns the gradient to go on with, or an undefined tensor to keep the one given.
using Hook = std::function<Tensor(const Tensor&)>;
unsigned add_hook(const Tensor& tensor, Hook hook);
Tensor adopt(Header* header) noexcept;
Header* header_or_null(const Tensor& tensor) noexcept;
}  // namespace detail

/// A handle to a strided array of numbers. Copies of the handle share the elements, so a const
/// Tensor can still be written to; clone() copies the elements.
///
/// A method that is also a free function is documented there, in ops/. One whose name ends in an
/// underscore writes in place and returns the tensor.
class Tensor {
 public:
  /// An undefined tensor, as are all-zero bytes. Using one throws.
  constexpr Tensor() noexcept : header_(nullptr) {}
  Tensor(const Tensor& other) noexcept : header_(other.header_) {
    if (header_ != nullptr) header_->refs.add();
  }
  Tensor(Tensor&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  /// Assigning to a temporary writes its elements, as in `a[0] = 1`.
  // NOLINTNEXTLINE(misc-unconventional-assign-operator): it is copy_() under another name.
  const Tensor& operator=(const Operand& value) &&;
  ~Tensor() {
    if (header_ != nullptr) detail::release(header_);
  }

  bool defined() const noexcept { return header_ != nullptr; }
  /// Whether both handles are the same tensor, and not merely views of the same memory.
  bool is_same(const Tensor& other) const noexcept { return header_ == other.header_; }
  /// Whether both view the same memory.
  bool is_alias_of(const Tensor& other) const { return header().storage == other.header().storage; }

  // Description. In a trace, the functions that give integers throw for a dynamic size, and their
  // sym_ forms give it as a Dim.
  Dtype dtype() const { return header().dtype; }
  Dtype scalar_type() const { return dtype(); }
  Device device() const { return header().device; }
  bool is_cpu() const { return device().is_cpu(); }
  bool is_cuda() const { return device().is_cuda(); }
  bool is_pinned() const { return header().storage->is_pinned(); }
  /// Whether it comes from quantize(), and keeps its values in a packed form.
  bool is_quantized() const { return (header().keys & detail::kQuantizedKey) != 0; }
  TensorOptions options() const { return {.dtype = dtype(), .device = device()}; }
  bool is_floating_point() const { return keen::is_floating_point(dtype()); }
  int64_t element_size() const { return detail::info(dtype()).size; }
  /// The bytes of its elements or, if it is quantised, of its share of the packed form.
  int64_t nbytes() const;
  int64_t dim() const { return header().rank; }
  int64_t numel() const { return sym_numel().value(); }
  Dim sym_numel() const { return header().numel; }
  int64_t size(int64_t dim) const { return sym_size(dim).value(); }
  Dim sym_size(int64_t dim) const {
    return header().sizes()[detail::dimension_index("size", header(), dim)];
  }
  Ints sizes() const;
  Shape sym_sizes() const { return header().sizes(); }
  /// In elements. Strides are always true, also where Keen chose a channels-last layout.
  int64_t stride(int64_t dim) const {
    return header().strides()[detail::dimension_index("stride", header(), dim)].value();
  }
  Ints strides() const;
  int64_t storage_offset() const { return header().offset.value(); }
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return header().has(detail::kRowMajor); }

  // Reading. All of these wait for the work that writes the tensor.
  /// The value of a tensor with one element, converted to T. Throws if T has no room for it.
  template <class T>
  T item() const {
    return detail::checked_number<T>("item", item());
  }
  Scalar item() const;
  /// The elements in row-major order, converted to T, from any layout and device.
  template <class T>
  std::vector<T> to_vector() const;
  /// The first element, whose dtype must be T's. The tape does not see writes through it, and nor
  /// does the channels-last tensor that this may be a copy of. It waits for readers too. On a GPU
  /// it is a device address, and the waiting is left to the current stream.
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(detail::checked_data(*this, kDtypeOf<T>));
  }
  void* data_ptr() const { return detail::checked_data(*this, dtype()); }

  // Gradients.
  bool requires_grad() const { return (header().all_keys() & detail::kTapeKey) != 0; }
  /// Makes a floating-point leaf gather a gradient in backward(), or stops it.
  const Tensor& requires_grad_(bool requires_grad = true) const;
  const Tensor& set_requires_grad(bool requires_grad) const {
    return requires_grad_(requires_grad);
  }
  /// Whether it is not the recorded result of an op.
  bool is_leaf() const { return header().has(detail::kLeaf) || !requires_grad(); }
  /// The sum of the gradients that backward() has given this leaf, or this result since
  /// retain_grad(); undefined before the first.
  const Tensor& grad() const;
  /// The same, to replace or reset.
  Tensor& mutable_grad() const;
  /// Adds to the grad() of every leaf that this was computed from. `gradient` may be left out for a
  /// tensor with one element. Unless `retain_graph`, which defaults to `create_graph`, what the
  /// tape saved is freed.
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = {},
                bool create_graph = false) const;
  /// Makes the recorded result of an op keep its gradient for grad(), as a leaf does.
  void retain_grad() const;
  bool retains_grad() const;
  /// Has `hook(gradient)` called whenever a backward pass has this tensor's whole gradient. It may
  /// return another to go on with, and must not write to the one that it is given. Hooks run in the
  /// order in which they were added. Returns the number that remove_hook() takes.
  template <class Hook>
  unsigned register_hook(Hook hook) const;
  void remove_hook(unsigned number) const;
  Tensor detach() const;

  // New tensors with this one's dtype and device, unless `options` has others.
  Tensor new_empty(const Shape& shape, const TensorOptions& options = {}) const;
  Tensor new_zeros(const Shape& shape, const TensorOptions& options = {}) const;
  Tensor new_ones(const Shape& shape, const TensorOptions& options = {}) const;
  Tensor new_full(const Shape& shape, Scalar value, const TensorOptions& options = {}) const;

  // Copies and writes.
  Tensor clone() const;
  Tensor contiguous() const;
  Tensor dequantize() const;
  /// Converts, or returns this very tensor if nothing would change.
  Tensor to(Dtype dtype) const;
  Tensor to(Device device) const;
  Tensor to(Device device, Dtype dtype) const;
  Tensor to(const TensorOptions& options) const;
  Tensor type_as(const Tensor& other) const { return to(other.options()); }
  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return is_cuda() ? *this : to(kCUDA); }
  /// A CPU tensor in page-locked memory, which a GPU reads and writes directly while the host goes
  /// on. It is this very tensor if that is pinned.
  Tensor pin_memory() const;
  /// Writes `source`, broadcast and converted.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(const Operand& value) const;
  const Tensor& zero_() const { return fill_(0); }
  /// Fills the main diagonal of a matrix.
  const Tensor& fill_diagonal_(const Operand& value) const;

  // Random numbers.
  /// Fills with numbers from [from, to).
  const Tensor& uniform_(double from = 0, double to = 1, GeneratorArg generator = {}) const;
  const Tensor& normal_(double mean = 0, double std = 1, GeneratorArg generator = {}) const;
  /// Fills with waiting times, at the rate `lambd`.
  const Tensor& exponential_(double lambd = 1, GeneratorArg generator = {}) const;
  /// Fills with integers from [from, to).
  const Tensor& random_(int64_t from, int64_t to, GeneratorArg generator = {}) const;
  const Tensor& random_(int64_t to, GeneratorArg generator = {}) const {
    return random_(0, to, generator);
  }
  /// Fills with 1 with the probability `p`, and else with 0.
  const Tensor& bernoulli_(const Operand& p = 0.5, GeneratorArg generator = {}) const;
  Tensor bernoulli(GeneratorArg generator = {}) const;
  /// bernoulli_() of a new tensor like this one.
  Tensor bernoulli(double p, GeneratorArg generator = {}) const;
  Tensor multinomial(int64_t num_samples, bool replacement = false,
                     GeneratorArg generator = {}) const;

  // Views.
  /// The same elements under another shape, one of whose sizes may be -1. Throws if the strides do
  /// not allow it; reshape() copies then.
  Tensor view(const Shape& shape) const;
  /// The same bytes as another dtype but bool, with no gradient. If the two differ in size, the
  /// last dimension, which must have the stride 1, changes its length.
  template <std::same_as<Dtype> T>  // So that view({}) means a shape.
  Tensor view(T dtype) const {
    return detail::view_bytes(*this, dtype);
  }
  Tensor view_as(const Tensor& other) const { return view(other.sym_sizes()); }
  Tensor reshape(const Shape& shape) const;
  Tensor reshape_as(const Tensor& other) const { return reshape(other.sym_sizes()); }
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor squeeze() const;
  Tensor squeeze(const Ints& dims) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor permute(const Ints& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const;
  /// Swaps the last two dimensions.
  Tensor mT() const;  // NOLINT(readability-identifier-naming): LibTorch's name.
  Tensor swapaxes(int64_t dim0, int64_t dim1) const { return transpose(dim0, dim1); }
  /// Repeats dimensions of size 1, and adds leading ones, with no copy. -1 keeps a size.
  Tensor expand(const Shape& shape) const;
  Tensor expand_as(const Tensor& other) const { return expand(other.sym_sizes()); }
  Tensor broadcast_to(const Shape& shape) const { return expand(shape); }
  Tensor slice(int64_t dim = 0, std::optional<Dim> start = {}, std::optional<Dim> end = {},
               int64_t step = 1) const;
  Tensor narrow(int64_t dim, Dim start, Dim length) const;
  Tensor select(int64_t dim, Dim index) const;
  Tensor operator[](Dim index) const { return select(0, index); }
  /// The same for the integer in a 0-d tensor. For any other tensor, use index().
  Tensor operator[](const Tensor& index) const;
  Tensor movedim(const Ints& source, const Ints& destination) const;
  Tensor unflatten(int64_t dim, const Shape& sizes) const;
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
  /// Windows of `size` along `dim`, `step` apart, in a new last dimension. Where they overlap, the
  /// view cannot be written to.
  Tensor unfold(int64_t dim, int64_t size, int64_t step) const;
  std::vector<Tensor> split(int64_t split_size, int64_t dim = 0) const;
  std::vector<Tensor> split(std::initializer_list<int64_t> sizes, int64_t dim = 0) const {
    return split_with_sizes(sizes, dim);
  }
  std::vector<Tensor> split_with_sizes(const std::vector<int64_t>& sizes, int64_t dim = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  std::vector<Tensor> tensor_split(int64_t sections, int64_t dim = 0) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;

  // Rearranged copies.
  /// tile(), but with a count for every dimension.
  Tensor repeat(const Shape& counts) const;
  Tensor tile(const Shape& counts) const;
  Tensor repeat_interleave(Dim repeats, std::optional<int64_t> dim = {}) const;
  Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim = {}) const;
  Tensor flip(const Ints& dims) const;
  Tensor roll(const Ints& shifts, const Ints& dims = {}) const;
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;
  const Tensor& tril_(int64_t diagonal = 0) const;
  const Tensor& triu_(int64_t diagonal = 0) const;
  Tensor rot90(int64_t k = 1, const Ints& dims = {0, 1}) const;
  Tensor diag(int64_t diagonal = 0) const;
  Tensor diag_embed(int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1) const;

  // Elementwise.
#define KEEN_UNARY(name, Def) \
  Tensor name() const&;       \
  Tensor name() &&;           \
  const Tensor& name##_() const;
#define KEEN_BINARY(name, Def)              \
  Tensor name(const Operand& other) const&; \
  Tensor name(const Operand& other) &&;     \
  const Tensor& name##_(const Operand& other) const;
#include <keen/core/elementwise.def>
  Tensor add(const Operand& other, Scalar alpha) const;
  Tensor sub(const Operand& other, Scalar alpha) const;
  const Tensor& add_(const Operand& other, Scalar alpha) const;
  const Tensor& sub_(const Operand& other, Scalar alpha) const;
  Tensor div(const Operand& other, std::string_view rounding_mode) const;
  Tensor div(const Operand&, std::nullptr_t) const = delete;
  const Tensor& div_(const Operand& other, std::string_view rounding_mode) const;
  const Tensor& div_(const Operand&, std::nullptr_t) const = delete;
  Tensor lerp(const Operand& end, const Operand& weight) const;
  const Tensor& lerp_(const Operand& end, const Operand& weight) const;
  Tensor addcmul(const Tensor& a, const Tensor& b, Scalar value = 1) const;
  const Tensor& addcmul_(const Tensor& a, const Tensor& b, Scalar value = 1) const;
  Tensor addcdiv(const Tensor& a, const Tensor& b, Scalar value = 1) const;
  const Tensor& addcdiv_(const Tensor& a, const Tensor& b, Scalar value = 1) const;
  Tensor bitwise_not() const;
  const Tensor& bitwise_not_() const;
  Tensor polygamma(int64_t n) const;
  Tensor logit(std::optional<double> eps = {}) const;
  const Tensor& logit_(std::optional<double> eps = {}) const;
  Tensor round(int64_t decimals) const;
  Tensor nan_to_num(std::optional<double> nan = {}, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const;
  const Tensor& nan_to_num_(std::optional<double> nan = {}, std::optional<double> posinf = {},
                            std::optional<double> neginf = {}) const;
  Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                 bool equal_nan = false) const;
  /// This tensor where `condition` is true, and `other` elsewhere.
  Tensor where(const Tensor& condition, const Operand& other) const;
  Tensor clamp(const Bound& min, const Bound& max = {}) const;
  const Tensor& clamp_(const Bound& min, const Bound& max = {}) const;
  Tensor clip(const Bound& min, const Bound& max = {}) const { return clamp(min, max); }
  const Tensor& clip_(const Bound& min, const Bound& max = {}) const { return clamp_(min, max); }
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const;
  const Tensor& operator+=(const Operand& other) const { return add_(other); }
  const Tensor& operator-=(const Operand& other) const { return sub_(other); }
  const Tensor& operator*=(const Operand& other) const { return mul_(other); }
  const Tensor& operator/=(const Operand& other) const { return div_(other); }
  const Tensor& operator%=(const Operand& other) const { return remainder_(other); }
  const Tensor& operator&=(const Operand& other) const { return bitwise_and_(other); }
  const Tensor& operator|=(const Operand& other) const { return bitwise_or_(other); }
  const Tensor& operator^=(const Operand& other) const { return bitwise_xor_(other); }

  // Reductions.
  Tensor sum(std::optional<Dtype> dtype = {}) const;
  Tensor sum(const Ints& dims, bool keepdim = false, std::optional<Dtype> dtype = {}) const;
  /// Sums away what broadcasting from `shape` would have added.
  Tensor sum_to_size(const Shape& shape) const;
  Tensor mean(std::optional<Dtype> dtype = {}) const;
  Tensor mean(const Ints& dims, bool keepdim = false, std::optional<Dtype> dtype = {}) const;
  Tensor prod(std::optional<Dtype> dtype = {}) const;
  Tensor prod(const Ints& dims, bool keepdim = false, std::optional<Dtype> dtype = {}) const;
  Tensor nansum(const Ints& dims = {}, bool keepdim = false) const;
  Tensor nanmean(const Ints& dims = {}, bool keepdim = false) const;
  Tensor count_nonzero(const Ints& dims = {}) const;
  Tensor var() const { return var(Ints{}); }
  /// A template, so that neither `var(1)` nor `var({1})` is taken for a bool.
  template <std::same_as<bool> Bool>
  Tensor var(Bool unbiased) const {
    return var(Ints{}, unbiased);
  }
  Tensor var(const Ints& dims, std::optional<Scalar> correction = {}, bool keepdim = false) const;
  Tensor std() const { return std(Ints{}); }
  template <std::same_as<bool> Bool>
  Tensor std(Bool unbiased) const {
    return std(Ints{}, unbiased);
  }
  Tensor std(const Ints& dims, std::optional<Scalar> correction = {}, bool keepdim = false) const;
  Tensor amax(const Ints& dims = {}, bool keepdim = false) const;
  Tensor amin(const Ints& dims = {}, bool keepdim = false) const;
  Tensor max() const;
  Tensor min() const;
  Tensor max(const Tensor& other) const { return maximum(other); }
  Tensor min(const Tensor& other) const { return minimum(other); }
  ValuesAndIndices max(int64_t dim, bool keepdim = false) const;
  ValuesAndIndices min(int64_t dim, bool keepdim = false) const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor any(const Ints& dims = {}, bool keepdim = false) const;
  Tensor all(const Ints& dims = {}, bool keepdim = false) const;
  Tensor logsumexp(const Ints& dims, bool keepdim = false) const;
  Tensor norm(std::optional<double> p = {}, const Ints& dims = {}, bool keepdim = false) const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false) const;

  // Scans.
  Tensor cumsum(int64_t dim, std::optional<Dtype> dtype = {}) const;
  const Tensor& cumsum_(int64_t dim) const;
  Tensor cumprod(int64_t dim, std::optional<Dtype> dtype = {}) const;
  const Tensor& cumprod_(int64_t dim) const;
  Tensor logcumsumexp(int64_t dim) const;
  ValuesAndIndices cummax(int64_t dim) const;
  ValuesAndIndices cummin(int64_t dim) const;
  Tensor diff(int64_t n = 1, int64_t dim = -1) const;

  // Order.
  ValuesAndIndices sort(int64_t dim = -1, bool descending = false) const;
  Tensor argsort(int64_t dim = -1, bool descending = false) const;
  /// LibTorch's forms with a leading `stable` would be read as a dimension. Sorting is always
  /// stable.
  template <std::same_as<bool> Bool, class... Rest>
  ValuesAndIndices sort(Bool, Rest...) const = delete;
  template <std::same_as<bool> Bool, class... Rest>
  Tensor argsort(Bool, Rest...) const = delete;
  ValuesAndIndices topk(Dim k, int64_t dim = -1, bool largest = true, bool sorted = true) const;
  ValuesAndIndices kthvalue(Dim k, int64_t dim = -1, bool keepdim = false) const;
  Tensor median() const;
  ValuesAndIndices median(int64_t dim, bool keepdim = false) const;
  Tensor quantile(const Operand& q, std::optional<int64_t> dim = {}, bool keepdim = false,
                  std::string_view interpolation = "linear") const;
  Tensor nonzero() const;
  Tensor bincount(const Tensor& weights = {}, int64_t minlength = 0) const;

  // Indexing.
  /// NumPy's subscript: `x.index({Slice(1, None), Ellipsis, mask})`. With only integers, slices,
  /// None and Ellipsis it is a view, and with any tensor a copy.
  Tensor index(const std::vector<TensorIndex>& indices) const;
  /// Writes `value`, broadcast, to what index() would read. Where indices repeat, the last one
  /// wins, or with `accumulate` they all add to what is there.
  const Tensor& index_put_(const std::vector<TensorIndex>& indices, const Operand& value,
                           bool accumulate = false) const;
  Tensor index_put(const std::vector<TensorIndex>& indices, const Operand& value,
                   bool accumulate = false) const;
  Tensor index_select(int64_t dim, const Tensor& index) const;
  Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha = 1) const;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           Scalar alpha = 1) const;
  Tensor index_copy(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_fill(int64_t dim, const Tensor& index, const Operand& value) const;
  const Tensor& index_fill_(int64_t dim, const Tensor& index, const Operand& value) const;
  Tensor gather(int64_t dim, const Tensor& index) const;
  Tensor scatter(int64_t dim, const Tensor& index, const Operand& source) const;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Operand& source) const;
  Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor scatter_reduce(int64_t dim, const Tensor& index, const Tensor& source,
                        std::string_view reduce, bool include_self = true) const;
  const Tensor& scatter_reduce_(int64_t dim, const Tensor& index, const Tensor& source,
                                std::string_view reduce, bool include_self = true) const;
  Tensor take(const Tensor& index) const;
  Tensor take_along_dim(const Tensor& indices, std::optional<int64_t> dim = {}) const;
  Tensor masked_select(const Tensor& mask) const;
  Tensor masked_scatter(const Tensor& mask, const Tensor& source) const;
  const Tensor& masked_scatter_(const Tensor& mask, const Tensor& source) const;

  // Products, linear algebra and normalisation.
  Tensor matmul(const Tensor& other) const;
  Tensor mm(const Tensor& other) const;
  Tensor bmm(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;
  Tensor outer(const Tensor& other) const;
  Tensor mv(const Tensor& vector) const;
  Tensor addmm(const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1) const;
  const Tensor& addmm_(const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1) const;
  Tensor baddbmm(const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1) const;
  const Tensor& baddbmm_(const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1) const;
  Tensor trace() const;
  Tensor inverse() const;
  Tensor det() const;
  Tensor logdet() const;
  SignAndLogabsdet slogdet() const;
  Tensor cholesky(bool upper = false) const;
  Tensor cholesky_solve(const Tensor& factor, bool upper = false) const;
  Tensor matrix_power(int64_t n) const;
  Tensor softmax(int64_t dim, std::optional<Dtype> dtype = {}) const;
  Tensor log_softmax(int64_t dim, std::optional<Dtype> dtype = {}) const;

 private:
  friend Tensor detail::adopt(detail::Header* header) noexcept;
  friend detail::Header* detail::header_or_null(const Tensor& tensor) noexcept;

  const detail::Header& header() const {
    if (header_ == nullptr) detail::throw_undefined();
    return *header_;
  }

  // No initialiser here: g++ would reject `= {}` as a default argument of the methods above.
  detail::Header* header_;  // NOLINT(modernize-use-default-member-init)
};

/// The result of a reduction that also says where it found each value.
struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// A determinant that may be too large or too small for its dtype.
struct SignAndLogabsdet {
  Tensor sign;
  Tensor logabsdet;
};

template <class Hook>
unsigned Tensor::register_hook(Hook hook) const {
  return detail::add_hook(*this,
                          [hook = std::move(hook)](const Tensor& gradient) mutable -> Tensor {
                            if constexpr (std::is_void_v<decltype(hook(gradient))>) {
                              hook(gradient);
                              return {};
                            } else {
                              return hook(gradient);
                            }
                          });
}

template <class T>
std::vector<T> Tensor::to_vector() const {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<uint8_t> bytes = to(kBool).to_vector<uint8_t>();
    return {bytes.begin(), bytes.end()};
  } else {
    std::vector<T> values(numel());
    detail::read_elements(*this, kDtypeOf<T>, values.data());
    return values;
  }
}

namespace detail {

/// Wraps a header whose reference the caller owns.
inline Tensor adopt(Header* header) noexcept {
  Tensor tensor;
  tensor.header_ = header;
  return tensor;
}

inline Header* header_or_null(const Tensor& tensor) noexcept { return tensor.header_; }

/// Throws for an undefined tensor.
inline Header& header_of(const Tensor& tensor) {
  Header* header = header_or_null(tensor);
  if (header == nullptr) throw_undefined();
  return *header;
}

inline DimSpan sizes_of(const Tensor& tensor) { return header_of(tensor).sizes(); }
inline DimSpan strides_of(const Tensor& tensor) { return header_of(tensor).strides(); }

/// The result of a composition that ends in a view of its own temporary. The caller took no view,
/// so the rules for one that was taken with gradients off must not apply.
inline Tensor as_new(Tensor view) {
  header_of(view).flags &= ~(kUntrackedView | kUntrackedViewOfTaped);
  return view;
}

/// The elements, unchecked: for kernels.
template <class T>
T* elements(const Tensor& tensor) {
  return static_cast<T*>(header_or_null(tensor)->data);
}

}  // namespace detail
}  // namespace keen
