#include <keen/dispatch/call.h>

#include <keen/core/fail.h>
#include <keen/core/geometry.h>
#include <keen/core/storage.h>
#include <keen/device/queue.h>
#include <keen/dispatch/donation.h>
#include <keen/dispatch/modes.h>
#include <keen/dispatch/view_ties.h>
#include <keen/dispatch/writes.h>

#include <algorithm>

namespace keen::detail {
namespace {

/// The device that a call runs on. A 0-d CPU tensor goes with any, as a number does.
Device common_device(const Call& call) {
  const Header* chosen = nullptr;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Header& header = header_of(call.inputs[i]);
    if (header.rank == 0 && header.device.is_cpu()) continue;
    if (chosen == nullptr) chosen = &header;
    if (chosen->device != header.device && !call.op.is(kCrossesDevices)) {
      fail(ErrorKind::kDevice, call.op.name,
           "the inputs are on both {} and {}; move one of them with to()", chosen->device,
           header.device);
    }
  }
  return chosen == nullptr ? Device() : chosen->device;
}

void check_fits(const Op& op, const Spec& result, const Header& destination) {
  if (!same(result.sizes, destination.sizes())) {
    fail(ErrorKind::kShape, op.name, "cannot write a result of shape {} to a tensor of shape {}",
         result.sizes, Shape(destination.sizes()));
  }
  if (info(result.dtype).category > info(destination.dtype).category) {
    fail(ErrorKind::kDtype, op.name, "cannot write a {} result to a {} tensor", result.dtype,
         destination.dtype);
  }
  if (result.device != destination.device) {
    fail(ErrorKind::kDevice, op.name, "cannot write a result on {} to a tensor on {}",
         result.device, destination.device);
  }
}

/// The input whose buffer the result can have, or -1.
int find_donor(const Call& call, const Spec& spec) {
  for (size_t i = 0; call.donors >> i != 0; ++i) {
    const Header& header = header_of(call.inputs[i]);
    if (can_donate(call, i) && header.dtype == spec.dtype && header.device == spec.device &&
        same(header.sizes(), spec.sizes) && same(header.strides(), spec.strides)) {
      return static_cast<int>(i);
    }
  }
  return -1;
}

void launch(const Call& call, Inputs inputs, Device device) {
  const Op& op = call.op;
  if (device.is_meta()) return;
  // A copy to the host is the GPU's work.
  for (size_t i = 0; i < inputs.size() && device.is_cpu(); ++i) device = inputs[i].device();
  const Dtype dtype = inputs.size() > 0 ? inputs[0].dtype() : call.results[0].dtype();
  const Kernel kernel = op.kernel_for(device, dtype);
  if (kernel == nullptr) {
    const bool has_other = std::ranges::any_of(op.kernels[static_cast<size_t>(device.type())],
                                               [](Kernel other) { return other != nullptr; });
    fail(has_other ? ErrorKind::kDtype : ErrorKind::kDevice, op.name,
         "there is no kernel for {} on {}", dtype, device);
  }
  current_queue(device).submit(kernel,
                               {op,
                                call.attributes,
                                inputs,
                                {call.results, op.result_count},
                                !call.in_place && call.donors != 0},
                               op);
}

void execute_in_place(Call& call) {
  constexpr size_t kMostOperands = 3;
  const Header& destination = header_of(call.inputs[0]);
  std::array<Tensor, kMostOperands> copies;
  std::array<const Tensor*, kMostOperands> inputs{&call.inputs[0]};
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    inputs.at(i) = &call.inputs[i];
    const Header& source = header_of(call.inputs[i]);
    if (call.op.is(kElementwise) ? may_clobber(call.op, destination, source)
                                 : may_overlap(destination, source)) {
      const NoGradGuard no_grad;
      copies[i] = call.inputs[i].clone();
      inputs[i] = &copies[i];
    }
  }
  begin_write(call.op, destination);
  call.results[0] = call.inputs[0];
  launch(call, Inputs({inputs.data(), call.inputs.size()}), destination.device);
}

}  // namespace

constinit Interceptor interceptors[6] = {};
constinit std::atomic<uint8_t> process_keys = 0;

void throw_undefined_input(const Op& op, size_t index) {
  fail(
      ErrorKind::kValue, op.name,
      "input {} is undefined: it was never assigned, was moved from, or is a gradient that has not "
      "been computed",
      index);
}

void infer_results(const Call& call, Spec* specs) {
  const Op& op = call.op;
  const Device device = common_device(call);
  // An op with no result still has a device, which the first Spec carries.
  for (size_t i = 0; i == 0 || i < op.result_count; ++i) {
    specs[i].dtype = call.inputs.size() > 0 ? call.inputs[0].dtype() : kFloat32;
    specs[i].device = device;
    specs[i].flags = 0;
    specs[i].offset = 0;
  }
  op.infer(op, call.attributes, call.inputs, specs);
  for (Spec& spec : std::span(specs, op.result_count)) {
    if (spec.strides.size() == spec.sizes.size()) continue;
    check_sizes(op.name, spec.sizes);
    spec.strides = row_major_strides(spec.sizes);
  }
  if (call.in_place) check_fits(op, specs[0], header_of(call.inputs[0]));
}

Tensor make_view(const Op& op, const Tensor& source, const Spec& spec) {
  Header& from = header_of(source);
  Tensor view = new_alias(from, spec.sizes, spec.strides, spec.offset);
  Header& header = header_of(view);
  if (op.is(kReinterprets)) {
    header.dtype = spec.dtype;
    header.offset = from.offset * element_size(from.dtype) / element_size(spec.dtype);
  }
  if (!op.is(kDetaches)) tie_view(header, from);
  return view;
}

void execute(Call& call) {
  const Op& op = call.op;
  std::array<Spec, kMaxResults> specs;
  infer_results(call, specs.data());
  if (op.is(kView)) {
    call.results[0] = make_view(op, call.inputs[0], specs[0]);
    return;
  }
  if (call.in_place) return execute_in_place(call);

  if (const int donor = find_donor(call, specs[0]); donor >= 0) {
    call.results[0] = call.inputs[donor];
    launch(call, call.inputs, specs[0].device);
    call.results[0] = take_donor(call, donor, specs[0].flags);
    return;
  }
  for (size_t i = 0; i < op.result_count; ++i) {
    const Spec& spec = specs[i];
    call.results[i] = as_op(op.name, [&] {
      return allocate_tensor(spec.sizes, spec.strides, spec.dtype, spec.device);
    });
    header_of(call.results[i]).flags |= spec.flags;
  }
  for (size_t i = 0; op.writes != nullptr && i < call.inputs.size(); ++i) {
    if (op.writes(call.attributes, i)) begin_write(op, header_of(call.inputs[i]));
  }
  launch(call, call.inputs, specs[0].device);
}

void dispatch(const Op& op, const void* attributes, Inputs inputs, Tensor* results, bool in_place) {
  Call call{op, attributes, inputs, results, in_place};
  dispatch(call);
}

}  // namespace keen::detail
