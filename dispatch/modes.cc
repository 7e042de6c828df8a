#include <keen/dispatch/modes.h>

#include <keen/core/fail.h>
#include <keen/dispatch/call.h>
#include <keen/dispatch/tracing.h>

namespace keen {
namespace detail {

constinit thread_local ThreadState thread_state;
constinit thread_local TraceListener* current_trace = nullptr;

namespace {

constinit thread_local Observer* observer = nullptr;

void set_key(uint8_t& keys, Key key, bool on) { keys = on ? keys | key : keys & ~key; }

[[maybe_unused]] const bool kInstalled = install_interceptor(kObserverKey, [](Call& call) {
  observer->observe(call.op);
  proceed(call);
});

}  // namespace

void set_donation(bool enabled) { thread_state.donation = enabled; }

bool is_tracing() { return (thread_state.forced & kTracerKey) != 0; }

void refuse_in_trace(const char* op, const char* remedy) {
  if (!is_tracing()) return;
  fail(ErrorKind::kTrace, op, "a trace could not replay this; {}", remedy);
}

Observer::Observer() : outer_(std::exchange(observer, this)) {
  set_key(thread_state.forced, kObserverKey, true);
}

Observer::~Observer() {
  observer = outer_;
  set_key(thread_state.forced, kObserverKey, outer_ != nullptr);
}

}  // namespace detail

bool is_grad_enabled() { return (detail::thread_state.enabled & detail::kTapeKey) != 0; }

AutoGradMode::AutoGradMode(bool enabled) : previous_(is_grad_enabled()) {
  detail::set_key(detail::thread_state.enabled, detail::kTapeKey, enabled);
}

AutoGradMode::~AutoGradMode() {
  detail::set_key(detail::thread_state.enabled, detail::kTapeKey, previous_);
}

Autocast::Autocast(Dtype dtype, bool enabled) : previous_(detail::thread_state.autocast) {
  if (dtype != kBFloat16 && dtype != kFloat16 && dtype != kFloat32) {
    detail::fail(ErrorKind::kDtype, "Autocast",
                 "expected bfloat16 or float16, or float32 to turn it off, but got {}", dtype);
  }
  detail::thread_state.autocast = enabled ? dtype : kFloat32;
}

Autocast::~Autocast() { detail::thread_state.autocast = previous_; }

bool is_autocast_enabled() { return detail::autocasts(); }

DetectAnomalyGuard::DetectAnomalyGuard(bool enabled)
    : previous_(std::exchange(detail::thread_state.detects_anomalies, enabled)) {}

DetectAnomalyGuard::~DetectAnomalyGuard() { detail::thread_state.detects_anomalies = previous_; }

}  // namespace keen
