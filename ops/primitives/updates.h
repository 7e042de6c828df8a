#pragma once

// Optimisers' updates, each one pass over several parameters and their state. What a schedule
// changes, and the count of steps, are 0-d tensors and not attributes, so that a traced step sees
// new values.

#include <keen/ops/primitives/checks.h>

#include <algorithm>

namespace keen::detail {

/// The inputs of each op: two float64 numbers, and then the members of each parameter in turn. The
/// parameters have one dtype.
enum UpdateInput : uint8_t { kRate, kMomentum, kFirstMember };
/// The step is int64, and the moments have the dtype that the parameter is computed in.
enum UpdateMember : uint8_t { kParameter, kGradient, kStep, kFirstMoment };

template <class Def>
struct Update {  // NOLINT(bugprone-crtp-constructor-accessibility): ops are aggregates.
  static constexpr uint8_t kResults = 0;

  size_t members() const { return kFirstMoment + static_cast<const Def*>(this)->moments; }
  bool writes(size_t input) const {
    return input >= kFirstMember && (input - kFirstMember) % members() != kGradient;
  }
  bool on_host(size_t input) const {
    return input < kFirstMember || (input - kFirstMember) % members() == kStep;
  }

  void infer(Inputs inputs, std::span<Spec> /*results*/) const {
    for (size_t first = kFirstMember; first < inputs.size(); first += members()) {
      const Tensor& parameter = inputs[first];
      check_floating(Def::kName, parameter.dtype());
      for (size_t i = kGradient; i < members(); ++i) {
        if (i == kStep) continue;
        const Tensor& member = inputs[first + i];
        const char* what = i == kGradient ? "gradient" : "state";
        check_shape(Def::kName, what, member, sizes_of(parameter));
        const Dtype dtype = i == kGradient ? parameter.dtype() : info(parameter.dtype()).compute;
        if (member.dtype() != dtype) {
          fail(ErrorKind::kDtype, Def::kName, "expected a {} {}, but got {}", dtype, what,
               member.dtype());
        }
      }
    }
  }
};

/// With momentum there is one moment. Without, the steps are not counted.
struct SgdOp : Update<SgdOp> {
  static constexpr char kName[] = "sgd_update";
  int64_t moments;
  double dampening;
  double weight_decay;
  bool nesterov;
  bool maximize;
  KEEN_ATTRIBUTES(moments, dampening, weight_decay, nesterov, maximize)

  /// How much of the gradient goes into the velocity.
  double added(double momentum, int64_t step) const {
    return step == 1 || momentum == 0 ? 1 : 1 - dampening;
  }

  void check_call(Inputs inputs) const;
};

/// The first moment is followed by the second and, for AMSGrad, by the largest second so far.
struct AdamOp : Update<AdamOp> {
  static constexpr char kName[] = "adam_update";
  int64_t moments;
  double beta2;
  double eps;
  double weight_decay;
  bool decoupled;  ///< The decay shrinks the parameter, and is not added to the gradient.
  bool maximize;
  KEEN_ATTRIBUTES(moments, beta2, eps, weight_decay, decoupled, maximize)

  void check_call(Inputs inputs) const;
};

/// The mean square is followed by the mean, if it is centered, and then by any momentum's buffer.
struct RmspropOp : Update<RmspropOp> {
  static constexpr char kName[] = "rmsprop_update";
  int64_t moments;
  double alpha;
  double eps;
  double weight_decay;
  bool centered;
  bool maximize;
  KEEN_ATTRIBUTES(moments, alpha, eps, weight_decay, centered, maximize)

  bool has_velocity() const { return moments > (centered ? 2 : 1); }

  void check_call(Inputs inputs) const;
};

/// The one moment is the sum of the squares. The momentum is not used.
struct AdagradOp : Update<AdagradOp> {
  static constexpr char kName[] = "adagrad_update";
  int64_t moments;
  double lr_decay;
  double eps;
  double weight_decay;
  bool maximize;
  KEEN_ATTRIBUTES(moments, lr_decay, eps, weight_decay, maximize)

  double decayed(double rate, int64_t step) const {
    return rate / (1 + static_cast<double>(step - 1) * lr_decay);
  }

  void check_call(Inputs inputs) const;
};

void check_skip(Inputs inputs);

/// An update with one more input, a 0-d bool: if that is true, nothing changes. The host never
/// learns which it was, so the counts of steps are on the parameters' device. The flag lies where
/// another parameter would, and so counts as written, which does no harm.
template <class Def>
struct Skippable : Def {
  static constexpr auto kSpelling = [] {
    constexpr std::string_view kPrefix = "skippable_";
    std::array<char, kPrefix.size() + sizeof(Def::kName)> name{};
    std::ranges::copy(Def::kName, std::ranges::copy(kPrefix, name.begin()).out);
    return name;
  }();
  static constexpr const char* kName = kSpelling.data();

  bool on_host(size_t input) const { return input < kFirstMember; }
  void infer(Inputs inputs, std::span<Spec> results) const {
    Def::infer(inputs.without_last(), results);
  }
  void check_call(Inputs inputs) const {
    check_skip(inputs);
    Def::check_call(inputs.without_last());
  }
};

}  // namespace keen::detail
