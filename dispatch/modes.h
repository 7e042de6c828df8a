#pragma once

// Modes of the calling thread.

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
