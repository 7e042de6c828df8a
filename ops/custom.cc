#include <keen/ops/custom.h>

#include <keen/core/fail.h>
#include <keen/core/storage.h>
#include <keen/dispatch/thread_state.h>
#include <keen/ops/primitives/copies.h>

namespace keen::detail {

bool register_custom_kernel(Op& op, Device device, Dtype dtype, Kernel kernel) {
  for (const Op* other : registered_ops()) {
    if (other != &op && std::string_view(other->name) == op.name) {
      fail(ErrorKind::kValue, "register_kernel",
           "another op is already named \"{}\", and a graph could not tell them apart", op.name);
    }
  }
  if (device.is_meta())
    fail(ErrorKind::kDevice, "register_kernel", "on meta, {} runs only its shape function",
         op.name);
  op.kernels[static_cast<size_t>(device.type())][static_cast<size_t>(dtype)] = kernel;
  op.traits |= kCustom;
  return true;
}

void run_custom_kernel(Kernel kernel, const Launch& launch) {
  const ScopedValue unobserved(thread_state.forced, 0);
  const ScopedValue untaped(thread_state.enabled, kQuantizedKey);
  const Uncast uncast;
  std::vector<Tensor> arranged;
  std::vector<const Tensor*> inputs;
  arranged.reserve(launch.inputs.size());
  inputs.reserve(launch.inputs.size());
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const Tensor& input = launch.inputs[i];
    arranged.push_back(input.is_contiguous() ? new_alias(header_of(input))
                                             : row_major_clone(input));
    header_of(arranged.back()).flags &= ~kRelaid;
    inputs.push_back(&arranged.back());
  }
  kernel({launch.op, launch.attributes, Inputs(inputs), launch.results});
}

}  // namespace keen::detail
