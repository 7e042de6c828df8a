#pragma once

// For the tests of products and convolutions.

#include <keen/device/modes.h>
#include <keen/ops/cuda/vendor.h>
#include <keen/ops/gpu/first_use.h>

#include "tests/cuda/simulator/control.h"
#include "tests/expect.h"

namespace keen::test {

/// From -2 to 2. Sums of their products are exact in any order, so results can be compared bit for
/// bit.
inline Tensor small_integers(const Shape& shape, Dtype dtype = kFloat32) {
  return randint(-2, 3, shape).to(dtype);
}

/// Tests that look at what a library is asked. One that makes a library decline uses a shape of its
/// own, since the answer is cached.
class VendorTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!detail::cuda::libraries_enabled()) GTEST_SKIP() << "KEEN_CUDA_LIBRARIES is 0";
    manual_seed(0);
    detail::gpu::forget_uses();
  }
  void TearDown() override {
    set_allow_tf32(false);
    set_deterministic(false);
  }
};

/// Counts the calls of a function from now on.
class CallCount {
 public:
  explicit CallCount(const char* function)
      : function_(function), before_(keen_sim_calls(function)) {}
  long operator()() const { return keen_sim_calls(function_) - before_; }

 private:
  const char* function_;
  long before_;
};

/// Makes a function return `code` while it lives, or so many times.
class FailingCalls {
 public:
  FailingCalls(const char* function, int code, int times = -1) : function_(function) {
    keen_sim_fail(function, 0, times, code);
  }
  FailingCalls(const FailingCalls&) = delete;
  FailingCalls& operator=(const FailingCalls&) = delete;
  ~FailingCalls() { keen_sim_fail(function_, 0, 0, 0); }

 private:
  const char* function_;
};

/// Expects `body` to fail on a new stream whose handle `create` cannot make, and then to pass.
inline void check_new_stream(const char* create, int code,
                             const std::function<testing::AssertionResult()>& body) {
  // A stream that has been given up keeps its handle for the next, so these are all held.
  std::vector<Stream> streams;
  while (streams.size() < 100) {
    const StreamGuard guard(streams.emplace_back(kCUDA));
    const FailingCalls failing(create, code, 1);
    if (throws(ErrorKind::kDevice, fmt::format("{} failed with", create), body)) {
      EXPECT_TRUE(body());
      return;
    }
  }
  ADD_FAILURE() << "no stream called " << create;
}

/// Stands between Keen and a function in one of its tables while it lives. The body is given the
/// true function and the arguments.
template <class Result, class... Arguments>
class Interposed {
 public:
  using Function = Result (*)(Arguments...);

  template <class Body>
  Interposed(Result (*const& entry)(Arguments...), const Body& body)
      : entry_(const_cast<Function&>(entry)), original_(entry) {
    current() = [body, original = original_](Arguments... arguments) {
      return body(original, arguments...);
    };
    entry_ = [](Arguments... arguments) { return current()(arguments...); };
  }
  Interposed(const Interposed&) = delete;
  Interposed& operator=(const Interposed&) = delete;
  ~Interposed() { entry_ = original_; }

 private:
  static std::function<Result(Arguments...)>& current() {
    static std::function<Result(Arguments...)> function;
    return function;
  }

  Function& entry_;
  Function original_;
};

}  // namespace keen::test
