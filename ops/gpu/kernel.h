#pragma once

// Launching a kernel template. The call gives each argument with its name, and the signature is
// written from those, so the two cannot disagree:
//
//   constexpr Template kScale{"scale", "", R"(
//     FOR_EACH(i, count) PUT(y, i, GET(x, i) * factor);
//   )"};
//   Kernel(kScale).out("y", y).in("x", x).size("count", n).number("factor", 2,
//   x.dtype()).launch_over(n);
//
// A kernel is compiled for each set of dtypes, constants and texts that it is launched with. Sizes
// belong in arguments, so that a new size compiles nothing. Templates are in the C that CUDA, HIP
// and OpenCL 1.2 all accept; ops/gpu/prelude.cc has the words that they may use beyond it.

#include <keen/device/gpu.h>
#include <keen/dispatch/op.h>
#include <keen/ops/gpu/layout.h>

#include <array>
#include <memory>

namespace keen::detail::gpu {

/// It is known by its address, so it must be a constant with static storage, or be shared.
struct Template {
  const char* name;
  /// Macros, types and DEVICE functions. They see the constants, types and texts.
  const char* helpers;
  const char* body;
};

inline constexpr int kThreads = 256;

/// A name or a text given here is known by its address too, and must last as long as the process.
class Kernel {
 public:
  /// The pointer to a constant owns nothing, and so costs no counting.
  explicit Kernel(const Template& source) : source_(std::shared_ptr<void>(), &source) {}
  explicit Kernel(std::shared_ptr<const Template> source) : source_(std::move(source)) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  // Known when it is compiled.

  /// A macro.
  Kernel& constant(const char* name, int64_t value);
  Kernel& text(const char* name, const char* text);
  /// The type that `dtype` is computed in: float, double or i64. With the name T come the macros
  /// T_IS_REAL, T_BYTES, T_LOWEST and T_HIGHEST, the last two infinite if it is real.
  Kernel& type(const char* name, Dtype dtype);
  /// Source that goes before the template's helpers, which several templates share.
  Kernel& include(const char* source);

  // Arguments.

  /// The address of the tensor's first element, for GET and PUT, which convert. With the name x
  /// comes the type x_t, in which elements are stored. The tensor must be on the device.
  Kernel& in(const char* name, const Tensor& tensor) {
    return array(name, tensor, tensor.dtype(), false);
  }
  Kernel& out(const char* name, const Tensor& tensor) {
    return array(name, tensor, tensor.dtype(), true);
  }
  /// The same as unsigned integers, so that one kernel moves all dtypes of a size.
  Kernel& bits_in(const char* name, const Tensor& tensor);
  Kernel& bits_out(const char* name, const Tensor& tensor);
  /// A size, a stride or an offset. Its type, Index, has 32 bits if these, the grid and the extents
  /// of all arrays and layouts are below 2^30, and else 64.
  Kernel& size(const char* name, int64_t value);
  /// For QUOTIENT, which spares a 32-bit Index the division. `name.size` is the value, at least 1.
  Kernel& divisor(const char* name, int64_t value);
  /// A number in the type that `dtype` is computed in.
  Kernel& number(const char* name, Scalar value, Dtype dtype);
  /// For LOCATE.
  Kernel& layout(const char* name, const Layout& layout);
  /// A struct, whose type the helpers declare with the same members.
  template <class Struct>
  Kernel& structure(const char* name, const char* type, const Struct& value) {
    return add({Kind::kStructure, {}, name, reinterpret_cast<intptr_t>(type)}, &value,
               sizeof(value));
  }
  /// Lets the kernel RAISE(value), which throws when the host next waits for the device. The kernel
  /// goes on, and must stay within its arrays.
  Kernel& alarm(const Complaint& complaint, const char* op, int64_t first = 0, int64_t second = 0);

  /// Enqueues it on running_queue(), unless there are no blocks. `threads` is the macro THREADS, a
  /// multiple of 32 up to most_threads(). A block may have 32 KiB of SHARED memory, of which REDUCE
  /// may take 24 bytes for each thread.
  void launch(int64_t blocks, int threads = kThreads);
  /// With enough threads for FOR_EACH over `count` items, which may be 0.
  void launch_over(int64_t count);

  enum class Kind : uint8_t {
    kConstant,
    kText,
    kType,
    kInclude,
    kInput,
    kOutput,
    kSize,
    kDivisor,
    kNumber,
    kLayout,
    kStructure,
    kAlarm
  };
  static constexpr size_t kMostParameters = 128;

  /// All that the source depends on, beside the template.
  struct Parameter {
    Kind kind;
    Dtype dtype;
    const char* name;
    /// A constant, the address of a text, or a layout's capacity.
    int64_t detail;

    friend bool operator==(const Parameter&, const Parameter&) = default;
  };

 private:
  /// CUDA's limit.
  static constexpr size_t kMostBytes = 4096;

  Kernel& array(const char* name, const Tensor& tensor, Dtype dtype, bool written);
  Kernel& add(Parameter parameter, const void* bytes = nullptr, size_t size = 0);
  void reach(int64_t index);

  std::shared_ptr<const Template> source_;
  size_t parameter_count_ = 0;
  size_t argument_count_ = 0;
  size_t byte_count_ = 0;
  bool is_wide_ = false;
  std::array<Parameter, kMostParameters> parameters_;
  std::array<hardware::Argument, kMostParameters> arguments_;
  alignas(8) std::array<char, kMostBytes> bytes_;
};

/// How many threads the device runs at once. Work that has fewer should be split further.
int64_t resident_threads();

/// `wanted`, which is a power of two, or the largest that the device allows a block: 256 or more.
int most_threads(int wanted);

/// Whether a kernel can take a struct of up to 4000 bytes, and follow the addresses in it.
bool takes_tables(const hardware::Properties& card);

/// The bytes that an argument takes in a launch. Without addresses, an array needs an offset too.
constexpr int64_t room_for(size_t size, bool is_address, const hardware::Properties& card) {
  return divide_up(static_cast<int64_t>(size), 8) * (is_address && !card.has_addresses ? 16 : 8);
}

/// Gives every kernel a 64-bit Index, so that tests need no huge tensors.
void force_wide_indices(bool forced);

/// Makes `kernel` an op's on every kind of GPU, at start-up. Its inputs have any strides, as on the
/// CPU. Those that are 0-d may be on the host: see on_device().
bool register_gpu_kernel(Op& op, detail::Kernel kernel);

/// The same, with every input brought to the device first.
template <class Def, detail::Kernel kKernel>
bool register_gpu_kernel();

void run_on_device(detail::Kernel kernel, const Launch& launch);

template <class Def, detail::Kernel kKernel>
bool register_gpu_kernel() {
  return register_gpu_kernel(op_of<Def>(),
                             [](const Launch& launch) { run_on_device(kKernel, launch); });
}

}  // namespace keen::detail::gpu
