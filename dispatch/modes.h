#pragma once

// Modes of the calling thread.

#include <keen/core/dtype.h>

namespace keen {

/// Whether ops on tensors that require a gradient are recorded.
bool is_grad_enabled();

/// Turns recording on or off until the end of the scope.
class AutoGradMode {
 public:
  explicit AutoGradMode(bool enabled);
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode();

 private:
  bool previous_;
};

/// Turns recording off until the end of the scope.
class NoGradGuard : AutoGradMode {
 public:
  NoGradGuard() : AutoGradMode(false) {}
};

/// Until the end of the scope, a backward pass throws at the first gradient with a NaN in it. The
/// error names the op whose derivative gave it and, if the op too was called under such a guard,
/// its place. This makes everything several times slower.
class DetectAnomalyGuard {
 public:
  explicit DetectAnomalyGuard(bool enabled = true);
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;
  ~DetectAnomalyGuard();

 private:
  bool previous_;
};

/// Mixed precision until the end of the scope, on every device: products, convolution and attention
/// convert their operands to `dtype`, kBFloat16 or kFloat16, and ops that need the range,
/// such as losses, sums, softmax and norms, give float32. Weights stay as they are, and get
/// gradients of their own dtype. Backward passes, optimisers, ops in place and float64 are left
/// alone. With kFloat32, or with `enabled` false, it turns an outer one off.
class Autocast {
 public:
  explicit Autocast(Dtype dtype, bool enabled = true);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  Dtype previous_;
};

/// Whether this thread is within an Autocast that is enabled.
bool is_autocast_enabled();

namespace detail {

/// Lets temporaries give their buffers to results, or not. Results are the same either way.
void set_donation(bool enabled);

bool is_tracing();

/// Throws if this thread is tracing, since a graph could not replay what `op` does.
void refuse_in_trace(const char* op, const char* remedy);

struct Op;

/// Is told of every op that its thread calls while it lives.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  virtual void observe(const Op& op) = 0;

 private:
  Observer* outer_;
};

}  // namespace detail
}  // namespace keen
