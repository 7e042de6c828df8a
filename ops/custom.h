#pragma once

// Ops of your own, defined as Keen's are. Such an op is dispatched by device and dtype, works on
// `meta`, is recorded on the tape and is one node in a trace. tutorials/13_custom_op.cc builds one.
// It is a struct whose data members are its attributes, with:
//
//   kName                  a constexpr char[] that no other op has
//   KEEN_ATTRIBUTES(a, b)  if it has data members, which may be bool, int64_t, double, Dim, Scalar,
//                          Shape, Ints, Size2, Dtype or Device
//   infer(Inputs, Spec&)   the shape function, which throws for inputs that do not fit
//   derive(Backward&)      the derivative, in ops; without one, the results are constants
//   kSaves                 for each input's gradient, what derive() reads
//   kResults               2 to 4 for several results; infer() then takes a std::span<Spec>
//   kTraits                kSeveralGradients, if not just the first result has a gradient

#include <keen/dispatch/backward.h>
#include <keen/dispatch/op.h>

#include <span>

namespace keen {
namespace detail {
bool register_custom_kernel(Op& op, Device device, Dtype dtype, Kernel kernel);

/// Calls `kernel` with row-major inputs, outside every mode of the thread.
void run_custom_kernel(Kernel kernel, const Launch& launch);
}  // namespace detail

namespace custom {

/// The tensors of a call: `inputs[i]` and `inputs.size()`.
using Inputs = detail::Inputs;
/// The tensors that a kernel fills: row-major, and uninitialised.
using Results = std::span<const Tensor>;
/// A result: set its `sizes`, from `sym_sizes()`, and its `dtype` unless that is the first input's.
using Spec = detail::Spec;
/// What a derivative works with; see dispatch/backward.h.
using Backward = detail::Backward;
using Saves = detail::Saves;
using enum detail::Saved;
inline constexpr auto kSeveralGradients = detail::kSeveralGradients;

/// Makes `kKernel(const Def&, Inputs, Results)` the op's kernel where the first input has this
/// device and dtype. Its inputs are row-major, and it reaches the elements through data_ptr(). Call
/// this before any thread uses the op; it returns true, so that it can initialise a global.
template <class Def, void (*kKernel)(const Def&, Inputs, Results)>
bool register_kernel(Device device, Dtype dtype) {
  return detail::register_custom_kernel(
      detail::op_of<Def>(), device, dtype, [](const detail::Launch& outer) {
        detail::run_custom_kernel(
            [](const detail::Launch& launch) {
              kKernel(detail::attributes_of<Def>(launch), launch.inputs, launch.results);
            },
            outer);
      });
}

/// Calls the op. Returns a Tensor, or a std::array of them if it has kResults.
template <class Def, std::derived_from<Tensor>... Tensors>
auto call(const Def& def, const Tensors&... inputs) {
  static_assert(requires { &Def::infer; }, "an op needs a shape function named infer");
  return detail::call(def, inputs...);
}

}  // namespace custom
}  // namespace keen
