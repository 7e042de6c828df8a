#include "tests/expect.h"
#include "tests/folder.h"

namespace keen::test {
namespace {

/// One of everything that a checkpoint stores.
struct Job {
  explicit Job(const std::string& path)
      : checkpoint(path, {{"net", net},
                          {"opt", optimizer},
                          {"schedule", schedule},
                          {"average", average},
                          {"data", batches},
                          {"steps", steps},
                          {"best", best},
                          {"name", name},
                          {"losses", losses},
                          {"noise", noise}}) {}

  /// Saves inside the loop, after the last of the steps.
  void train(int64_t until) {
    while (true) {
      for (auto [x] : batches) {
        optimizer.zero_grad();
        const Tensor loss = mse_loss(net(x + randn({2}, noise) / 8), x);
        loss.backward();
        optimizer.step();
        schedule.step();
        average.update();
        best = std::min(best, loss.item<double>());
        losses =
            losses.defined() ? cat({losses, loss.detach().view({1})}) : loss.detach().view({1});
        if (++steps == until) return checkpoint.save();
      }
    }
  }

  nn::Sequential net{nn::Linear(2, 3), nn::BatchNorm1d(3), nn::Dropout(0.25), nn::Linear(3, 2)};
  optim::AdamW optimizer{net.parameters(), {.lr = 0.125}};
  optim::ExponentialLR schedule{optimizer, {.gamma = 0.5}};
  optim::WeightAverage average{net};
  data::Pipeline<1> batches = data::from_tensors(sin(arange(24)).view({12, 2})).shuffle().batch(4);
  int steps = 0;
  double best = kInf;
  std::string name;
  Tensor losses;
  Generator noise{7};
  Checkpoint checkpoint;
};

void expect_equal_files(const std::string& a, const std::string& b) {
  const StateDict expected = load(b);
  ASSERT_EQ(load(a).keys(), expected.keys());
  for (const auto& [key, value] : load(a)) EXPECT_TRUE(value.equal(expected[key])) << key;
}

class CheckpointTest : public testing::Test {
 protected:
  Folder folder_;
  std::string path_ = folder_.path() + "/new/run.safetensors";
};

TEST_F(CheckpointTest, StoresNumbersAtTheEndsOfTheirTypes) {
  uint64_t seed = UINT64_MAX - 1;
  float best = HUGE_VALF;
  bool done = true;
  const Checkpoint checkpoint(path_, {{"seed", seed}, {"best", best}, {"done", done}});
  checkpoint.save();
  seed = 0;
  best = 0;
  done = false;
  ASSERT_TRUE(checkpoint.resume());
  EXPECT_EQ(seed, UINT64_MAX - 1);
  EXPECT_EQ(best, HUGE_VALF);
  EXPECT_TRUE(done);
}

TEST_F(CheckpointTest, GoesOnFromAnyStepToTheBitsOfAnUnbrokenRun) {
  const std::string whole = folder_.path() + "/whole.safetensors";
  manual_seed(1);
  Job(whole).train(8);
  for (int stop = 1; stop < 8; ++stop) {
    manual_seed(1);
    Job(path_).train(stop);
    manual_seed(2);
    Job later(path_);
    ASSERT_TRUE(later.checkpoint.resume());
    later.train(8);
    expect_equal_files(path_, whole);
  }
}

// The file is that of a Job with the name "first" after manual_seed(1) and train(4).
TEST_F(CheckpointTest, OpensVersion1) {
  const std::string stored = KEEN_TESTS_DIR "/nn/checkpoint_v1.safetensors";
  std::filesystem::create_directory(folder_.path() + "/new");
  std::filesystem::copy_file(stored, path_);
  Job job(path_);
  ASSERT_TRUE(job.checkpoint.resume());
  EXPECT_EQ(job.steps, 4);
  EXPECT_EQ(job.name, "first");
  EXPECT_EQ(job.optimizer.lr(), 0.125 / 16);
  EXPECT_EQ(job.batches.pass(), 1);
  EXPECT_EQ(job.batches.position(), 1);
  EXPECT_EQ(job.best, job.losses.min().item<double>());
  EXPECT_EQ(default_generator().initial_seed(), 1);
  job.checkpoint.save();
  expect_equal_files(path_, stored);

  // The position still means the same items, and the generators the same numbers.
  job.train(8);
  manual_seed(1);
  Job whole(folder_.path() + "/whole.safetensors");
  whole.train(8);
  EXPECT_TRUE(matches(job.losses, whole.losses, 1e-4));
}

TEST_F(CheckpointTest, KeepsWideMomentsAndTies) {
  const auto tied = [] {
    nn::Sequential net{nn::Linear(2, 2), nn::Linear(2, 2)};
    net.at<nn::Linear>(1).weight = net.at<nn::Linear>(0).weight;
    net.to(kFloat16);
    return net;
  };
  nn::Sequential first = tied();
  optim::Adam first_optimizer(first.parameters());
  (first(ones({2}, kFloat16)).sum() / 1024).backward();
  first_optimizer.step();
  Checkpoint(path_, {{"net", first}, {"opt", first_optimizer}}).save();

  nn::Sequential net = tied();
  optim::Adam optimizer(net.parameters());
  ASSERT_TRUE(Checkpoint(path_, {{"net", net}, {"opt", optimizer}}).resume());
  EXPECT_TRUE(net.at<nn::Linear>(1).weight.is_same(optimizer.parameters()[0]));
  EXPECT_TRUE(matches(net.parameters()[0], first.parameters()[0]));
  int wide = 0;
  for (const auto& [key, value] : optimizer.state_dict()) {
    EXPECT_TRUE(matches(value, first_optimizer.state_dict()[key])) << key;
    if (key.ends_with("exp_avg_sq") && value.dtype() == kFloat32) ++wide;
  }
  EXPECT_EQ(wide, 3);
}

TEST_F(CheckpointTest, KeepsNumbersAndTextExactly) {
  uint64_t large = UINT64_MAX - 1;
  int64_t low = INT64_MIN;
  double third = 1.0 / 3;
  bool flag = true;
  std::string text("a\0\xff", 3);
  const Checkpoint checkpoint(
      path_, {{"large", large}, {"low", low}, {"third", third}, {"flag", flag}, {"text", text}});
  EXPECT_FALSE(checkpoint.resume());
  checkpoint.save();
  large = low = 0;
  third = 0;
  flag = false;
  text.clear();
  ASSERT_TRUE(checkpoint.resume());
  EXPECT_EQ(std::tuple(large, low, third, flag, text),
            std::tuple(UINT64_MAX - 1, INT64_MIN, 1.0 / 3, true, std::string("a\0\xff", 3)));
}

TEST_F(CheckpointTest, ListsAllThatDoesNotFitAndChangesNothing) {
  nn::Linear small(2, 2);
  int64_t many = 300;
  double rate = 0.5;
  int epoch = 3;
  Checkpoint(path_,
             {{"epoch", epoch}, {"net", small}, {"many", many}, {"rate", rate}, {"old", epoch}})
      .save();

  nn::Linear wide(3, 2);
  int8_t few = 0;
  int whole = 0;
  epoch = 9;
  const Checkpoint other(
      path_, {{"epoch", epoch}, {"net", wide}, {"many", few}, {"rate", whole}, {"new", whole}});
  const Tensor generator = default_generator().get_state();
  for (const char* fault : {"weight is [2, 2], not [2, 3]", "\"many\": ", "not an integer",
                            "\"new\" is not in the file", "\"old\" is only in the file"})
    EXPECT_ERROR(kFile, fault, other.resume());
  EXPECT_EQ(epoch, 9);
  EXPECT_TRUE(default_generator().get_state().equal(generator));
}

/// It has no check_state_dict().
struct Own {
  StateDict state_dict() const { return {{"x", x}}; }
  void load_state_dict(const StateDict& state) const { x.copy_(state["x"]); }
  Tensor x;
};

TEST_F(CheckpointTest, PutsBackObjectsThatCannotBeAskedIfOneRefuses) {
  Own a{ones({2})};
  Own b{ones({2})};
  const Checkpoint checkpoint(path_, {{"a", a}, {"b", b}});
  checkpoint.save();
  a.x.zero_();
  b.x = zeros({3});
  EXPECT_ERROR(kShape, "cannot broadcast", checkpoint.resume());
  EXPECT_TRUE(holds(a.x, {0, 0}));
  b.x = zeros({2});
  EXPECT_TRUE(checkpoint.resume());
  EXPECT_TRUE(holds(cat({a.x, b.x}), {1, 1, 1, 1}));
}

TEST_F(CheckpointTest, RefusesWhatIsNoCheckpointOfItsVersion) {
  const Checkpoint checkpoint(path_, {});
  checkpoint.save();
  StateDict file = load(path_);
  file.set_metadata("keen.checkpoint", "2");
  save(file, path_);
  EXPECT_ERROR(kFile, "of version 2", checkpoint.resume());
  save({{"x", ones({2})}}, path_);
  EXPECT_ERROR(kFile, "is no checkpoint", checkpoint.resume());
  std::filesystem::resize_file(path_, 0);
  EXPECT_ERROR(kFile, path_, checkpoint.resume());
  EXPECT_ERROR(kFile, folder_.path(), Checkpoint(folder_.path(), {}).resume());

  int number = 0;
  EXPECT_ERROR(kValue, "no dot", Checkpoint(path_, {{"a.b", number}}));
  EXPECT_ERROR(kValue, "\"a\" is taken", Checkpoint(path_, {{"a", number}, {"a", number}}));
}

TEST_F(CheckpointTest, FillsADefinedTensorInPlaceAndRefusesAnotherShape) {
  Tensor w = leaf({1, 2});
  const Tensor handle = w;
  Checkpoint checkpoint(path_, {{"w", w}});
  checkpoint.save();
  w.detach().zero_();
  checkpoint.resume();
  EXPECT_TRUE(holds(handle, {1, 2}));
  EXPECT_TRUE(w.is_same(handle) && w.requires_grad());
  w = zeros({3, 2});
  EXPECT_ERROR(kFile, "value is [2], not [3, 2]", checkpoint.resume());
  EXPECT_TRUE(matches(w, zeros({3, 2})));
}

}  // namespace
}  // namespace keen::test
