#pragma once

// Optimisers' updates, each one pass over a parameter and its state. What a schedule changes, and
// the count of steps, are 0-d tensors and not attributes, so that a traced step sees new values.

#include <keen/ops/primitives/checks.h>

namespace keen::detail {

/// The inputs of both ops. The rate and the momentum are float64, the step is int64, and
/// the moments have the dtype that the parameter is computed in.
enum UpdateInput : uint8_t { kParameter, kGradient, kRate, kMomentum, kStep, kFirstMoment };

inline constexpr uint8_t kUpdateWrites = 1 << kParameter | 0xF << kStep;

inline void check_update(const char* op, Inputs inputs) {
  const Tensor& parameter = inputs[kParameter];
  check_floating(op, parameter.dtype());
  for (size_t i = kGradient; i < inputs.size(); i = i == kGradient ? size_t{kFirstMoment} : i + 1) {
    check_shape(op, i == kGradient ? "gradient" : "state", inputs[i], sizes_of(parameter));
    const Dtype dtype = i == kGradient ? parameter.dtype() : info(parameter.dtype()).compute;
    if (inputs[i].dtype() != dtype) {
      fail(ErrorKind::kDtype, op, "expected a {} {}, but got {}", dtype,
           i == kGradient ? "gradient" : "state", inputs[i].dtype());
    }
  }
}

/// Without momentum, the inputs end after the rate.
struct SgdOp {
  static constexpr char kName[] = "sgd_update";
  static constexpr uint8_t kResults = 0;
  static constexpr uint8_t kWrites = kUpdateWrites;
  double dampening;
  double weight_decay;
  bool nesterov;
  bool maximize;
  KEEN_ATTRIBUTES(dampening, weight_decay, nesterov, maximize)

  void infer(Inputs inputs, std::span<Spec> /*results*/) const { check_update(kName, inputs); }
};

/// The first moment is followed by the second and, for AMSGrad, by the largest second so far.
struct AdamOp {
  static constexpr char kName[] = "adam_update";
  static constexpr uint8_t kResults = 0;
  static constexpr uint8_t kWrites = kUpdateWrites;
  double beta2;
  double eps;
  double weight_decay;
  bool decoupled;  ///< The decay shrinks the parameter, and is not added to the gradient.
  bool maximize;
  KEEN_ATTRIBUTES(beta2, eps, weight_decay, decoupled, maximize)

  void infer(Inputs inputs, std::span<Spec> /*results*/) const { check_update(kName, inputs); }
};

}  // namespace keen::detail
