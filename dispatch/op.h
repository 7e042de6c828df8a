#pragma once

// An op is one struct. Its data members are its attributes, and it has:
//
//   kName                 stable, since graphs store it
//   KEEN_ATTRIBUTES(...)  if it has data members
//   infer(Inputs, Spec&)  the shape function, for every device; std::span<Spec> for several results
//   derive(Backward&)     the derivative, in public ops; without one, the results are constants
//   kSaves                what derive() reads
//   kTraits, kResults     where the defaults of Op do not fit
//   writes(input)         if the kernel updates some of its inputs
//   on_host(input)        if even a GPU's kernel needs some of them in the host's memory
//   check_call(Inputs)    throws unless all holds that infer() and the kernels leave to the public
//                         functions; it is asked only about calls that come from a file
//   flops(Inputs, y)      for the profiler, if it does much more than one step an element
//
// op_of<Struct>() is the descriptor that the dispatcher, the tape and graphs work with.

#include <keen/device/backend.h>
#include <keen/dispatch/attributes.h>

#include <array>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace keen::detail {

class Backward;
struct Call;

inline constexpr size_t kMaxResults = 4;

/// What a shape function says of a result. It starts with the first input's dtype and the inputs'
/// device.
struct Spec {
  Dtype dtype;
  Device device;
  uint8_t flags;  ///< kRelaid and kLiteral.
  Shape sizes;
  Shape strides;  ///< Left empty, row-major ones.
  Dim offset;     ///< Of a view, in elements from its input's first.
};

enum Trait : uint16_t {
  /// Element i of the result depends only on element i of each input, so they may share memory.
  kElementwise = 1 << 0,
  /// The result is the first input's memory under other sizes and strides. There is no kernel.
  kView = 1 << 1,
  /// A view that autograd does not follow.
  kDetaches = 1 << 2,
  /// The first input is a generator's state, which the kernel moves on.
  kRandom = 1 << 3,
  /// The inputs may be on different devices.
  kCrossesDevices = 1 << 4,
  /// It divides its first input by its second, which for integers can fail.
  kDivides = 1 << 5,
  /// The result is one of the operands, so a number among them must fit in its dtype.
  kPicks = 1 << 6,
  /// Each floating-point result has a gradient, and not just the first.
  kSeveralGradients = 1 << 7,
  /// A view of the first input's bytes as the result's dtype.
  kReinterprets = 1 << 8,
  /// It may be called in place, as every elementwise op may.
  kInPlace = 1 << 9,
  /// Its kernels are a user's, and may do anything.
  kCustom = 1 << 10,
};

/// For the gradient of each input, the values that it needs: `{kInput1, kInput0}` for a product.
using Saves = std::array<uint8_t, 6>;
enum Saved : uint8_t {
  kInput0 = 1 << 0,
  kInput1 = 1 << 1,
  kInput2 = 1 << 2,
  kInput3 = 1 << 3,
  kInput4 = 1 << 4,
  kInput5 = 1 << 5,
  kResult0 = 1 << 6,
  kResult1 = 1 << 7,
};

struct Op : Effects {
  uint16_t traits = 0;
  uint8_t result_count = 1;
  Saves saves = {};
  void (*infer)(const Op& op, const void* attributes, Inputs inputs, Spec* results) = nullptr;
  void (*derive)(const void* attributes, Backward& backward) = nullptr;
  void (*visit)(void* attributes, AttributeVisitor& visitor) = nullptr;
  double (*flops)(const void* attributes, Inputs inputs, const Tensor& result) = nullptr;
  void (*check_call)(const void* attributes, Inputs inputs) = nullptr;
  bool (*on_host)(const void* attributes, size_t input) = nullptr;
  /// Runs the commonest calls with no shape function, and returns false for the rest.
  bool (*shortcut)(Call& call) = nullptr;
  /// By device and by the dtype of the first input, or of the first result if there is no input.
  Kernel kernels[kDeviceTypeCount][kDtypeCount] = {};
  /// For every GPU that has none there.
  Kernel generated = nullptr;

  Kernel kernel_for(Device device, Dtype dtype) const {
    const Kernel own = kernels[static_cast<size_t>(device.type())][static_cast<size_t>(dtype)];
    return own == nullptr && device.is_gpu() ? generated : own;
  }

  constexpr bool is(Trait trait) const { return (traits & trait) != 0; }
  bool needs_on_host(const void* attributes, size_t input) const {
    return is(kRandom) ? input == 0 : on_host != nullptr && on_host(attributes, input);
  }
};

template <class Def>
constexpr Op describe() {
  static_assert(std::is_trivially_copyable_v<Def>, "the tape and graphs copy attributes as bytes");
  static_assert(alignof(Def) <= alignof(int64_t));
  Op op;
  op.name = Def::kName;
  if constexpr (requires { Def::kTraits; }) op.traits = Def::kTraits;
  if constexpr (requires { Def::kResults; }) {
    static_assert(Def::kResults <= kMaxResults);
    op.result_count = Def::kResults;
  }
  if constexpr (requires { Def::kOverwrites; }) op.overwrites = Def::kOverwrites;
  if constexpr (requires { &Def::writes; }) {
    op.writes = [](const void* attributes, size_t input) {
      return static_cast<const Def*>(attributes)->writes(input);
    };
  }
  if (op.is(kRandom))
    op.writes = [](const void* /*attributes*/, size_t input) { return input == 0; };
  if constexpr (requires { Def::kSaves; }) op.saves = Def::kSaves;
  if constexpr (!std::is_empty_v<Def>) {
    op.attribute_bytes = sizeof(Def);
    op.visit = [](void* attributes, AttributeVisitor& visitor) {
      static_cast<Def*>(attributes)->visit(visitor);
    };
  }
  if constexpr (requires { &Def::infer; }) {
    op.infer = [](const Op& self, const void* attributes, Inputs inputs, Spec* results) {
      const Def& def = *static_cast<const Def*>(attributes);
      if constexpr (requires { def.infer(inputs, *results); }) {
        def.infer(inputs, *results);
      } else {
        def.infer(inputs, std::span(results, self.result_count));
      }
    };
  }
  if constexpr (requires { &Def::flops; }) {
    op.flops = [](const void* attributes, Inputs inputs, const Tensor& result) {
      return static_cast<const Def*>(attributes)->flops(inputs, result);
    };
  }
  if constexpr (requires { &Def::check_call; }) {
    op.check_call = [](const void* attributes, Inputs inputs) {
      static_cast<const Def*>(attributes)->check_call(inputs);
    };
  }
  if constexpr (requires { &Def::on_host; }) {
    op.on_host = [](const void* attributes, size_t input) {
      return static_cast<const Def*>(attributes)->on_host(input);
    };
  }
  if constexpr (requires { &Def::derive; }) {
    op.derive = [](const void* attributes, Backward& backward) {
      static_cast<const Def*>(attributes)->derive(backward);
    };
  }
  return op;
}

/// A family of ops may specialise this, to have a descriptor that extends Op.
template <class Def>
struct Descriptor {
  static inline constinit Op value = describe<Def>();
};

bool register_op(const Op& op);

/// Every op that the library and the program use, in the order of their names.
std::vector<const Op*> registered_ops();

template <class Def>
inline const bool kRegistered = register_op(Descriptor<Def>::value);

/// Naming an op anywhere registers it at start-up, so there is no list to keep in step.
template <class Def>
auto& op_of() {
  static_cast<void>(&kRegistered<Def>);
  return Descriptor<Def>::value;
}

template <class Def>
const Def& attributes_of(const Launch& launch) {
  return *static_cast<const Def*>(launch.attributes);
}

/// Gives `op` a kernel for every dtype that its shape function lets through.
bool register_kernel(Op& op, DeviceType device, Kernel kernel);

/// Sends a call past the interceptors to its kernel. With `in_place`, the result is written to the
/// first input.
void dispatch(const Op& op, const void* attributes, Inputs inputs, Tensor* results,
              bool in_place = false);

/// Calls an op. Returns a Tensor, or an array of them unless the op has one result.
template <class Def, std::derived_from<Tensor>... Tensors>
auto call(const Def& def, const Tensors&... tensors) {
  const std::array<const Tensor*, sizeof...(Tensors)> inputs{&tensors...};
  if constexpr (requires { Def::kResults; }) {
    std::array<Tensor, Def::kResults> results;
    dispatch(op_of<Def>(), &def, Inputs(inputs), results.data());
    return results;
  } else {
    Tensor result;
    dispatch(op_of<Def>(), &def, Inputs(inputs), &result);
    return result;
  }
}

/// Calls an op with `self` as its first input and as its result.
template <class Def, std::derived_from<Tensor>... Tensors>
const Tensor& call_in_place(const Def& def, const Tensor& self, const Tensors&... others) {
  const std::array<const Tensor*, sizeof...(Tensors) + 1> inputs{&self, &others...};
  Tensor result;
  dispatch(op_of<Def>(), &def, Inputs(inputs), &result, /*in_place=*/true);
  return self;
}

}  // namespace keen::detail
