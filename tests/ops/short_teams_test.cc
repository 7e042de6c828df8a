// OpenMP may give a team fewer threads than were asked for. The test ops_thread_limit runs these
// again under OMP_THREAD_LIMIT, which only the environment can set.

#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/expect.h"

namespace keen::test {
namespace {

class ShortTeams : public testing::Test {
 protected:
  void SetUp() override {
    set_num_threads(1);
    expected_ = results();
    // More than the cores, so that a dynamic team is smaller.
    set_num_threads(omp_get_num_procs() + 3);
  }

  void TearDown() override {
    set_num_threads(threads_);
    omp_set_dynamic(0);
    omp_set_max_active_levels(1);
  }

  /// At these sizes oneDNN takes the product, the convolution and both of its gradients.
  std::vector<Tensor> results() const {
    const Tensor y = conv2d(images_, weight_);
    std::vector<Tensor> all = grad(y.square().sum(), {images_, weight_});
    all.push_back(y.detach());
    all.push_back(mm(matrix_, matrix_));
    return all;
  }

  void expect_whole(const std::vector<Tensor>& got) const {
    ASSERT_EQ(got.size(), expected_.size());
    for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(got[i].equal(expected_[i])) << i;
  }

 private:
  /// Sums of these are exact in any order.
  static Tensor whole(const Shape& sizes) { return randint(-1, 2, sizes).to(kFloat32); }

  const int threads_ = get_num_threads();
  const Tensor images_ = whole({8, 16, 12, 12}).requires_grad_();
  const Tensor weight_ = whole({16, 16, 2, 2}).requires_grad_();
  const Tensor matrix_ = whole({400, 400});
  std::vector<Tensor> expected_;
};

TEST_F(ShortTeams, LoseNoWorkAtTheThreadLimit) { expect_whole(results()); }

TEST_F(ShortTeams, LoseNoWorkIfDynamic) {
  omp_set_dynamic(1);
  expect_whole(results());
}

TEST_F(ShortTeams, LoseNoWorkIfNoneMayBeActive) {
  omp_set_max_active_levels(0);
  expect_whole(results());
}

TEST_F(ShortTeams, LoseNoWorkWithinTheProgramsOwnTeam) {
  // This leaves plans for a whole team behind.
  results();
  std::vector<Tensor> got;
#pragma omp parallel num_threads(2)
#pragma omp single
  got = results();
  expect_whole(got);
}

TEST_F(ShortTeams, AreNotWaitedForInAChildProcess) {
  results();
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    expect_whole(results());
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  expect_whole(results());
}

}  // namespace
}  // namespace keen::test
